/* The double-buffered allocator: what frame N allocates lives until frame N + 1 ends.
 *
 * Use it for data that is read one frame later: draw lists for the render thread, last frame's
 * contacts. Each frame has half of the region, so frame.h is cheaper for anything shorter.
 *
 *     static char memory[1 << 16];
 *     ph_double_frame lists;
 *     ph_allocator_desc desc = {"draw", {memory, sizeof memory}, NULL, false};
 *     ph_double_frame_init(&lists, &desc);
 *     int *before = NULL;
 *     for (int frame = 0; frame < 1000; frame++) {
 *         int *now = (int *)ph_double_frame_alloc(&lists, sizeof *now, 0);
 *         *now = frame;
 *         assert(!before || *before == frame - 1);
 *         before = now;
 *         ph_double_frame_swap(&lists);
 *     }
 *     ph_double_frame_fini(&lists);
 */
#ifndef PANOHEAP_DOUBLE_FRAME_H
#define PANOHEAP_DOUBLE_FRAME_H

#include <panoheap/bump.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ph_double_frame {
    ph_allocator allocator;
    ph_bump current, previous;
} ph_double_frame;

int ph_double_frame_init(ph_double_frame *frames, const ph_allocator_desc *desc);
void ph_double_frame_fini(ph_double_frame *frames);

/* Takes `size` bytes until the second swap from now. Returns null and changes nothing if they do
 * not fit in this frame's half.
 * Cost: O(1), no system call.  Threads: one at a time; any may read the blocks. */
static inline void *ph_double_frame_alloc(ph_double_frame *frames, size_t size, size_t align)
{
    return ph_bump_alloc(&frames->allocator, &frames->current, size, align);
}

/* Releases the previous frame's blocks. Call it at the end of each frame, once their readers are
 * done.
 * Cost: O(1).  Threads: one at a time. */
void ph_double_frame_swap(ph_double_frame *frames);

#ifdef __cplusplus
}
#endif

#endif
