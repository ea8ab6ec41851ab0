#include "recorder/hooks/lifetime.h"

#include "recorder/guard/guard.h"
#include "recorder/hooks/patch.h"
#include "recorder/hooks/symbols.h"
#include "recorder/loader/lookup.h"
#include "recorder/loader/object_ranges.h"
#include "recorder/process/environment.h"
#include "recorder/process/libpthread.h"
#include "recorder/transport/claim.h"
#include "recorder/transport/image.h"
#include "recorder/transport/modules.h"
#include "recorder/transport/scan.h"
#include "recorder/unwind/libunwind.h"
#include "recorder/unwind/rule_cache.h"

/* Runs after the game's own fork handlers, so what their locks protect is inherited exactly. */
static void before_fork(void)
{
    if (!phi_image_start())
        return;
    phi_this_thread.fork_id = atomic_fetch_add(&phi_recorder.forks, 1) + 1;
    PHI_WITH_SENDER (sender) {
        phi_sender_may(sender, PHI_NEED_OWN_PROC); /* for the child */
        phi_sender_write(sender, &(phi_note){PHI_NOTE_FORK, PHI_VALUES(phi_this_thread.fork_id)});
    }
    phi_senders_before_fork();
}

static void in_parent(void)
{
    phi_this_thread.fork_id = 0;
    phi_senders_after_fork(false);
}

/* The child becomes an image only when it has something to record. */
static void in_child(void)
{
    pid_t pid = phi_own_tid();
    if (phi_this_process.pid && phi_this_process.pid != pid) {
        /* The kernel did not wipe it: some sandboxes and emulators cannot. */
        phi_this_process.image = phi_this_process.starting = 0;
        phi_this_process.pid = 0;
        phi_modules_forget_all();
        phi_rule_cache_forget((phi_mem_range){0, UINTPTR_MAX});
    }
    phi_process_identify(pid);
    phi_senders_after_fork(true);
}

PHI_EXPORT pid_t _Fork(void)
{
    phi_lookup_ensure();
    if (!phi_next._Fork)
        return fork();
    before_fork();
    pid_t pid = phi_next._Fork();
    if (pid == 0)
        in_child();
    else
        in_parent();
    return pid;
}

static void note_exit(int status, void *unused)
{
    (void)unused;
    if (!phi_is_recorded_process())
        return;
    phi_guard_sweep_all(PHI_FOUND_BY_EXIT);
    phi_ask(&(phi_note){PHI_NOTE_EXIT, PHI_VALUES((uint8_t)status)});
}

static void scan_in_exit(int status, void *unused)
{
    (void)status, (void)unused;
    phi_scan_exit(true, PHI_SAVED_CALLER());
}

/* As on_exit's handlers, but with the arguments the other way round. */
static void in_quick_exit(void *unused, int status)
{
    phi_scan_exit(true, PHI_SAVED_CALLER());
    note_exit(status, unused);
}

PHI_NOINLINE void phi_lifetime_end(int status)
{
    phi_scan_exit(false, PHI_SAVED_CALLER());
    note_exit(status, NULL);
}

PHI_EXPORT void _exit(int status)
{
    phi_lookup_ensure();
    phi_lifetime_end(status);
    phi_next._exit(status);
    __builtin_unreachable();
}

PHI_EXPORT void _Exit(int status) __attribute__((alias("_exit"), nothrow, leaf));

void phi_on_join(void) { phi_guard_install(); }

static void patch_startup_objects(void)
{
    for (phi_object *object = phi_startup.executable; object; object = phi_startup_after(object))
        if (!phi_object_is_vdso(object))
            phi_patch_object(object, false);
    if (phi_guard_is_on())
        phi_symbols_redirect_allocator(phi_guard_real_allocator());
    phi_guard_start();
}

/* Other libraries' constructors may fork, add fork handlers or start programs, so this is done
 * before the first of them if it can be. */
static void start_early(bool has_environment)
{
    static bool has_patched, has_started;
    phi_lookup_ensure();
    if (phi_startup.is_late)
        return;
    if (!has_patched) {
        has_patched = true;
        patch_startup_objects();
    }
    if (has_started || !has_environment)
        return;
    has_started = true;
    phi_environment_settle();
    if (!phi_recorder.off)
        pthread_atfork(before_fork, in_parent, in_child);
}

void __gmon_start__(void);

/* See patch.h. */
PHI_EXPORT void __gmon_start__(void)
{
    if (phi_this_thread.is_internal)
        return;
    int saved_errno = errno;
    phi_lookup_ensure();
    phi_object_ranges_add(phi_startup.self);
    phi_libpthread_find();
    start_early(environ != NULL);
    phi_patch_from(phi_object_at(PHI_CALLER()->return_address), true);
    errno = saved_errno;
}

int __cxa_at_quick_exit(void (*handler)(void *unused, int status), void *object);

/* Other libraries' constructors may have run, and been recorded, before this one. */
__attribute__((constructor)) static void start(void)
{
    int saved_errno = errno;
    start_early(true);
    if (phi_startup.is_late) {
        phi_recorder.off = true; /* until attach.c starts a recording */
        on_exit(note_exit, NULL);
        __cxa_at_quick_exit(in_quick_exit, NULL);
    } else if (!phi_recorder.off) {
        on_exit(note_exit, NULL);
        if (phi_recorder.settings.scan.is_on)
            on_exit(scan_in_exit, NULL);
        __cxa_at_quick_exit(in_quick_exit, NULL);
        if (phi_recorder.settings.unwinder != PHI_UNWINDER_FAST && !phi_libunwind_load())
            phi_send(&(phi_note){
                PHI_NOTE_NOTICE,
                .text = PHI_LIBUNWIND_FILE
                " could not be loaded, so --unwinder has no effect; install libunwind8"});

        /* Not earlier: another preloaded allocator may look up libc's functions in its constructor.
         */
        if (phi_guard_is_on() && phi_startup.allocator.size)
            phi_symbols_redirect_allocator(phi_startup.libc);
    }
    errno = saved_errno;
}
