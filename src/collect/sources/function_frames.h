/* Frames from a breakpoint, in order: for --frames function:NAME, whose function it finds as
 * modules load; and after --pid, for presents that pass no hook. */
#ifndef PHI_COLLECT_SOURCES_FUNCTION_FRAMES_H
#define PHI_COLLECT_SOURCES_FUNCTION_FRAMES_H

#include "collect/game/images.h"
#include "symbols/symbols.h"

typedef struct {
    const phi_images *images;
    bool has_found;                                  /* some module has the function */
    PHI_VECTOR(struct phi_watched_function) watched; /* one for each open image that has had it */
} phi_function_frames;

void phi_function_frames_load(phi_function_frames *frames, phi_image *image,
                              const phi_loaded_module *loaded, const phi_symbols_desc *file);
void phi_function_frames_unload(phi_function_frames *frames, const phi_image *image,
                                uint64_t module_start);

void phi_function_frames_watch_presents(phi_function_frames *frames, phi_image *image,
                                        const uint64_t *addresses, size_t count);

/* For each present that a hook has seen; the breakpoint then gives way. Returns whether that has
 * counted this present already. */
bool phi_function_frames_yield(phi_function_frames *frames, const phi_image *image);

/* Fetches the latest calls from the kernel. */
void phi_function_frames_read(phi_function_frames *frames);

/* Takes the earliest of them, and gives its image and stamp. NULL if there is none up to `limit`.
 */
phi_image *phi_function_frames_next(phi_function_frames *frames, uint64_t limit, uint64_t *stamp);

void phi_function_frames_forget(phi_function_frames *frames, const phi_image *image);
void phi_function_frames_finish(phi_function_frames *frames);

#endif
