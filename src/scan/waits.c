#include "scan/waits.h"

#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <sys/syscall.h>

/* A deeper wait is part of a larger job of the library, whose frames may have blocks of its own. */
enum { WAIT_FRAMES_MAX = 3 };

/* As DWARF numbers them. */
enum { RBX = 3, RBP = 6, RSP = 7, R12 = 12, R13, R14, R15, RIP, REGISTERS };

typedef struct {
    const phi_reader *reader;
    phi_extent libc;
    Dwarf_Word registers[REGISTERS];
    unsigned depth;
    bool has_left;
} walk;

static bool is_waiting(const phi_frozen_thread *thread)
{
    static const int calls[] = {SYS_futex,         SYS_nanosleep,       SYS_clock_nanosleep,
                                SYS_pause,         SYS_sched_yield,     SYS_restart_syscall,
                                SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_poll,
                                SYS_ppoll,         SYS_select,          SYS_pselect6,
                                SYS_epoll_wait,    SYS_epoll_pwait,     SYS_read,
                                SYS_recvfrom,      SYS_accept};
    for (size_t i = 0; i < PHI_COUNT(calls); i++)
        if (thread->registers.orig_rax == (uint64_t)calls[i])
            return true;
    return false;
}

static pid_t next_thread(Dwfl *dwfl, void *context, void **thread_context)
{
    (void)dwfl;
    bool is_first = !*thread_context;
    *thread_context = context;
    return is_first;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    (void)dwfl;
    return phi_reader_copy(((walk *)context)->reader, address, word, sizeof *word);
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    return dwfl_thread_state_registers(thread, 0, REGISTERS, ((walk *)context)->registers);
}

static int no_debug_file(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base,
                         const char *file, const char *link, GElf_Word sum, char **found)
{
    (void)module, (void)user, (void)name, (void)base, (void)file, (void)link, (void)sum;
    *found = NULL;
    return -1;
}

static int on_frame(Dwfl_Frame *frame, void *context)
{
    walk *state = context;
    Dwarf_Addr pc;
    if (!dwfl_frame_pc(frame, &pc, NULL))
        return DWARF_CB_ABORT;

    /* A register that a frame did not save keeps its value. */
    for (unsigned i = 0; i < RIP; i++) {
        Dwarf_Word value;
        if (dwfl_frame_reg(frame, i, &value) == 0)
            state->registers[i] = value;
    }
    bool is_in_libc = pc >= state->libc.start && pc < state->libc.end;
    state->has_left = !is_in_libc && state->depth;
    return is_in_libc && ++state->depth <= WAIT_FRAMES_MAX ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static void leave_wait(Dwfl *dwfl, walk *state, struct user_regs_struct *own)
{
    *state = (walk){state->reader, state->libc,
                    .registers = {own->rax, own->rdx, own->rcx, own->rbx, own->rsi, own->rdi,
                                  own->rbp, own->rsp, own->r8, own->r9, own->r10, own->r11,
                                  own->r12, own->r13, own->r14, own->r15, own->rip}};
    dwfl_getthread_frames(dwfl, 1, on_frame, state);
    const Dwarf_Word *found = state->registers;
    if (state->has_left)
        *own = (struct user_regs_struct){.rbx = found[RBX],
                                         .rbp = found[RBP],
                                         .r12 = found[R12],
                                         .r13 = found[R13],
                                         .r14 = found[R14],
                                         .r15 = found[R15],
                                         .rax = found[RSP], /* its stack may be a block */
                                         .rsp = found[RSP] + PHI_RED_ZONE_BYTES,
                                         .orig_rax = own->orig_rax,
                                         .fs_base = own->fs_base,
                                         .gs_base = own->gs_base};
}

void phi_leave_waits(phi_frozen *threads, const phi_reader *reader, phi_extent libc,
                     const char *libc_path)
{
    static const Dwfl_Callbacks files = {.find_debuginfo = no_debug_file};
    static const Dwfl_Thread_Callbacks process = {.next_thread = next_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = set_registers};
    walk state = {.reader = reader, .libc = libc};
    char *path = phi_format("/proc/%d/root%s", reader->tid, libc_path);
    Dwfl *dwfl = dwfl_begin(&files);
    bool is_ready = dwfl && dwfl_report_elf(dwfl, "libc", path, -1, libc.start, false) &&
                    dwfl_report_end(dwfl, NULL, NULL) == 0 &&
                    dwfl_attach_state(dwfl, NULL, 1, &process, &state);
    for (size_t i = 0; is_ready && i < threads->count; i++)
        if (is_waiting(&threads->items[i]))
            leave_wait(dwfl, &state, &threads->items[i].registers);
    dwfl_end(dwfl);
    free(path);
}
