#include "analysis/panorama/phase_sites.h"

static void add_excess(phi_sites *sites, const phi_site_stats *site, phi_amount after,
                       phi_amount before, double variance)
{
    phi_amount amount = {phi_excess(after.bytes, before.bytes),
                         phi_excess(after.blocks, before.blocks)};
    if (amount.bytes)
        *PHI_PUSH(sites) = (phi_site){amount, .stack = site->stack, .category = site->category,
                                      .variance = variance};
}

/* `ended` is NULL where the range starts. */
static void turn(phi_phase_sites *self, phi_phase_ranking *ended)
{
    for (size_t i = 0; i < self->stats->sites.count; i++) {
        const phi_site_stats *site = &self->stats->sites.items[i];
        phi_site_so_far *before = PHI_AT(&self->before, i);
        const phi_site_variances *variances = phi_stats_site_variances(self->stats, site);
        phi_site_so_far now = {site->allocated, site->live, variances->allocated,
                               variances->now.live};

        /* Growth is made of blocks that were live at one end, and that had a call in between. */
        double allocated = now.allocated_variance - before->allocated_variance;
        double freed = allocated + before->live_variance - now.live_variance;
        double grown = PHI_MIN(now.live_variance + before->live_variance, allocated + freed);
        if (ended)
            add_excess(&ended->allocated, site, now.allocated, before->allocated, allocated);
        if (ended && now.live.bytes > before->live.bytes + phi_chance_bytes(grown))
            add_excess(&ended->grown, site, now.live, before->live, grown);
        *before = now;
    }
    if (!ended)
        return;
    phi_sites_rank(&ended->allocated, PHI_BY_BYTES);
    phi_sites_rank(&ended->grown, PHI_BY_BYTES);
    self->current++;
}

static void feed(void *context, const phi_event *event)
{
    phi_phase_sites *self = context;
    if (event->kind == PHI_EVENT_FRAME && self->current < self->list.count &&
        event->frame == self->list.items[self->current].phase.last)
        turn(self, &self->list.items[self->current]);
}

static void begin(void *context) { turn(context, NULL); }

/* A range that ends at a mark ends inside its last phase. */
static void finish(void *context)
{
    phi_phase_sites *self = context;
    if (self->current < self->list.count)
        turn(self, &self->list.items[self->current]);
}

static void release(void *context)
{
    phi_phase_sites *self = context;
    for (size_t i = 0; i < self->list.count; i++) {
        free(self->list.items[i].allocated.items);
        free(self->list.items[i].grown.items);
    }
    free(self->list.items);
    free(self->before.items);
}

void phi_phase_sites_init(phi_phase_sites *self, phi_query *query, const phi_phases *phases,
                          const phi_stats *stats, size_t most)
{
    *self = (phi_phase_sites){.stats = stats};
    for (size_t i = 0; i < phases->count; i++) {
        phi_phase phase = phases->items[i];
        phase.first = PHI_MAX(phase.first, query->scope->from.frame);
        phase.last = PHI_MIN(phase.last, query->scope->to.frame);
        if (phase.first <= phase.last && self->count++ < most)
            *PHI_PUSH(&self->list) = (phi_phase_ranking){.phase = phase};
    }
    phi_query_add(query, (phi_consumer){self, .ignores_calls = true, .feed = feed, .begin = begin,
                                        .finish = finish, .release = release});
}
