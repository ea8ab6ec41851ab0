/* Small blocks, and the two ends of large ones, are counted by page. The rest of a large block is
 * one entry in a list, so a block of gigabytes costs no more than any other. */
#include "analysis/account/block_pages.h"

#include "trace/weights.h"
#include "util/search.h"

/* Every real page is a whole number of these. */
enum { PAGE_BYTES = 4096, GROUP_PAGES = 64, GROUP_BYTES = GROUP_PAGES * PAGE_BYTES };
enum { GLIBC_HEAP_BYTES = 64 << 20 };

typedef struct {
    uint16_t by_party[PHI_PARTIES], small_blocks;
} page_use;

typedef struct phi_page_group {
    uint64_t start;
    page_use pages[GROUP_PAGES];
} page_group;

static page_group *find_group(phi_block_pages *all, uint64_t start)
{
    uint64_t *known = phi_map_put(&all->group_by_number, start / GROUP_BYTES);
    if (!*known) {
        page_group *added = *PHI_PUSH(&all->groups) = phi_zalloc(1, sizeof *added);
        added->start = start;
        *known = (uintptr_t)added;
        all->has_new_groups = true;
        phi_map_put(&all->windows, start / GLIBC_HEAP_BYTES);
    }
    return (page_group *)(uintptr_t)*known;
}

/* `sign` is 1 or -1. */
PHI_INLINE void count(phi_block_pages *all, phi_extent bytes, enum phi_party party, int sign,
                      bool is_small)
{
    for (uint64_t at = bytes.start, next; at < bytes.end; at = next) {
        next = PHI_MIN(bytes.end, (at | (PAGE_BYTES - 1)) + 1);
        page_group **group = &all->recent[at / GROUP_BYTES % PHI_RECENT_PAGE_GROUPS];
        if (PHI_UNLIKELY(!*group || at - (*group)->start >= GROUP_BYTES))
            *group = find_group(all, at - at % GROUP_BYTES);
        page_use *page = &(*group)->pages[at / PAGE_BYTES % GROUP_PAGES];
        page->by_party[party] += (uint16_t)(sign * (int)(next - at));
        page->small_blocks += (uint16_t)(sign * is_small);
    }
}

/* Returns the pages that it leaves for the list; none for a small block. */
static phi_large_block count_block(phi_block_pages *all, const phi_block *block, int sign)
{
    phi_large_block large = {
        {0, 0}, block->id, block->stack, phi_party_of(all->callstacks, block->stack)};
    uint64_t start = block->address, end = start + block->size;
    if ((start | block->size) >> 56)
        return large;
    all->live_bytes += (uint64_t)sign * block->size;
    if (block->size < PHI_LARGE_BLOCK_BYTES) {
        count(all, (phi_extent){start, end}, large.party, sign, true);
        return large;
    }
    large.pages = (phi_extent){start + -start % PAGE_BYTES, end - end % PAGE_BYTES};
    count(all, (phi_extent){start, large.pages.start}, large.party, sign, false);
    count(all, (phi_extent){large.pages.end, end}, large.party, sign, false);
    return large;
}

void phi_block_pages_add(phi_block_pages *pages, const phi_block *block)
{
    phi_large_block large = count_block(pages, block, 1);
    if (!large.pages.end)
        return;
    *phi_map_put(&pages->large_by_id, block->id) = pages->large.count;
    *PHI_PUSH(&pages->large) = large;
}

void phi_block_pages_remove(phi_block_pages *pages, const phi_block *block)
{
    const uint64_t *found = count_block(pages, block, -1).pages.end
                                ? phi_map_find(&pages->large_by_id, block->id)
                                : NULL;
    if (!found)
        return;
    size_t at = *found;
    pages->large.items[at] = pages->large.items[--pages->large.count];
    *phi_map_put(&pages->large_by_id, pages->large.items[at].id) = at;
    phi_map_remove(&pages->large_by_id, block->id);
}

size_t phi_block_pages_take_small(phi_block_pages *pages, phi_calls calls)
{
    const phi_parties parties = phi_parties_of(pages->callstacks);
    size_t taken = 0;
    for (; taken < calls.count; taken++) {
        const phi_event *event = phi_calls_at(calls, taken);
        const phi_block *block = &event->block;
        if (PHI_UNLIKELY(block->size >= PHI_LARGE_BLOCK_BYTES || block->address >> 56 ||
                         phi_block_is_weighted(block)))
            break;
        pages->live_bytes += phi_live_change(event);
        count(pages, (phi_extent){block->address, block->address + block->size},
              phi_party_at(parties, block->stack), 1 - 2 * event->kind, true);
    }
    return taken;
}

void phi_block_pages_fini(phi_block_pages *pages)
{
    for (size_t i = 0; i < pages->groups.count; i++)
        free(pages->groups.items[i]);
    free(pages->groups.items);
    free(pages->large.items);
    free(pages->sorted_large.items);
    phi_map_fini(&pages->group_by_number);
    phi_map_fini(&pages->windows);
    phi_map_fini(&pages->large_by_id);
}

static int lower_group_first(const void *left, const void *right)
{
    return phi_descending((*(page_group *const *)right)->start,
                          (*(page_group *const *)left)->start);
}

static int lower_block_first(const void *left, const void *right)
{
    return phi_descending(((const phi_large_block *)right)->pages.start,
                          ((const phi_large_block *)left)->pages.start);
}

void phi_block_pages_sort(phi_block_pages *pages)
{
    if (pages->has_new_groups)
        PHI_SORT(&pages->groups, lower_group_first);
    pages->has_new_groups = false;
    pages->sorted_large.count = 0;
    for (size_t i = 0; i < pages->large.count; i++)
        *PHI_PUSH(&pages->sorted_large) = pages->large.items[i];
    PHI_SORT(&pages->sorted_large, lower_block_first);

    /* Blocks overlap where one was released in a way that is not recorded. */
    uint64_t end = 0;
    for (size_t i = 0; i < pages->sorted_large.count; i++) {
        phi_extent *filled = &pages->sorted_large.items[i].pages;
        filled->start = PHI_MAX(filled->start, end);
        end = filled->end = PHI_MAX(filled->end, end);
    }
}

static size_t first_large(const phi_block_pages *all, phi_extent range)
{
    return PHI_FIRST_WHERE(i, 0, all->sorted_large.count,
                           all->sorted_large.items[i].pages.end > range.start);
}

static void sum_group(phi_range_use *use, const page_group *group, phi_extent range)
{
    uint64_t end = PHI_MIN(range.end, group->start + GROUP_BYTES);
    for (uint64_t at = PHI_MAX(range.start, group->start); at < end; at += PAGE_BYTES) {
        const page_use *page = &group->pages[at / PAGE_BYTES % GROUP_PAGES];
        unsigned any = 0;
        for (int party = 0; party < PHI_PARTIES; party++) {
            use->by_party[party] += page->by_party[party];
            any |= page->by_party[party];
        }
        use->covered_bytes += any ? PAGE_BYTES : 0;
        use->has_small_blocks |= page->small_blocks != 0;
    }
}

phi_range_use phi_block_pages_sum(const phi_block_pages *pages, phi_extent range)
{
    phi_range_use use = {0};
    size_t at = PHI_FIRST_WHERE(i, 0, pages->groups.count,
                                pages->groups.items[i]->start + GROUP_BYTES > range.start);
    for (; at < pages->groups.count && pages->groups.items[at]->start < range.end; at++)
        sum_group(&use, pages->groups.items[at], range);
    for (at = first_large(pages, range);
         at < pages->sorted_large.count && pages->sorted_large.items[at].pages.start < range.end;
         at++) {
        const phi_large_block *block = &pages->sorted_large.items[at];
        uint64_t bytes = phi_extent_overlap(block->pages, range);
        use.by_party[block->party] += bytes;
        use.covered_bytes += bytes;
    }
    use.covered_bytes = PHI_MIN(use.covered_bytes, range.end - range.start);
    for (int party = 0; party < PHI_PARTIES; party++) {
        use.by_party[party] = PHI_MIN(use.by_party[party], use.covered_bytes - use.block_bytes);
        use.block_bytes += use.by_party[party];
    }
    return use;
}

void phi_block_pages_add_sites(const phi_block_pages *pages, phi_extent range, phi_site_sums *sums,
                               uint64_t *previous_id)
{
    for (size_t at = first_large(pages, range);
         at < pages->sorted_large.count && pages->sorted_large.items[at].pages.start < range.end;
         at++) {
        const phi_large_block *block = &pages->sorted_large.items[at];
        size_t position = phi_map_number(&sums->positions, block->stack) - 1;
        phi_site *site = PHI_AT(&sums->sites, position);
        site->stack = block->stack;
        phi_amount_add(&site->amount, (phi_amount){phi_extent_overlap(block->pages, range),
                                                   block->id != *previous_id});
        *previous_id = block->id;
    }
}

bool phi_block_pages_is_arena(phi_block_pages *pages, uint64_t address)
{
    return address % GLIBC_HEAP_BYTES == 0 &&
           phi_map_find(&pages->windows, address / GLIBC_HEAP_BYTES);
}
