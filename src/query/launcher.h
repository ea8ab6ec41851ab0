/* Analyses take the busiest recorded process for the game. If the game could not be recorded, or
 * crashed as it started, that is only its launcher. This tells the two cases apart. */
#ifndef PHI_QUERY_LAUNCHER_H
#define PHI_QUERY_LAUNCHER_H

#include "trace/trace.h"

/* Whether a signal ended it, other than those that ask a program to end. */
bool phi_process_has_crashed(const phi_process *process);

/* The unrecorded or crashed process that may be the game instead of `chosen`; NULL if none may.
 * Cost: one replay, if there is such a process and `chosen` has no frames. */
const phi_process *phi_find_missed_game(phi_trace *trace, uint32_t chosen);

/* Whether it crashed other than by SIGKILL or SIGPIPE, with which launchers end their own tools. */
bool phi_process_has_failed(const phi_process *process);

/* Whether `other` is another run of the same game as `chosen`, and crashed. */
bool phi_is_crashed_run(const phi_process *other, const phi_process *chosen);

/* Whether it exited as shells, env and the dynamic loader do when they cannot start a program. */
bool phi_process_could_not_start(const phi_process *process);

/* If `chosen` is only a tool, the tool that could not start the game; or else NULL. */
const phi_process *phi_find_failed_launcher(const phi_trace *trace, const phi_process *chosen);

/* Whether it only served to start a game through Steam, so that its fate says nothing. */
bool phi_is_steam_helper(const phi_trace *trace, const phi_process *process);

/* Whether Steam started the game, and `chosen` is only a tool along the way. */
bool phi_is_steam_without_game(const phi_trace *trace, const phi_process *chosen);

#endif
