#include "export/frames.h"

#include "analyze/systems.h"

#include <stdlib.h>

typedef struct {
    phi_timeline timeline;
    phi_systems heap;
    bool has_frames;
    PHI_VECTOR(phi_system_row) systems; /* by account */
    phi_frame_visitor *visit;
    void *self;
} walk;

static const phi_frame_row *row_of(const phi_timeline *timeline, uint32_t frame)
{
    if (timeline->shutdown.frame == frame)
        return &timeline->shutdown;
    size_t count = timeline->rows.count;
    return count && timeline->rows.items[count - 1].frame == frame
               ? &timeline->rows.items[count - 1]
               : NULL;
}

/* The ledger reports the systems that changed, and then the total. */
static void end_frame(void *context, const phi_ledger *ledger, uint32_t number)
{
    walk *frames = context;
    while (frames->systems.count < ledger->accounts.count)
        *PHI_PUSH(&frames->systems) = (phi_system_row){0};
    if (number != PHI_TOTAL) {
        const phi_account *account = phi_ledger_account(ledger, number);
        frames->systems.items[number] = (phi_system_row){.changed = true,
                                                         .flow = account->now.flow,
                                                         .peak_bytes = account->now.peak_bytes,
                                                         .allocator_ns = account->now.allocator_ns};
        return;
    }
    for (size_t i = 0; i < frames->systems.count; i++) {
        phi_system_row *system = &frames->systems.items[i];
        system->name = ledger->accounts.items[i].name;
        system->live = ledger->accounts.items[i].live;
        system->peak_bytes = PHI_MAX(system->peak_bytes, system->live.bytes);
        system->changed |= !frames->has_frames && system->live.blocks;
        enum phi_origin origin = frames->heap.list.items[i].origin;
        system->automatic = origin != PHI_ORIGIN_CONFIG && origin != PHI_ORIGIN_TAG;
    }
    const phi_frame_row *row = row_of(&frames->timeline, ledger->frame);
    if (row)
        frames->visit(frames->self, row, frames->systems.items, frames->systems.count);
    frames->systems.count = 0;
    frames->has_frames = true;
}

void phi_frames_visit(const phi_scope *scope, phi_frame_visitor *visit, void *self,
                      const phi_consumer *others, size_t other_count)
{
    walk frames = {.visit = visit, .self = self};
    phi_consumer *consumers = phi_zalloc(2 + other_count, sizeof *consumers);
    consumers[0] = phi_timeline_init(&frames.timeline, scope); /* first, so that its row is ready */
    consumers[1] = phi_systems_init(&frames.heap, scope);
    for (size_t i = 0; i < other_count; i++)
        consumers[2 + i] = others[i];
    frames.heap.ledger.hook = end_frame;
    frames.heap.ledger.hook_context = &frames;
    phi_pass_run(scope, consumers, 2 + other_count);

    free(consumers);
    free(frames.systems.items);
    phi_systems_fini(&frames.heap);
    phi_timeline_fini(&frames.timeline);
}
