#include "export/metric.h"

#include "analyze/systems.h"

phi_metrics *phi_metrics_by_stack(const phi_scope *scope)
{
    phi_systems systems;
    phi_consumer consumer = phi_systems_init(&systems, scope);
    phi_pass_run(scope, &consumer, 1);

    const phi_ledger *ledger = &systems.ledger;
    phi_metrics *stacks = phi_zalloc(scope->trace->stacks.count, sizeof *stacks);
    for (size_t i = 0; i < ledger->cells.count; i++) {
        const phi_cell *cell = &ledger->cells.items[i];
        phi_amount allocated = phi_ledger_measure(ledger, PHI_TOTAL, cell, PHI_ALLOCATED);
        uint64_t *of = stacks[cell->stack].of;
        of[PHI_METRIC_CALLS] += allocated.blocks;
        of[PHI_METRIC_ALLOCATED_BYTES] += allocated.bytes;
        of[PHI_METRIC_PEAK_BYTES] += phi_ledger_measure(ledger, PHI_TOTAL, cell, PHI_AT_PEAK).bytes;
        of[PHI_METRIC_LIVE_BYTES] += cell->live.bytes;
        of[PHI_METRIC_LIVE_BLOCKS] += cell->live.blocks;
    }
    phi_systems_fini(&systems);
    return stacks;
}
