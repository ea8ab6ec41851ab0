#include "recorder/transport/scan.h"

#include "recorder/loader/lookup.h"
#include "recorder/transport/image.h"

#include <sys/stat.h>

enum { EXIT_CODE_BYTES = 48 };

bool phi_scan_admit_tracer(void)
{
    const phi_scan_points *list = &phi_recorder.settings.scan;
    struct stat namespace = {0};
    return list->is_on && list->tracer && phi_seccomp_allows(PHI_NEED_TRACER) &&
           PHI_SYS(PHI_STAT_CALL("/proc/self/ns/pid", &namespace)) == 0 &&
           namespace.st_ino == list->tracer_namespace &&
           PHI_SYS(prctl, PR_SET_PTRACER, list->tracer) == 0;
}

static void ask(enum phi_scan_reason reason, uint64_t point, const char *name, phi_live_stack live)
{
    if (!phi_image_start() || phi_own_pid() != phi_this_process.pid)
        return;
    /* A signal handler's pointers would lie below the floor, where the scan does not look. */
    uint64_t mask = phi_signals_block();
    PHI_WITH_SENDER (sender) {
        bool has_admitted = phi_scan_admit_tracer();
        phi_sender_ask(sender, &(phi_note){PHI_NOTE_SCAN,
                                           PHI_VALUES(reason, point, phi_thread_pointer(),
                                                      live.floor, live.gap_start, live.gap_end),
                                           .text = name, .text_max = PHI_SCAN_MARK_BYTES});
        if (has_admitted)
            PHI_SYS(prctl, PR_SET_PTRACER, 0);
    }
    phi_signals_restore(mask);
}

void phi_scan_frame(bool is_from_api, const phi_caller *caller)
{
    const phi_scan_points *list = &phi_recorder.settings.scan;
    if (!list->count)
        return;
    uint32_t frame = atomic_fetch_add(&phi_this_process.frames[is_from_api], 1) + 1;
    bool counts = is_from_api ? list->counts_api_frames
                              : list->counts_presents &&
                                    !(list->counts_api_frames && phi_this_process.frames[true]);
    if (counts && phi_scan_points_have(list, frame))
        ask(PHI_SCAN_FOR_FRAME, frame, NULL, phi_live_stack_of(caller));
}

void phi_scan_mark(const char *name, const phi_caller *caller)
{
    const phi_scan_points *list = &phi_recorder.settings.scan;
    if (list->count && name && phi_scan_points_have(list, phi_scan_mark_point(name)))
        ask(PHI_SCAN_FOR_MARK, phi_scan_mark_point(name), name, phi_live_stack_of(caller));
}

static bool is_in_exit(uintptr_t call)
{
    return call - (uintptr_t)phi_object_find(phi_startup.libc, "exit") < EXIT_CODE_BYTES ||
           call - (uintptr_t)phi_object_find(phi_startup.libc, "quick_exit") < EXIT_CODE_BYTES;
}

void phi_scan_exit(bool is_exit_handler, const phi_caller *caller)
{
    if (!phi_recorder.settings.scan.is_on || !phi_this_process.image)
        return;
    ask(PHI_SCAN_FOR_EXIT, 0, NULL,
        is_exit_handler ? phi_live_stack_at_exit(caller, is_in_exit) : phi_live_stack_of(caller));
}
