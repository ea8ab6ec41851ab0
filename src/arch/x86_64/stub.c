#include "arch/stub.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* The kernel's results for a call that it will make again, which no header exports. */
enum { ERESTARTSYS = 512, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };

enum { RAX = 0, SAVED_FLAGS = PHI_REGISTERS, SAVED_MASK, SAVED_WORDS };
enum { SYSCALL_BYTES = 2, DIRECTION_FLAG = 1 << 10, ALIGNMENT_CHECK_FLAG = 1 << 18 };

extern const char phi_stub_code[], phi_stub_syscall[], phi_stub_return[], phi_stub_calls[],
    phi_stub_wait[], phi_stub_end[];

static uint64_t offset_of(const char *label) { return (uintptr_t)label - (uintptr_t)phi_stub_code; }

const char *phi_stub_obstacle(void) { return NULL; }

size_t phi_stub_bytes(void) { return offset_of(phi_stub_end); }

bool phi_stub_is_restarting(const phi_thread_registers *stopped)
{
    int64_t error = -stopped->result;
    return stopped->syscall >= 0 &&
           ((error >= ERESTARTSYS && error <= ERESTARTNOHAND) || error == ERESTART_RESTARTBLOCK);
}

void phi_stub_make(void *stub, const phi_thread_registers *stopped, uint64_t mask)
{
    uint64_t saved[SAVED_WORDS] = {[SAVED_FLAGS] = stopped->all.eflags, [SAVED_MASK] = mask};
    memcpy(saved, stopped->by_dwarf_number, sizeof stopped->by_dwarf_number);
    if (phi_stub_is_restarting(stopped)) {
        saved[PHI_REGISTER_PC] -= SYSCALL_BYTES;
        saved[RAX] = stopped->result == -ERESTART_RESTARTBLOCK ? SYS_restart_syscall
                                                               : (uint64_t)stopped->syscall;
    }
    memcpy(stub, phi_stub_code, phi_stub_bytes());
    memcpy(stub, saved, sizeof saved);
}

static bool start_at(pid_t tid, struct user_regs_struct *registers, uint64_t address)
{
    registers->rip = address;
    registers->orig_rax = UINT64_MAX; /* or the kernel would step back, to restart a call */
    return ptrace(PTRACE_SETREGS, tid, 0, registers) == 0;
}

bool phi_stub_start_return(pid_t tid, const phi_thread_registers *stopped, uint64_t stub)
{
    struct user_regs_struct r = stopped->all;
    return start_at(tid, &r, stub + offset_of(phi_stub_return));
}

bool phi_stub_start_syscall(pid_t tid, const phi_thread_registers *stopped, uint64_t stub,
                            long number, const uint64_t arguments[PHI_SYSCALL_ARGUMENTS])
{
    struct user_regs_struct r = stopped->all;
    r.rax = (uint64_t)number;
    r.rdi = arguments[0];
    r.rsi = arguments[1];
    r.rdx = arguments[2];
    r.r10 = arguments[3];
    r.r8 = arguments[4];
    r.r9 = arguments[5];
    return start_at(tid, &r, stub + offset_of(phi_stub_syscall));
}

bool phi_stub_start_calls(pid_t tid, const phi_thread_registers *stopped, uint64_t stub,
                          uint64_t area)
{
    unsigned a, b, features, d;
    struct user_regs_struct r = stopped->all;
    r.r12 = r.rbx = area;
    r.rsp = area + PHI_STUB_AREA_BYTES - PHI_STUB_VECTOR_BYTES;
    r.rbp = __get_cpuid(1, &a, &b, &features, &d) && features & bit_OSXSAVE;
    r.eflags &= ~(uint64_t)(DIRECTION_FLAG | ALIGNMENT_CHECK_FLAG);
    return start_at(tid, &r, stub + offset_of(phi_stub_calls));
}

bool phi_stub_is_waiting(const phi_thread_registers *now, uint64_t stub)
{
    uint64_t at = now->all.rip - stub;
    return at >= offset_of(phi_stub_wait) && at < phi_stub_bytes();
}

bool phi_stub_restore(pid_t tid, const phi_thread_registers *stopped)
{
    return ptrace(PTRACE_SETREGS, tid, 0, &stopped->all) == 0;
}

/* These are the forms of XSAVE and of FXSAVE, with which the first one begins. */
bool phi_stub_read_vectors(pid_t tid, phi_stub_vectors *vectors)
{
    struct iovec room = {vectors->data, sizeof vectors->data};
    bool is_read = ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &room) == 0 ||
                   ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &room) == 0;
    vectors->bytes = room.iov_len;
    return is_read;
}

bool phi_stub_set_aside(pid_t tid, const phi_thread_registers *work,
                        const phi_thread_registers *stopped, const phi_stub_vectors *vectors)
{
    /* The kernel keeps the record of only one interrupted wait with a timeout. */
    struct user_regs_struct r = stopped->all;
    if (work->result == -ERESTART_RESTARTBLOCK && stopped->result == work->result &&
        stopped->syscall >= 0)
        r.rax = (uint64_t)-EINTR;
    long form = vectors->bytes > sizeof(struct user_fpregs_struct) ? NT_X86_XSTATE : NT_PRFPREG;
    return ptrace(PTRACE_SETREGSET, tid, form,
                  &(struct iovec){(void *)vectors->data, vectors->bytes}) == 0 &&
           ptrace(PTRACE_SETREGS, tid, 0, &r) == 0;
}

/* AMX's tiles, which the stub does not restore, must stay as the game has left them. */
bool phi_stub_take_up(pid_t tid, const phi_thread_registers *work, const phi_stub_vectors *vectors)
{
    struct user_regs_struct r = work->all;
    r.rax = phi_stub_is_restarting(work) ? (uint64_t)-EINTR : r.rax;
    return start_at(tid, &r, r.rip) && ptrace(PTRACE_SETFPREGS, tid, 0, vectors->data) == 0;
}
