/* The other end of <panoheap/marks.h>. */
#include "panoheap/marks.h"

#include "preload/frames.h"
#include "preload/lane.h"
#include "preload/scan.h"

enum { NAME_MAX_BYTES = 255 };

ph_mark_hook panoheap_marks_v1;

PHI_EXPORT void panoheap_marks_v1(int kind, const char *name, const void *arena,
                                  const void *address, uintptr_t value)
{
    if (kind == PH_MARK_FRAME) {
        phi_frame_end(true, PHI_SAVED_CALLER());
        return;
    }
    if (kind == PH_MARK_POINT)
        phi_scan_mark(name, PHI_SAVED_CALLER());
    bool needs_stack = kind == PH_MARK_ARENA_CREATE || kind == PH_MARK_ARENA_ALLOC;
    phi_send(&(phi_note){
        PHI_NOTE_MARK, PHI_VALUES((uint64_t)kind, (uintptr_t)arena, (uintptr_t)address, value),
        .text = name, .text_max = NAME_MAX_BYTES, .caller = needs_stack ? PHI_CALLER() : NULL});
}
