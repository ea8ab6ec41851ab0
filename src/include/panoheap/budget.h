/* Memory budgets for each system, checked inside the game, for builds that run without panoheap.
 *
 * It sees this library's allocators only. To cover malloc too, and to get stacks, use
 * `panoheap check`. A system's bytes in a frame are the sum of its allocators' peaks in that frame,
 * so a spike counts even if it is gone when the frame ends.
 *
 *     static char memory[1 << 16];
 *     ph_heap heap;
 *     ph_allocator_desc desc = {"voices", {memory, sizeof memory}, NULL, false};
 *     ph_heap_init(&heap, &desc);
 *     ph_budgets budgets;
 *     ph_budgets_init(&budgets, NULL);
 *     ph_budget_desc audio = PH_DEFAULTS;
 *     audio.name = "audio";
 *     audio.allocators[0] = &heap.allocator;
 *     audio.max_bytes = 1000;
 *     ph_budgets_add(&budgets, &audio);
 *     ph_heap_free(&heap, ph_heap_alloc(&heap, 2000, 0));
 *     uint32_t systems_over = ph_budgets_check(&budgets);       // at the end of each frame
 *     assert(systems_over == 1);
 *     ph_heap_fini(&heap);
 */
#ifndef PANOHEAP_BUDGET_H
#define PANOHEAP_BUDGET_H

#include <panoheap/allocator.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PH_MAX_BUDGETS 64
#define PH_MAX_BUDGET_ALLOCATORS 8

/* As a limit: none at all is allowed. (0 is the default, which is no limit.) */
#define PH_BUDGET_NONE UINT64_MAX

typedef struct ph_budget_desc {
    const char *name;
    ph_allocator *allocators[PH_MAX_BUDGET_ALLOCATORS]; /* they must outlive the checks */
    uint64_t max_bytes;
    uint64_t max_allocations_per_frame;
    uint64_t warmup_frames; /* the first checks, which are exempt from the limit on allocations */
} ph_budget_desc;

typedef struct ph_budget_status {
    uint64_t bytes, allocations; /* in the frame last checked */
    uint64_t peak_bytes, peak_frame;
    uint64_t frames_over;
    bool over_bytes, over_allocations;
} ph_budget_status;

/* Private. */
typedef struct ph_budget {
    char name[PH_NAME_BYTES];
    ph_budget_desc limits;
    ph_budget_status status;
} ph_budget;

typedef struct ph_budgets {
    ph_context *context;
    uint64_t checks;
    uint32_t count;
    ph_budget at[PH_MAX_BUDGETS];
} ph_budgets;

/* `context` may be null. */
void ph_budgets_init(ph_budgets *budgets, ph_context *context);

/* Returns 0; -EINVAL without a name or an allocator, -ENOSPC, or -EEXIST if the name or an
 * allocator already has a budget. */
int ph_budgets_add(ph_budgets *budgets, const ph_budget_desc *desc);

/* Judges the frame, and returns how many systems are over. Call it once, before
 * ph_context_end_frame. The handler is warned when a system goes over, not while it stays over.
 * Cost: O(allocators).  Threads: while none of them is in use, unless it is a ph_locked. */
uint32_t ph_budgets_check(ph_budgets *budgets);

/* Null if there is no such system. Cost: O(systems). */
const ph_budget_status *ph_budgets_status(const ph_budgets *budgets, const char *name);

#ifdef __cplusplus
}
#endif

#endif
