/* The other end of <panoheap/marks.h>. */
#include "panoheap/marks.h"
#include "recorder/hooks/frames.h"
#include "recorder/sample/points.h"
#include "recorder/transport/image.h"
#include "recorder/transport/scan.h"

enum { NAME_MAX_BYTES = 255, MESSAGE_MAX_BYTES = 191 };

/* Copies at most `most` bytes as one line, and returns its end. */
static char *put_line(char *to, const char *text, size_t most)
{
    for (size_t i = 0; text && i < most && text[i]; i++)
        *to++ = (char)(text[i] == '\n' ? ' ' : text[i]);
    return to;
}

PHI_COLD PHI_NOINLINE static void send_fault(const void *arena, const ph_mark_fault *fault,
                                             const phi_caller *caller)
{
    char text[NAME_MAX_BYTES + 1], *end = put_line(text, fault->message, MESSAGE_MAX_BYTES);
    *end++ = '\n';
    *put_line(end, fault->name, NAME_MAX_BYTES - MESSAGE_MAX_BYTES - 1) = '\0';
    uint64_t bytes[2];
    __builtin_memcpy(bytes, fault->bytes, sizeof bytes);
    phi_send(
        &(phi_note){PHI_NOTE_ARENA_FAULT,
                    PHI_VALUES((uintptr_t)arena, (uint64_t)fault->kind, (uintptr_t)fault->address,
                               (uintptr_t)fault->block, fault->length, bytes[0], bytes[1]),
                    .text = text, .caller = caller});
}

/* Frees are too frequent to unwind unless --free-stacks asks for it. */
static bool needs_stack(int kind)
{
    if (kind == PH_MARK_ARENA_FREE)
        return phi_recorder.settings.free_stacks;
    return kind >= PH_MARK_ARENA_CREATE && kind <= PH_MARK_ARENA_RESET;
}

ph_mark_hook panoheap_marks_v1;

PHI_EXPORT void panoheap_marks_v1(int kind, const char *name, const void *arena,
                                  const void *address, uintptr_t value)
{
    if (kind == PH_MARK_FRAME) {
        phi_frame_end(true, PHI_SAVED_CALLER());
        return;
    }
    if (kind == PH_MARK_ARENA_FAULT) {
        if (address)
            send_fault(arena, address, PHI_CALLER());
        return;
    }
    if (kind == PH_MARK_NO_ALLOC_BEGIN || kind == PH_MARK_NO_ALLOC_END)
        phi_sample_forbid(kind == PH_MARK_NO_ALLOC_BEGIN);
    if (kind == PH_MARK_POINT)
        phi_scan_mark(name, PHI_SAVED_CALLER());
    phi_send(&(phi_note){PHI_NOTE_MARK,
                         PHI_VALUES((uint64_t)kind, (uintptr_t)arena, (uintptr_t)address, value),
                         .text = name, .text_max = NAME_MAX_BYTES,
                         .caller = needs_stack(kind) ? PHI_CALLER() : NULL});
    if (kind == PH_MARK_POINT && phi_recorder.settings.waits_at_marks)
        phi_ask(&(phi_note){.kind = PHI_NOTE_SNAPSHOT});
}
