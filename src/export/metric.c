#include "export/metric.h"

#include <stdlib.h>

typedef struct {
    phi_metrics *stacks;
    uint64_t *peak_seen; /* by stack: the peak up to which its peak bytes are right */
    size_t count;
    uint64_t live_bytes, peak_bytes, peaks;
} tally;

/* A stack that has not changed since the peak still holds what it held then. */
static void settle(tally *sums, size_t stack)
{
    if (sums->peak_seen[stack] != sums->peaks) {
        sums->peak_seen[stack] = sums->peaks;
        sums->stacks[stack].of[PHI_METRIC_PEAK_BYTES] =
            sums->stacks[stack].of[PHI_METRIC_LIVE_BYTES];
    }
}

static void feed(void *self, const phi_event *event)
{
    tally *sums = self;
    if (event->kind > PHI_EVENT_FREE && event->kind != PHI_EVENT_INHERIT)
        return;
    uint64_t *of = sums->stacks[event->block.stack].of, size = event->block.size;
    uint64_t sign = event->kind == PHI_EVENT_FREE ? UINT64_MAX : 1;
    settle(sums, event->block.stack);
    of[PHI_METRIC_LIVE_BLOCKS] += sign;
    of[PHI_METRIC_LIVE_BYTES] += sign * size;
    sums->live_bytes += sign * size;
    if (event->kind == PHI_EVENT_ALLOC) {
        of[PHI_METRIC_CALLS]++;
        of[PHI_METRIC_ALLOCATED_BYTES] += size;
    }
    if (sums->live_bytes > sums->peak_bytes) {
        sums->peak_bytes = sums->live_bytes;
        sums->peaks++;
    }
}

static void begin(void *self)
{
    tally *sums = self;
    for (size_t i = 0; i < sums->count; i++)
        sums->stacks[i].of[PHI_METRIC_CALLS] = sums->stacks[i].of[PHI_METRIC_ALLOCATED_BYTES] = 0;
    sums->peak_bytes = sums->live_bytes;
    sums->peaks++;
}

phi_metrics *phi_metrics_by_stack(const phi_scope *scope)
{
    size_t count = scope->trace->stacks.count;
    tally sums = {.stacks = phi_zalloc(count, sizeof(phi_metrics)),
                  .peak_seen = phi_zalloc(count, sizeof(uint64_t)),
                  .count = count};
    phi_pass_run(scope, &(phi_consumer){.self = &sums, .feed = feed, .begin = begin}, 1);
    for (size_t i = 0; i < count; i++)
        settle(&sums, i);
    free(sums.peak_seen);
    return sums.stacks;
}
