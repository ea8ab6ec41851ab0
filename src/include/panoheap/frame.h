/* The single-frame allocator: every block dies when the frame ends.
 *
 * Use it for one thread's scratch: query results, sort keys, strings for the screen. For data that
 * the next frame reads, see double_frame.h; for several threads, frame_blocks.h.
 *
 *     static char memory[1 << 16];
 *     ph_frame scratch;
 *     ph_allocator_desc desc = {"temp", {memory, sizeof memory}, NULL, false};
 *     ph_frame_init(&scratch, &desc);
 *     for (int frame = 0; frame < 1000; frame++) {
 *         int *visible = (int *)ph_frame_alloc(&scratch, 500 * sizeof *visible, 0);
 *         visible[0] = frame;
 *         ph_frame_reset(&scratch);
 *     }
 *     ph_frame_fini(&scratch);
 */
#ifndef PANOHEAP_FRAME_H
#define PANOHEAP_FRAME_H

#include <panoheap/bump.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ph_frame {
    ph_allocator allocator;
    ph_bump bump;
} ph_frame;

int ph_frame_init(ph_frame *frame, const ph_allocator_desc *desc);
void ph_frame_fini(ph_frame *frame);

/* Takes `size` bytes until the next reset. Returns null and changes nothing if they do not fit.
 * Cost: O(1), no system call.  Threads: one at a time. */
static inline void *ph_frame_alloc(ph_frame *frame, size_t size, size_t align)
{
    return ph_bump_alloc(&frame->allocator, &frame->bump, size, align);
}

/* Releases everything. Call it once, at the end of each frame.
 * Cost: O(1).  Threads: one at a time. */
void ph_frame_reset(ph_frame *frame);

#ifdef __cplusplus
}
#endif

#endif
