/* Why a process cannot be attached to. Each message names the cause and the next step, and reads on
 * from "cannot attach to NAME: ". */
#ifndef PHI_ATTACH_OBSTACLES_H
#define PHI_ATTACH_OBSTACLES_H

#include "attach/target.h"
#include "util/message.h"

/* What /proc and the program's file tell. Returns 0 if nothing stands in the way. */
int phi_check_process(pid_t pid, phi_error *error);

/* What its modules tell. */
int phi_check_target(const phi_target *target, phi_error *error);

/* After ptrace, or /proc, has refused us this thread. Both return -1. */
int phi_explain_refusal(pid_t tid, phi_error *error);
int phi_explain_stopped(pid_t pid, phi_error *error);

/* Moves us into the process's IPC namespace, where it can reach our shared memory. Call it while we
 * have only one thread. */
int phi_share_ipc_namespace(pid_t pid, phi_error *error);

bool phi_is_traced_by_us(pid_t tid);

/* The effective user of a process. */
uid_t phi_process_user(pid_t pid);

#endif
