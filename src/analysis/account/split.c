#include "analysis/account/split.h"

/* A free is stamped before the real call, which may take this long to give the pages back. */
enum { RELEASE_NS = 50000000 };

typedef struct {
    const phi_memory_snapshot *snapshot;
    phi_block_pages *blocks;
    phi_range_owners *owners;
    uint64_t since_ns;
    bool lacks_blocks;
    phi_split split;
    phi_map positions; /* of the parts, counting from 1 */
    phi_site_sums untouched;
    uint64_t previous_id;
} splitter;

/* A stretch of one region that has one owner. */
typedef struct {
    phi_extent extent;
    enum phi_part_kind kind;
    uint32_t number; /* the stack of a mapping, or else the label */
} piece;

const char *phi_part_kind_name(enum phi_part_kind kind)
{
    static const char *const names[PHI_PART_KINDS] = {"heap", "allocator", "mapping", "stack",
                                                      "file", "static",    "shared",  "unknown"};
    return names[kind];
}

#define NO_LABEL UINT32_MAX
#define EARLIER_BLOCKS (UINT32_MAX - 1)

static phi_part *part_of(splitter *all, enum phi_part_kind kind, uint32_t number)
{
    if (kind <= PHI_PART_ALLOCATOR)
        number = NO_LABEL;
    if (kind == PHI_PART_ALLOCATOR && all->lacks_blocks) {
        kind = PHI_PART_UNKNOWN;
        number = EARLIER_BLOCKS;
    }
    size_t at = phi_map_number(&all->positions, (uint64_t)number * PHI_PART_KINDS + kind) - 1;
    if (at == all->split.parts.count) {
        bool is_mapping = kind == PHI_PART_MAPPING;
        *PHI_PUSH(&all->split.parts) = (phi_part){
            kind,
            is_mapping || number == NO_LABEL ? ""
            : number == EARLIER_BLOCKS       ? "earlier blocks, and malloc's own and free memory"
                                       : phi_label_name(all->snapshot->labels.texts.items[number]),
            .stack = is_mapping ? number : 0};
    }
    return &all->split.parts.items[at];
}

static void add_unknown(splitter *all, phi_extent range, uint32_t label, uint64_t bytes)
{
    while (bytes && range.start < range.end) {
        phi_owned_range gone = phi_range_owners_recall(all->owners, range, all->since_ns);
        uint64_t share = PHI_MIN(gone.extent.end - range.start, bytes);
        range.start = gone.extent.end;
        if (gone.kind == PHI_PART_UNKNOWN)
            continue;
        part_of(all, gone.kind, gone.stack)->resident_bytes += share;
        if (gone.kind == PHI_PART_HEAP)
            all->split.heap_by_party[phi_party_of(all->blocks->callstacks, gone.stack)] += share;
        bytes -= share;
    }
    part_of(all, PHI_PART_UNKNOWN, label)->resident_bytes += bytes;
}

static void add_resident(splitter *all, piece owner, phi_extent range)
{
    phi_range_use use = phi_block_pages_sum(all->blocks, range);
    uint64_t rest = range.end - range.start - use.covered_bytes;
    for (int party = 0; party < PHI_PARTIES; party++)
        all->split.heap_by_party[party] += use.by_party[party];
    part_of(all, PHI_PART_HEAP, 0)->resident_bytes += use.block_bytes;
    part_of(all, PHI_PART_ALLOCATOR, 0)->resident_bytes += use.covered_bytes - use.block_bytes;
    if (owner.kind == PHI_PART_UNKNOWN)
        return add_unknown(all, range, owner.number, rest);
    part_of(all, owner.kind, owner.number)->resident_bytes += rest;
    all->split.free_page_bytes += owner.kind == PHI_PART_ALLOCATOR && !all->lacks_blocks ? rest : 0;
}

static void add_absent(splitter *all, piece owner, phi_extent range)
{
    phi_range_use use = phi_block_pages_sum(all->blocks, range);
    part_of(all, PHI_PART_HEAP, 0)->untouched_bytes += use.block_bytes;
    phi_block_pages_add_sites(all->blocks, range, &all->untouched, &all->previous_id);
    if (owner.kind == PHI_PART_MAPPING)
        part_of(all, owner.kind, owner.number)->untouched_bytes +=
            range.end - range.start - use.covered_bytes;
}

/* Some allocators map memory with raw system calls or outside any malloc call, so their blocks are
 * what gives it away. */
static piece next_piece(splitter *all, const phi_anonymous_region *region, uint64_t start)
{
    phi_owned_range mapped = phi_range_owners_find(all->owners, (phi_extent){start, region->end});
    piece found = {mapped.extent, mapped.kind, mapped.stack};
    if (mapped.kind == PHI_PART_UNKNOWN) {
        found.number = region->label;
        found.kind = phi_block_pages_is_arena(all->blocks, start)
                         ? PHI_PART_ALLOCATOR
                         : phi_label_kind(all->snapshot->labels.texts.items[region->label]);
    }
    if (found.kind != PHI_PART_ALLOCATOR &&
        phi_block_pages_sum(all->blocks, found.extent).has_small_blocks)
        found.kind = PHI_PART_ALLOCATOR;
    part_of(all, found.kind, found.number)->pieces++;
    return found;
}

static void add_region(splitter *all, const phi_anonymous_region *region)
{
    piece owner = {.extent.end = region->start};
    uint64_t at = region->start;
    for (size_t i = 0; i < region->run_count; i++) {
        phi_state_run run = all->snapshot->runs.items[region->first_run + i];
        for (uint64_t run_end = at + run.bytes; at < run_end;) {
            if (at == owner.extent.end)
                owner = next_piece(all, region, at);
            phi_extent range = {at, PHI_MIN(run_end, owner.extent.end)};
            if (run.state == PHI_PAGES_RESIDENT)
                add_resident(all, owner, range);
            else if (run.state == PHI_PAGES_ABSENT)
                add_absent(all, owner, range);
            else
                all->split.swapped_bytes += range.end - range.start;
            at = range.end;
        }
    }
}

static int larger_first(const void *left, const void *right)
{
    const phi_part *a = left, *b = right;
    return phi_descending(a->resident_bytes, b->resident_bytes)
               ?: phi_descending(b->kind, a->kind)
               ?: phi_descending(b->stack, a->stack) ?: strcmp(a->name, b->name);
}

static void sum_parts(phi_split *split)
{
    size_t kept = 0;
    for (size_t i = 0; i < split->parts.count; i++) {
        phi_part part = split->parts.items[i];
        split->totals.by_kind[part.kind] += part.resident_bytes;
        split->totals.rss_bytes += part.resident_bytes;
        *(part.kind == PHI_PART_HEAP ? &split->untouched_bytes : &split->untouched_mapped_bytes) +=
            part.untouched_bytes;
        if (part.resident_bytes || part.untouched_bytes)
            split->parts.items[kept++] = part;
    }
    split->parts.count = kept;
    PHI_SORT(&split->parts, larger_first);
}

phi_split phi_split_snapshot(const phi_memory_snapshot *snapshot, const phi_event *end,
                             phi_block_pages *blocks, phi_range_owners *owners, bool lacks_blocks)
{
    splitter all = {snapshot,
                    blocks,
                    owners,
                    phi_excess(end->time_ns, snapshot->facts.read_ns + RELEASE_NS),
                    lacks_blocks,
                    .split = {.totals = {.frame = end->frame, .time_ns = end->time_ns},
                              .facts = snapshot->facts,
                              .live_bytes = blocks->live_bytes}};
    phi_block_pages_sort(blocks);
    phi_range_owners_list(owners);
    for (size_t i = 0; i < snapshot->regions.count; i++)
        add_region(&all, &snapshot->regions.items[i]);
    for (uint32_t i = 0; i < snapshot->totals.count; i++) {
        enum phi_part_kind kind = phi_label_kind(snapshot->labels.texts.items[i]);
        if (snapshot->totals.items[i])
            part_of(&all, kind < PHI_PART_STACK ? PHI_PART_UNKNOWN : kind, i)->resident_bytes +=
                snapshot->totals.items[i];
    }
    part_of(&all, PHI_PART_UNKNOWN, NO_LABEL)->resident_bytes += snapshot->facts.unread_bytes;
    sum_parts(&all.split);
    all.split.untouched_sites = all.untouched.sites;
    phi_sites_rank(&all.split.untouched_sites, PHI_BY_BYTES);
    phi_map_fini(&all.untouched.positions);
    phi_map_fini(&all.positions);
    return all.split;
}

void phi_split_add_part(phi_split *split, phi_part more)
{
    size_t at = 0;
    while (at < split->parts.count && split->parts.items[at].kind != more.kind)
        at++;
    if (at == split->parts.count)
        *PHI_PUSH(&split->parts) = (phi_part){more.kind, .name = more.name};
    split->parts.items[at].resident_bytes += more.resident_bytes;
    split->parts.items[at].untouched_bytes += more.untouched_bytes;
    split->totals = (phi_split_totals){split->totals.frame, .time_ns = split->totals.time_ns};
    split->untouched_bytes = split->untouched_mapped_bytes = 0;
    sum_parts(split);
}

phi_split phi_split_unknown(phi_split_totals totals)
{
    phi_split split = {.totals = {.frame = totals.frame, .time_ns = totals.time_ns}};
    *PHI_PUSH(&split.parts) = (phi_part){PHI_PART_UNKNOWN, "", .resident_bytes = totals.rss_bytes};
    sum_parts(&split);
    return split;
}

void phi_split_fini(phi_split *split)
{
    free(split->parts.items);
    free(split->untouched_sites.items);
    *split = (phi_split){0};
}

phi_sites phi_split_mappings(const phi_split *split)
{
    phi_sites sites = {0};
    for (size_t i = 0; i < split->parts.count; i++) {
        const phi_part *part = &split->parts.items[i];
        if (part->kind == PHI_PART_MAPPING && part->resident_bytes)
            *PHI_PUSH(&sites) =
                (phi_site){{part->resident_bytes, PHI_MAX(part->pieces, 1)}, .stack = part->stack};
    }
    phi_sites_rank(&sites, PHI_BY_BYTES);
    return sites;
}
