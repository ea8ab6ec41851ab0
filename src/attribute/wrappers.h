/* Recognises functions that only pass an allocation on, so that rankings can name their callers. */
#ifndef PHI_ATTRIBUTE_WRAPPERS_H
#define PHI_ATTRIBUTE_WRAPPERS_H

#include "trace/trace.h"
#include "util/map.h"

/* Runtime code, a standard container, or a function that is named like an allocator. */
bool phi_wrapper_by_name(const phi_module *module, const char *function, const char *file);

/* Judges a trace's calls, and each name only once. Set the first two, and leave the rest zero. */
typedef struct {
    const phi_trace *trace;

    /* Also by guesses, and any container that containers.h knows; without, it answers as the first
     * release did. */
    bool uses_all_clues;

    PHI_VECTOR(uint8_t) runtime_modules; /* 1 + whether it is one */
    phi_map verdicts;
} phi_wrapper_judge;

void phi_wrapper_judge_fini(phi_wrapper_judge *judge);

/* As phi_wrapper_by_name, for the call `index` of a location. */
bool phi_wrapper_at(phi_wrapper_judge *judge, const phi_location *location, size_t index);

/* As "TrackedNew" and "allocationFunction" do. That makes a wrapper of a callback only. */
bool phi_name_mentions_allocating(const char *qualified);

/* For each location, to be freed: whether it lies in a function that looks like a wrapper in the
 * tree of stacks, whatever its name. It needs no replay, so every analysis of a trace agrees. */
bool *phi_wrappers_by_shape(phi_wrapper_judge *judge);

/* Whether it is of a library that only passes calls on to OpenGL or Vulkan, or suballocates for the
 * game, as VMA does. */
bool phi_wrapper_of_gpu(const char *qualified);

#endif
