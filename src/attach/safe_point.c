#include "attach/safe_point.h"

#include "arch/stub.h"
#include "attach/threads.h"
#include "scan/waits.h"

#include <sys/syscall.h>

#define IN_LIBC "inside the C library"
#define IN_HANDLER "in a signal handler"

/* Of the calls that wait, malloc makes only these two: for its lock, and to read a setting. */
static bool is_in_wait(const phi_frozen_thread *thread)
{
    uint64_t pointers[PHI_SYSCALL_ARGUMENTS];
    const phi_thread_registers *own = &thread->registers;
    bool may_be_malloc = own->syscall == SYS_futex || own->syscall == SYS_read;
    return phi_wait_arguments(thread, pointers) &&
           !phi_is_lock_wait(own->syscall, own->arguments) &&
           (!may_be_malloc || phi_stub_is_restarting(own));
}

/* In memcpy or the like, and not on behalf of realloc. */
static bool is_copying(const phi_target *target, const phi_thread_frames *frames)
{
    return frames->code.count > 1 &&
           phi_target_module_at(target, frames->code.items[1]) != target->libc &&
           phi_target_is_string_function(target, frames->rule_start);
}

/* These call the game, or wait, while they hold a lock that we need or take the process apart. */
static bool is_in_delicate_function(const phi_target *target, const phi_thread_frames *frames)
{
    static const char *const names[] = {"fork",  "exit",        "quick_exit",  "dl_iterate_phdr",
                                        "abort", "malloc_info", "malloc_stats"};
    for (size_t i = 0; i < PHI_COUNT(names); i++) {
        phi_extent code = phi_target_symbol(target, target->libc, names[i]);
        for (size_t j = 0; j < frames->code.count; j++)
            if (phi_extent_has(code, frames->code.items[j]))
                return true;
    }
    return false;
}

static const char *judge_frames(const phi_target *target, const phi_frozen_thread *thread,
                                const phi_thread_frames *frames)
{
    if (frames->has_signal_frame)
        return IN_HANDLER;
    bool has_left_libc = false;
    for (size_t i = 0; i < frames->code.count; i++) {
        const phi_target_module *module = phi_target_module_at(target, frames->code.items[i]);
        if (!phi_scan_regions_find(&target->regions, frames->code.items[i]) && !i)
            return "in code that was just loaded";
        if (module == target->loader)
            return "inside the loader";
        if (module && module->is_allocator)
            return "inside the allocator";
        if (module && module == target->recorder && !i)
            return "inside the recorder";
        has_left_libc |= module != target->libc;
    }
    if (!has_left_libc || is_in_delicate_function(target, frames))
        return IN_LIBC;

    /* Beyond code without unwind tables, a handler shows only by the signal that it blocks. */
    bool may_be_in_handler = !frames->is_complete && phi_thread_signals(thread->tid, "SigBlk") &
                                                         phi_thread_signals(thread->tid, "SigCgt");
    return may_be_in_handler ? IN_HANDLER : NULL;
}

const char *phi_unsafe_place(const phi_target *target, const phi_frozen_thread *thread)
{
    if (thread->signal)
        return IN_HANDLER;
    uint64_t pc = thread->registers.by_dwarf_number[PHI_REGISTER_PC];
    phi_thread_frames frames = phi_thread_walk(target->walker, &thread->registers);
    bool is_at_work = phi_target_module_at(target, pc) == target->libc && !is_in_wait(thread) &&
                      !is_copying(target, &frames);
    const char *place = is_at_work ? IN_LIBC : judge_frames(target, thread, &frames);
    free(frames.code.items);
    return place;
}

bool phi_can_go_on_loading(const phi_target *target, const phi_frozen_thread *thread)
{
    const phi_thread_registers *own = &thread->registers;
    if (!phi_is_lock_wait(own->syscall, own->arguments) || !phi_stub_is_restarting(own))
        return !phi_unsafe_place(target, thread);
    phi_thread_frames frames = phi_thread_walk(target->walker, own);
    const char *place = judge_frames(target, thread, &frames);
    free(frames.code.items);
    return !place;
}
