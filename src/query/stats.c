/* Opens categories and sites, and counts calls. */
#include "query/stats.h"

#include "util/text.h"

#include <stdlib.h>
#include <string.h>

void phi_stats_init(phi_stats *stats, const phi_scope *scope)
{
    *stats = (phi_stats){.frame = 1,
                         .steady = phi_scope_steady(scope),
                         .is_counted = true,
                         .counted = scope->counted,
                         .rounds = 1,
                         .frames = scope->frames,
                         .growth_frames = phi_steady_growth_frames(scope)};
    stats->total = (phi_category){.name = "total", .slow_ns = UINT64_MAX};
}

uint32_t phi_stats_open(phi_stats *stats, const char *name)
{
    uint32_t category = phi_strings_intern(&stats->names, name);
    if (category < stats->categories.count)
        return category;
    *PHI_PUSH(&stats->categories) = (phi_category){.name = stats->names.texts.items[category],
                                                   .slow_ns = UINT64_MAX,
                                                   .peak_frame = stats->frame};
    PHI_AUTO char *lower = phi_text_lower(phi_strdup(name));
    if (phi_strings_intern(&stats->lower_names, lower) == stats->first_by_lower_name.count)
        *PHI_PUSH(&stats->first_by_lower_name) = category;
    return category;
}

int phi_stats_find(const phi_stats *stats, const char *name)
{
    uint32_t id;
    if (phi_strings_find(&stats->names, name, &id))
        return (int)id;
    PHI_AUTO char *lower = phi_text_lower(phi_strdup(name));
    bool is_found = phi_strings_find(&stats->lower_names, lower, &id);
    return is_found ? (int)stats->first_by_lower_name.items[id] : -1;
}

PHI_NOINLINE static uint32_t find_site_slow(phi_stats *stats, uint32_t category, uint32_t stack)
{
    phi_recent_site *entry = PHI_AT(&stats->recent_sites, stack);
    uint32_t *recent = &entry->position;
    if (*recent) {
        uint64_t other = stats->sites.items[*recent - 1].category;
        *phi_map_put(&stats->other_sites, other << 32 | stack) = *recent;
        const uint64_t *known = phi_map_find(&stats->other_sites, (uint64_t)category << 32 | stack);
        *recent = known ? (uint32_t)*known : 0;
    }
    if (!*recent) {
        *PHI_PUSH(&stats->sites) = (phi_site_stats){.category = category, .stack = stack};
        *recent = (uint32_t)stats->sites.count;
        stats->categories.items[category].has_had_blocks = true;
    }
    *entry = (phi_recent_site){*recent, category, 0};
    return *recent - 1;
}

PHI_NOINLINE static void touch_category(phi_stats *stats, uint32_t number)
{
    phi_category *category = &stats->categories.items[number];
    if (category->now.touched)
        return;
    category->now.touched = true;
    category->now.peak_bytes = category->live.bytes;
    *PHI_PUSH(&stats->touched_categories) = number;
}

PHI_NOINLINE static void touch_site(phi_stats *stats, phi_site_stats *site)
{
    site->touched = true;
    *PHI_PUSH(&stats->touched_sites) = (uint32_t)(site - stats->sites.items);
    touch_category(stats, site->category);
    if (!site->windows_due)
        *PHI_PUSH(&stats->changed_sites) = (uint32_t)(site - stats->sites.items);
    site->windows_due = 2;
}

uint32_t phi_stats_site(phi_stats *stats, uint32_t category, uint32_t stack)
{
    phi_recent_site recent = phi_stats_recent_site(stats, stack);
    return recent.position && recent.category == category ? recent.position - 1
                                                          : find_site_slow(stats, category, stack);
}

static phi_site_stats *open_site(phi_stats *stats, uint32_t category, uint32_t stack)
{
    uint32_t position = phi_stats_site(stats, category, stack);
    phi_site_stats *site = &stats->sites.items[position];
    if (!site->touched)
        touch_site(stats, site);
    return site;
}

PHI_INLINE void save(phi_snapshot *snapshot, const phi_category *category, phi_amount live)
{
    if (PHI_UNLIKELY(snapshot->epoch != category->epoch))
        *snapshot = (phi_snapshot){live, category->epoch};
}

PHI_INLINE void change_category(const phi_stats *stats, phi_category *category, phi_amount change,
                                uint64_t time_ns)
{
    phi_amount_add(&category->live, change);
    if (PHI_LIKELY(category->live.bytes <= category->now.peak_bytes))
        return;
    category->now.peak_bytes = category->live.bytes;
    phi_stats_note_peak(stats, category, time_ns);
}

/* `change` wraps around for a free. */
PHI_INLINE void change_live(phi_stats *stats, phi_site_stats *site, phi_category *owner,
                            phi_amount change, uint64_t time_ns)
{
    save(&site->own_peak, owner, site->live);
    save(&site->total_peak, &stats->total, site->live);
    phi_amount_add(&site->live, change);
    change_category(stats, owner, change, time_ns);
    change_category(stats, &stats->total, change, time_ns);
}

phi_timed_call phi_timed_call_of(const phi_event *event)
{
    bool is_other = event->kind == PHI_EVENT_CALL;
    bool has_block = !is_other || event->as.call.outcome == PHI_OUTCOME_LATE_TIME;
    bool frees = has_block && event->kind != PHI_EVENT_ALLOC;
    return (phi_timed_call){.duration_ns = event->duration_ns,
                            .size = has_block ? event->block.size : event->as.call.size,
                            .time_ns = event->time_ns,
                            .frame = event->frame,
                            .thread = event->thread,
                            .stack = event->stack,
                            .allocated_stack = frees ? event->block.stack : 0,
                            .call = event->call,
                            .failed = is_other && event->as.call.outcome == PHI_OUTCOME_FAILED};
}

PHI_NOINLINE static void note_slow_call(phi_category *category, const phi_event *event)
{
    category->slow_calls += event->duration_ns > category->slow_ns;
    if (event->duration_ns > category->slowest.duration_ns)
        category->slowest = phi_timed_call_of(event);
    category->ordinary_ns = PHI_MIN(category->slow_ns, category->slowest.duration_ns);
}

PHI_INLINE void note_duration(const phi_stats *stats, phi_category *category,
                              const phi_event *event)
{
    if (PHI_UNLIKELY(event->duration_ns > category->ordinary_ns) && stats->is_steady)
        note_slow_call(category, event);
}

PHI_INLINE void spend(const phi_stats *stats, phi_category *category, const phi_event *event)
{
    category->now.allocator_ns += event->duration_ns;
    note_duration(stats, category, event);
}

static void take_call(phi_stats *stats, phi_site_stats *site, const phi_event *event)
{
    phi_category *owner = &stats->categories.items[site->category];
    phi_amount one = {event->block.size, 1};
    bool frees = event->kind == PHI_EVENT_FREE;
    change_live(stats, site, owner, (phi_amount){phi_live_change(event), -(uint64_t)frees | 1},
                event->time_ns);
    phi_amount_add(phi_flow_part(&site->now, frees), one);
    phi_amount_add(phi_flow_part(&owner->now.flow, frees), one);
    phi_amount_add(phi_flow_part(&stats->total.now.flow, frees), one);
    spend(stats, owner, event);
    spend(stats, &stats->total, event);
}

/* Each part only grows. So while a site's stamp is this, it is touched and both of its snapshots
 * are saved. */
PHI_INLINE uint64_t stamp_of(const phi_stats *stats, const phi_category *owner)
{
    return stats->rounds + stats->total.epoch + owner->epoch;
}

PHI_NOINLINE static void renew_stamp(phi_stats *stats, phi_site_stats *site)
{
    const phi_category *owner = &stats->categories.items[site->category];
    if (!site->touched)
        touch_site(stats, site);
    save(&site->own_peak, owner, site->live);
    save(&site->total_peak, &stats->total, site->live);
    site->stamp = stamp_of(stats, owner);
}

typedef struct {
    phi_site_stats *site;
    phi_category *owner;
} call_target;

/* A loop of its own, so that the loads of many calls wait for memory together. Returns false if the
 * tables moved meanwhile. */
PHI_INLINE bool find_targets(phi_stats *stats, phi_calls calls, phi_classifier *classify,
                             void *context, call_target *targets)
{
    size_t capacities = stats->sites.capacity + stats->categories.capacity;
    for (size_t i = 0; i < calls.count; i++) {
        const phi_block *block = &phi_calls_at(calls, i)->block;
        phi_recent_site recent = phi_stats_recent_site(stats, block->stack);
        if (PHI_UNLIKELY(recent.origin != phi_block_origin(block))) {
            recent.category = classify(context, block);
            recent.position = phi_stats_site(stats, recent.category, block->stack) + 1;
            stats->recent_sites.items[block->stack].origin = phi_block_origin(block);
        }
        targets[i] = (call_target){&stats->sites.items[recent.position - 1],
                                   &stats->categories.items[recent.category]};
        __builtin_prefetch(targets[i].site);
        __builtin_prefetch(&targets[i].site->stamp);
    }
    return capacities == stats->sites.capacity + stats->categories.capacity;
}

/* Does what take_call does, with the total in registers. */
void phi_stats_take_calls(phi_stats *stats, phi_calls calls, phi_classifier *classify,
                          void *context)
{
    if (PHI_UNLIKELY(stats->sample_bytes)) {
        for (size_t i = 0; i < calls.count; i++)
            phi_stats_take(stats, classify(context, &phi_calls_at(calls, i)->block),
                           phi_calls_at(calls, i));
        return;
    }
    PHI_ASSERT(calls.count <= PHI_RUN_CALLS);
    call_target targets[PHI_RUN_CALLS];
    while (!find_targets(stats, calls, classify, context, targets))
        continue;

    phi_category *total = &stats->total;
    const phi_amount before = total->live;
    uint64_t live_bytes = before.bytes, live_blocks = before.blocks, freed_bytes = 0,
             allocator_ns = 0;
    for (size_t i = 0; i < calls.count; i++) {
        const phi_event *event = phi_calls_at(calls, i);
        phi_prefetch_next_run(event);
        phi_site_stats *site = targets[i].site;
        phi_category *owner = targets[i].owner;
        if (PHI_UNLIKELY(site->stamp != stamp_of(stats, owner)))
            renew_stamp(stats, site);

        uint64_t sign = phi_free_mask(event);
        phi_amount one = {event->block.size, 1}, change = {(one.bytes ^ sign) - sign, sign | 1};
        phi_amount_add(&site->live, change);
        phi_amount_add(phi_flow_part(&site->now, sign & 1), one);
        phi_amount_add(phi_flow_part(&owner->now.flow, sign & 1), one);
        change_category(stats, owner, change, event->time_ns);
        spend(stats, owner, event);
        note_duration(stats, total, event);

        allocator_ns += event->duration_ns;
        freed_bytes += one.bytes & sign;
        live_blocks += change.blocks;
        live_bytes += change.bytes;
        if (PHI_UNLIKELY(live_bytes > total->now.peak_bytes)) {
            total->live = (phi_amount){live_bytes, live_blocks};
            total->now.peak_bytes = live_bytes;
            phi_stats_note_peak(stats, total, event->time_ns);
        }
    }
    total->live = (phi_amount){live_bytes, live_blocks};
    total->now.allocator_ns += allocator_ns;
    uint64_t frees = (calls.count - (live_blocks - before.blocks)) / 2;
    phi_amount_add(&total->now.flow.freed, (phi_amount){freed_bytes, frees});
    phi_amount_add(&total->now.flow.allocated,
                   (phi_amount){live_bytes - before.bytes + freed_bytes, calls.count - frees});
}

static void retake_peak(const phi_stats *stats, phi_category *category)
{
    if (category->live.bytes != category->peak.bytes || !stats->is_counted)
        return;
    category->peak = category->live;
    category->epoch++;
}

/* No call made the change, so the frame's flow does not tell of it. */
static void take_transfer(phi_stats *stats, phi_site_stats *site, const phi_event *event)
{
    phi_category *owner = &stats->categories.items[site->category];
    uint64_t bytes = event->block.size;
    change_live(stats, site, owner, (phi_amount){bytes, 0}, event->time_ns);
    if (!bytes) {
        retake_peak(stats, owner);
        retake_peak(stats, &stats->total);
    } else if (!stats->is_counted && stats->has_settled) {
        site->skipped.bytes += bytes;
        owner->skipped_bytes += bytes;
        stats->total.skipped_bytes += bytes;
    }
}

static void take_variances(phi_stats *stats, const phi_site_stats *site, const phi_event *event)
{
    phi_category *both[] = {&stats->categories.items[site->category], &stats->total};
    size_t position = (size_t)(site - stats->sites.items);
    double grown = phi_growth_variance_of(&stats->growth_frames, event);
    phi_site_variances_take(
        PHI_AT(&stats->site_variances, position), event, grown,
        (phi_stats_moment){stats->frame, stats->is_steady, both[0]->epoch, both[1]->epoch});
    for (size_t i = 0; i < PHI_COUNT(both); i++) {
        phi_variances_take(&both[i]->variances, event, grown);
        if (stats->is_counted)
            phi_variances_note_peak(&both[i]->variances, stats->sample_bytes, event);
    }
}

static void take_weighted_call(phi_stats *stats, phi_site_stats *site, const phi_event *event)
{
    phi_category *owner = &stats->categories.items[site->category];
    phi_amount all = phi_block_amount(&event->block);
    bool frees = event->kind == PHI_EVENT_FREE;
    change_live(stats, site, owner, frees ? (phi_amount){-all.bytes, -all.blocks} : all,
                event->time_ns);
    phi_amount_add(phi_flow_part(&site->now, frees), all);
    phi_amount_add(phi_flow_part(&owner->now.flow, frees), all);
    phi_amount_add(phi_flow_part(&stats->total.now.flow, frees), all);
}

void phi_stats_take(phi_stats *stats, uint32_t category, const phi_event *event)
{
    phi_amount one = {event->block.size, 1};
    phi_site_stats *site = open_site(stats, category, event->block.stack);
    if (PHI_UNLIKELY(stats->sample_bytes)) {
        take_variances(stats, site, event);
        if (event->kind != PHI_EVENT_INHERIT)
            return take_weighted_call(stats, site, event);
        one = phi_block_amount(&event->block);
    }
    if (event->kind == PHI_EVENT_SUM) {
        phi_amount_add(&site->now.allocated, phi_sum_flow(event).allocated);
        change_live(stats, site, &stats->categories.items[category], phi_sum_gained(event), 0);
        return;
    }
    if (phi_is_transfer(event))
        return take_transfer(stats, site, event);
    if (event->kind != PHI_EVENT_INHERIT) {
        PHI_ASSERT(event->kind == PHI_EVENT_ALLOC || site->live.bytes >= one.bytes);
        take_call(stats, site, event);
        return;
    }
    phi_category *owner = &stats->categories.items[category];
    change_live(stats, site, owner, one, 0);
    if (stats->has_settled && !event->replaced) {
        phi_amount_add(&site->settled, one);
        site->floor_bytes += one.bytes;
        owner->settled_bytes += one.bytes;
        stats->total.settled_bytes += one.bytes;
    }
}

void phi_stats_time(phi_stats *stats, uint32_t category, const phi_event *event)
{
    spend(stats, &stats->total, event);
    if (category == PHI_TOTAL)
        return;
    touch_category(stats, category);
    spend(stats, &stats->categories.items[category], event);
}

void phi_stats_fini(phi_stats *stats)
{
    phi_category *category;
    for (size_t i = 0; (category = phi_stats_each(stats, i)); i++) {
        free(category->peak_frame_allocated.items);
        free(category->peak_frame_freed.items);
        free(category->busiest_sites.items);
    }
    free(stats->categories.items);
    free(stats->sites.items);
    free(stats->recent_sites.items);
    free(stats->site_variances.items);
    free(stats->touched_sites.items);
    free(stats->changed_sites.items);
    free(stats->touched_categories.items);
    phi_map_fini(&stats->other_sites);
    phi_strings_fini(&stats->names);
    phi_strings_fini(&stats->lower_names);
    free(stats->first_by_lower_name.items);
}
