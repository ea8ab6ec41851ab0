#include "analysis/parties.h"

#include "query/stats.h"

static void note_peak(phi_party_totals *totals)
{
    totals->peak_bytes = totals->live_bytes;
    for (int party = 0; party < PHI_PARTIES; party++)
        totals->of[party].bytes_at_peak = totals->of[party].live_bytes;
}

static void take_change(phi_party_totals *totals, phi_party_total *own, uint64_t change,
                        uint32_t frame)
{
    own->live_bytes += change;
    totals->live_bytes += change;
    if (own->live_bytes > own->peak_bytes) {
        own->peak_bytes = own->live_bytes;
        own->peak_frame = frame;
    }
    if (totals->live_bytes > totals->peak_bytes)
        note_peak(totals);
}

static void take_block(phi_party_totals *totals, const phi_event *event)
{
    take_change(totals, &totals->of[phi_party_of(totals->callstacks, event->block.stack)],
                phi_live_change(event), event->frame);
}

static void take_sampled_block(phi_party_totals *totals, const phi_event *event)
{
    take_block(totals, event);
    phi_party_total *own = &totals->of[phi_party_of(totals->callstacks, event->block.stack)];
    own->allocations += event->kind == PHI_EVENT_ALLOC ? phi_block_count(&event->block) : 0;
    phi_variances_take(&own->variances, event, 0);
    phi_variances_note_peak(&own->variances, totals->sample_bytes, event);
}

static void feed_sampled(void *self, const phi_event *event)
{
    if (event->kind <= PHI_EVENT_FREE || event->kind == PHI_EVENT_INHERIT)
        take_sampled_block(self, event);
}

/* One party's calls in a row count as two changes: up to their highest point, and to their end. */
static void feed_calls(void *self, phi_calls calls)
{
    phi_party_totals *totals = self;
    const phi_parties parties = phi_parties_of(totals->callstacks);
    for (size_t i = 0; i < calls.count;) {
        unsigned party = phi_party_at(parties, phi_calls_at(calls, i)->block.stack);
        phi_party_total *own = &totals->of[party];
        uint64_t live_bytes = own->live_bytes, highest_bytes = live_bytes, allocations = 0;
        for (; i < calls.count; i++) {
            const phi_event *event = phi_calls_at(calls, i);
            if (parties.known[event->block.stack] != party + 1)
                break;
            uint64_t sign = phi_free_mask(event);
            allocations += 1 + sign;
            live_bytes += (event->block.size ^ sign) - sign;
            highest_bytes = PHI_MAX(highest_bytes, live_bytes);
        }
        own->allocations += allocations;
        take_change(totals, own, highest_bytes - own->live_bytes, calls.first->frame);
        take_change(totals, own, live_bytes - own->live_bytes, calls.first->frame);
    }
}

static void feed(void *self, const phi_event *event)
{
    if (event->kind == PHI_EVENT_INHERIT)
        take_block(self, event);
    if (event->kind == PHI_EVENT_SUM) {
        phi_event left = {PHI_EVENT_INHERIT, .block = event->block};
        left.block.size = phi_sum_gained(event).bytes;
        take_block(self, &left);
    }
}

static void begin(void *self)
{
    phi_party_totals *totals = self;
    for (phi_party_total *own = totals->of; own < totals->of + PHI_PARTIES; own++) {
        *own = (phi_party_total){.live_bytes = own->live_bytes,
                                 .peak_bytes = own->live_bytes,
                                 .peak_frame = totals->first_frame,
                                 .variances = phi_variances_restart(&own->variances)};
        phi_variances_note_peak(&own->variances, totals->sample_bytes, NULL);
    }
    note_peak(totals);
}

void phi_party_totals_init(phi_party_totals *totals, phi_query *query)
{
    *totals = (phi_party_totals){.callstacks = query->scope->callstacks,
                                 .first_frame = query->scope->from.frame,
                                 .sample_bytes = phi_scope_sample_bytes(query->scope)};
    if (totals->sample_bytes)
        return phi_query_add(query, (phi_consumer){totals, .feed = feed_sampled, .begin = begin});
    phi_query_add(query, (phi_consumer){totals, .sums_before = PHI_SUMS_BY_SITE, .feed = feed,
                                        .feed_calls = feed_calls, .begin = begin});
}

void phi_sites_by_party(const phi_sites *sites, phi_callstacks *callstacks,
                        phi_amount sums[PHI_PARTIES])
{
    PHI_AUTO phi_site_ref *refs = phi_sites_by_stack(sites);
    for (size_t i = 0; i < sites->count; i++)
        phi_amount_add(&sums[phi_party_of(callstacks, (uint32_t)refs[i].stack)],
                       refs[i].site->amount);
}
