#include "analysis/scans.h"

#include "util/map.h"

#include <stdio.h>
#include <stdlib.h>

static void clear(phi_scan *scan)
{
    free(scan->verdicts.items);
    free(scan->sites.items);
    free(scan->copies.items);
    *scan = (phi_scan){0};
}

static void start(phi_scan *scan, const phi_event *event)
{
    clear(scan);
    scan->newest_id = scan->listed_id = event->block.id;
    scan->moment = (phi_scan_moment){.cause = (uint8_t)event->as.scan.begin.cause,
                                     .is_partial = event->as.scan.begin.is_partial != 0,
                                     .frame = event->frame,
                                     .pause_ns = event->as.scan.begin.pause_ns,
                                     .threads = event->as.scan.begin.threads,
                                     .root_bytes = event->as.scan.begin.root_bytes,
                                     .unread_bytes = event->as.scan.begin.unread_bytes};
    snprintf(scan->moment.mark, sizeof scan->moment.mark, "%s", event->text);
}

static void add_verdicts(phi_scan *scan, const phi_event *event)
{
    const uint64_t *verdicts = event->as.scan.verdicts;
    for (size_t i = 0; i < PHI_COUNT(event->as.scan.verdicts) && verdicts[i]; i++) {
        scan->listed_id = phi_excess(scan->listed_id, verdicts[i] >> 2);
        *PHI_PUSH(&scan->verdicts) = scan->listed_id << 2 | (verdicts[i] & 3);
    }
}

static void add_site(phi_scan *scan, const phi_event *event)
{
    const __typeof__(event->as.scan.site) *site = &event->as.scan.site;
    phi_amount live = {site->bytes, site->blocks};
    *PHI_PUSH(&scan->sites) = (phi_scan_site){event->stack,
                                              live,
                                              {site->zero_bytes, site->zero_blocks},
                                              {site->untouched_bytes, site->untouched_blocks},
                                              {site->unused_bytes, site->unused_blocks}};
    phi_amount_add(&scan->moment.live, live);
}

static void commit(phi_scans *scans)
{
    clear(&scans->latest);
    scans->latest = scans->next;
    scans->next = (phi_scan){0};
    scans->is_reading = false;
    *PHI_PUSH(&scans->moments) = scans->latest.moment;
    if (scans->hook && scans->is_in_range)
        scans->hook(scans->hook_context, &scans->latest);
}

static void feed(void *self, const phi_event *event)
{
    phi_scans *scans = self;
    if (event->kind != PHI_EVENT_SCAN)
        return;
    uint64_t part = event->as.scan.part;
    scans->is_reading |= part == PHI_SCAN_BEGIN;
    if (!scans->is_reading)
        return;

    const __typeof__(event->as.scan.copies) *copies = &event->as.scan.copies;
    if (part == PHI_SCAN_BEGIN)
        start(&scans->next, event);
    else if (part == PHI_SCAN_VERDICTS)
        add_verdicts(&scans->next, event);
    else if (part == PHI_SCAN_SITE)
        add_site(&scans->next, event);
    else if (part == PHI_SCAN_COPIES && copies->count)
        *PHI_PUSH(&scans->next.copies) = (phi_scan_copies){
            copies->value, copies->size, copies->count, event->stack, copies->is_zero != 0};
    else if (part == PHI_SCAN_END)
        commit(scans);
}

static void begin(void *self) { ((phi_scans *)self)->is_in_range = true; }
static void finish(void *self) { ((phi_scans *)self)->is_in_range = false; }

static void release(void *self)
{
    phi_scans *scans = self;
    clear(&scans->latest);
    clear(&scans->next);
    free(scans->moments.items);
}

void phi_scans_init(phi_scans *scans, phi_query *query)
{
    *scans = (phi_scans){0};
    phi_query_add(query, (phi_consumer){scans, .ignores_calls = true, .feed = feed, .begin = begin,
                                        .finish = finish, .feed_late = feed, .release = release});
}

const char *phi_scan_absence(const phi_scope *scope)
{
    if (!scope->heap.kind->is_scanned)
        return "a scan reads only the blocks of malloc; leave out --heap";
    if (scope->trace->recording.sample_bytes)
        return "a sampled trace cannot tell which blocks are lost; record with --scan in place of "
               "--sample";
    if (!scope->trace->recording.scan)
        return "the heap was not scanned; record with --scan";
    if (scope->until.frame <= scope->frames)
        return "the heap was not scanned by that frame; record with --scan-at FRAME";
    if (phi_scope_process(scope)->ending != PHI_ENDING_EXIT)
        return "the game never reached exit, where it is scanned; record with --scan-at FRAME";
    return "the heap could not be scanned; `panoheap summary` shows what the recorder said";
}

enum phi_reach phi_scan_reach(const phi_scan *scan, const phi_block *block)
{
    size_t low = 0, high = scan->verdicts.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        uint64_t verdict = scan->verdicts.items[middle];
        if (verdict >> 2 == block->id)
            return (enum phi_reach)(verdict & 3);
        if (verdict >> 2 > block->id)
            low = middle + 1;
        else
            high = middle;
    }
    return PHI_REACH_START;
}

typedef struct {
    phi_identicals list;
    phi_map group_of_stack, group_of_site; /* each to an index plus 1 */
    phi_map heaviest;                      /* by group: the bytes of its `stack` */
} grouping;

static void join(grouping *groups, phi_callstacks *callstacks, const phi_scan_site *site)
{
    phi_callstack path = phi_callstack_of(callstacks, site->stack);
    uint64_t key = path.count ? phi_call_site_key(path.calls[path.wrappers]) : 0;
    uint64_t number = phi_map_number(&groups->group_of_site, key);
    if (number > groups->list.count)
        *PHI_PUSH(&groups->list) = (phi_identical){0};
    *phi_map_put(&groups->group_of_stack, site->stack) = number;

    phi_identical *group = &groups->list.items[number - 1];
    *PHI_PUSH(&group->stacks) = site->stack;
    phi_amount_add(&group->live, site->live);
    uint64_t *heaviest = phi_map_put(&groups->heaviest, number);
    if (site->live.bytes >= *heaviest) {
        *heaviest = site->live.bytes;
        group->stack = site->stack;
    }
}

static void count_redundant(grouping *groups, const phi_scan *scan, bool for_sharing)
{
    /* The entries of one value follow each other, so a group need only remember its last. */
    PHI_AUTO uint64_t *last_values = phi_zalloc(groups->list.count + 1, sizeof *last_values);
    for (size_t i = 0; i < scan->copies.count; i++) {
        const phi_scan_copies *copies = &scan->copies.items[i];
        const uint64_t *number = phi_map_find(&groups->group_of_stack, copies->stack);
        if (!number || (for_sharing && copies->is_zero))
            continue;
        phi_identical *group = &groups->list.items[*number - 1];
        uint64_t count = copies->count - (last_values[*number] != copies->value + 1);
        last_values[*number] = copies->value + 1;
        phi_amount_add(&group->redundant, (phi_amount){count * copies->size, count});
    }
}

static int most_redundant_first(const void *left, const void *right)
{
    const phi_identical *a = left, *b = right;
    return phi_descending(a->redundant.bytes, b->redundant.bytes)
               ?: phi_descending(b->stack, a->stack);
}

phi_identicals phi_scan_identical(const phi_scan *scan, phi_callstacks *callstacks,
                                  bool for_sharing)
{
    phi_map copied_bytes = {0};
    for (size_t i = 0; i < scan->copies.count; i++)
        if (!scan->copies.items[i].is_zero)
            *phi_map_put(&copied_bytes, scan->copies.items[i].stack) +=
                scan->copies.items[i].count * scan->copies.items[i].size;

    grouping groups = {0};
    for (size_t i = 0; i < scan->sites.count; i++) {
        const phi_scan_site *site = &scan->sites.items[i];
        const uint64_t *copied = phi_map_find(&copied_bytes, site->stack);
        if (!for_sharing || (copied && *copied >= site->live.bytes / 4))
            join(&groups, callstacks, site);
    }
    count_redundant(&groups, scan, for_sharing);
    phi_map_fini(&copied_bytes);
    phi_map_fini(&groups.group_of_stack);
    phi_map_fini(&groups.group_of_site);
    phi_map_fini(&groups.heaviest);

    phi_identicals list = groups.list;
    list.count = 0;
    for (size_t i = 0; i < groups.list.count; i++) {
        phi_identical group = list.items[i];
        group.distinct = phi_excess(group.live.blocks, group.redundant.blocks);
        if (group.redundant.bytes)
            list.items[list.count++] = group;
        else
            free(group.stacks.items);
    }
    PHI_SORT(&list, most_redundant_first);
    return list;
}

void phi_identicals_fini(phi_identicals *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].stacks.items);
    free(list->items);
}

static void gather(phi_scan_result *all)
{
    const phi_scan *scan = &all->scans.latest;
    all->identical = phi_scan_identical(scan, all->query.scope->callstacks, false);
    for (size_t i = 0; i < all->identical.count; i++)
        phi_amount_add(&all->redundant, all->identical.items[i].redundant);
    for (size_t i = 0; i < scan->sites.count; i++) {
        const phi_scan_site *site = &scan->sites.items[i];
        *PHI_PUSH(&all->zero) = (phi_site){site->zero, .stack = site->stack};
        *PHI_PUSH(&all->untouched) = (phi_site){site->untouched, .stack = site->stack};
        *PHI_PUSH(&all->partly_used) = (phi_site){site->unused, .stack = site->stack};
    }
    phi_sites_rank(&all->zero, PHI_BY_BYTES);
    phi_sites_rank(&all->untouched, PHI_BY_BYTES);
    phi_sites_rank(&all->partly_used, PHI_BY_BYTES);
}

static void release_result(void *self)
{
    phi_scan_result *all = self;
    phi_identicals_fini(&all->identical);
    free(all->zero.items);
    free(all->untouched.items);
    free(all->partly_used.items);
}

phi_scan_result *phi_query_scan(const phi_scope *scope)
{
    phi_scan_result *all = phi_query_new(scope, sizeof *all);
    phi_scans_init(&all->scans, &all->query);
    phi_query_add(&all->query, (phi_consumer){all, .release = release_result});
    phi_query_run(&all->query);
    if (all->scans.moments.count)
        gather(all);
    else
        phi_fail(&all->query.refusal, "%s", phi_scan_absence(scope));
    return all;
}
