#include "analysis/advice/advice.h"

#include <stdlib.h>

/* What is worth an edit. All but the flyweight's figures count steady frames only. */
enum {
    CALLS_MIN = 50,
    FRAMES_PER_CALL_MAX = 10,
    COPIED_BYTES_MIN = 1 << 20, /* makes up for few steps */
    STEPS_MIN = 4,
    POOL_TURNOVER = 4, /* frees for each slot, unless it allocates in POOL_FRAMES frames */
    POOL_FRAMES = 10,
    SHARED_BYTES_MIN = 16 << 10,
    SHARED_BLOCKS_MIN = 4,
    SAMPLES_MIN = 20,
};

/* A run of stacks that agree up to some caller. */
typedef struct {
    uint32_t stack;
    uint64_t key; /* of the caller being looked at; 0 once the stack has ended */
} member;

typedef struct {
    phi_advice *advice;
    phi_site_usage whole;     /* of all stacks of the allocating place at hand */
    phi_advice_item withheld; /* from that place */
    uint64_t calls_min;
} judge;

static const phi_site_usage *usage_of(const phi_advice *advice, uint32_t stack)
{
    return phi_site_usage_of(&advice->usage, stack);
}

static uint64_t key_at(const phi_advice *advice, uint32_t stack, size_t callers)
{
    phi_callstack path = phi_callstack_top(advice->scope->callstacks, stack, callers + 1);
    size_t at = path.wrappers + callers;
    return at < path.count ? phi_call_site_key(path.calls[at]) : 0;
}

/* Unless the user asks for that party, advice is only about code that they can change. */
static bool can_be_changed(const phi_advice *advice, uint32_t stack)
{
    const phi_scope *scope = advice->scope;
    enum phi_party party = phi_party_of(scope->callstacks, stack);
    if (scope->has_party || party != PHI_PARTY_LIBRARY)
        return scope->has_party || party == PHI_PARTY_GAME;
    phi_callstack path = phi_callstack_top(scope->callstacks, stack, 1);
    return !path.calls[path.wrappers]->installed && *path.calls[path.wrappers]->module->path;
}

static void include(const phi_advice *advice, phi_advice_item *item, uint32_t stack)
{
    const phi_site_usage *usage = usage_of(advice, stack);
    if (!item->stacks.count ||
        usage->allocated.blocks > usage_of(advice, item->stack)->allocated.blocks)
        item->stack = stack;
    *PHI_PUSH(&item->stacks) = stack;
    phi_site_usage_add(&item->usage, usage);
}

static uint64_t outliving(const phi_site_usage *usage, unsigned kind)
{
    return kind == PHI_ADVICE_FRAME_ARENA    ? usage->past_frame
           : kind == PHI_ADVICE_DOUBLE_FRAME ? usage->past_next_frame
                                             : 0;
}

static bool grows_enough(const judge *all, const phi_growth *growth)
{
    return growth->steady_steps >= all->calls_min ||
           (growth->steady_steps >= STEPS_MIN && growth->steady_copied_bytes >= COPIED_BYTES_MIN);
}

static bool has_too_few_samples(const judge *all, const phi_site_usage *sum)
{
    return phi_scope_sample_bytes(all->advice->scope) && sum->recorded < SAMPLES_MIN;
}

/* How much of a run's calls comes from stacks that need more than a simpler allocator gives. */
typedef struct {
    phi_site_usage sum;
    uint64_t calls_past_frame, calls_past_next_frame;
    uint64_t smallest_final_bytes; /* among the stacks that grow enough by themselves */
} survey;

static survey survey_run(const judge *all, const member *run, size_t count)
{
    survey found = {.smallest_final_bytes = UINT64_MAX};
    for (size_t i = 0; i < count; i++) {
        const phi_site_usage *usage = usage_of(all->advice, run[i].stack);
        phi_site_usage_add(&found.sum, usage);
        found.calls_past_frame += usage->past_frame ? usage->allocated.blocks : 0;
        found.calls_past_next_frame += usage->past_next_frame ? usage->allocated.blocks : 0;
        if (grows_enough(all, &usage->growth))
            found.smallest_final_bytes =
                PHI_MIN(found.smallest_final_bytes, usage->growth.final_bytes);
    }
    return found;
}

/* The one kind that suits a whole run, or PHI_ADVICE_KINDS. While the run can be split, a few
 * stacks must not force a heavier allocator on the rest, nor one size on very different buffers. */
static unsigned choose_kind(const judge *all, const survey *found, bool can_split)
{
    const phi_site_usage *sum = &found->sum;
    const phi_growth *growth = &sum->growth;
    uint64_t calls = sum->allocated.blocks, share = can_split ? calls / 5 : 0;
    if (grows_enough(all, growth) && 2 * growth->steps >= calls &&
        growth->other_changes <= growth->steps / 4)
        return can_split && found->smallest_final_bytes < growth->final_bytes / 4
                   ? PHI_ADVICE_KINDS
                   : PHI_ADVICE_RESERVE;
    if (sum->resized || sum->steady_calls < all->calls_min)
        return PHI_ADVICE_KINDS;
    if (!sum->past_frame)
        return PHI_ADVICE_FRAME_ARENA;
    if (!sum->past_next_frame)
        return found->calls_past_frame >= share ? PHI_ADVICE_DOUBLE_FRAME : PHI_ADVICE_KINDS;
    if (sum->min_size == sum->max_size && sum->max_size &&
        sum->steady_frees >= sum->steady_calls / 2 && found->calls_past_next_frame >= share)
        return PHI_ADVICE_POOL;
    return PHI_ADVICE_KINDS;
}

static void advise(judge *all, unsigned kind, const member *run, size_t count, size_t callers)
{
    phi_advice_item item = {.kind = (uint8_t)kind, .callers = (uint32_t)callers};
    for (size_t i = 0; i < count; i++)
        include(all->advice, &item, run[i].stack);
    const phi_growth *growth = &item.usage.growth;
    item.saves = kind == PHI_ADVICE_RESERVE ? (phi_amount){growth->outgrown_bytes, growth->steps}
                                            : item.usage.allocated;
    item.outlived_blocks = outliving(&all->whole, kind);
    *PHI_PUSH(&all->advice->items) = item;
}

static bool is_near_miss(const phi_site_usage *usage)
{
    return !usage->resized && usage->past_next_frame &&
           usage->past_next_frame <= usage->allocated.blocks / 5;
}

/* These look like an arena's, so say why they are not. The run's stacks are copies of one call, or
 * in stripped code any calls of the same functions. */
static void withhold_near_misses(judge *all, const member *run, size_t count,
                                 const phi_site_usage *sum)
{
    for (size_t i = 0; i < count; i++)
        if (is_near_miss(sum) || is_near_miss(usage_of(all->advice, run[i].stack)))
            include(all->advice, &all->withheld, run[i].stack);
}

static int by_key(const void *left, const void *right)
{
    const member *a = left, *b = right;
    return a->key != b->key ? phi_descending(b->key, a->key) : phi_descending(b->stack, a->stack);
}

static void sort_by_caller(const phi_advice *advice, member *run, size_t count, size_t callers)
{
    for (size_t i = 0; i < count; i++)
        run[i].key = key_at(advice, run[i].stack, callers);
    qsort(run, count, sizeof *run, by_key);
}

static size_t length_of_run(const member *run, size_t count)
{
    size_t length = 1;
    while (length < count && run[length].key == run[0].key)
        length++;
    return length;
}

/* Advises on the whole run if one kind suits it, and otherwise on each of its callers. Its stacks
 * agree in `depth` callers, of which the first `callers` set them apart from the others. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than a stack
static void judge_run(judge *all, member *run, size_t count, size_t callers, size_t depth)
{
    survey found = survey_run(all, run, count);
    if ((found.sum.steady_calls < all->calls_min && !grows_enough(all, &found.sum.growth)) ||
        has_too_few_samples(all, &found.sum))
        return;
    bool can_split = count > 1 && run[0].key;
    unsigned kind = choose_kind(all, &found, can_split);
    if (kind != PHI_ADVICE_KINDS) {
        advise(all, kind, run, count, callers);
    } else if (!can_split) {
        withhold_near_misses(all, run, count, &found.sum);
    } else {
        sort_by_caller(all->advice, run, count, depth + 1);
        for (size_t at = 0, length; at < count; at += length) {
            length = length_of_run(run + at, count - at);
            size_t deeper = run[at].key ? depth + 1 : depth;
            judge_run(all, run + at, length, length < count ? deeper : callers, deeper);
        }
    }
}

static void judge_call_site(judge *all, member *run, size_t count)
{
    all->whole = survey_run(all, run, count).sum;
    all->withheld = (phi_advice_item){0};
    judge_run(all, run, count, 0, 0);

    phi_advice_item *item = &all->withheld;
    if (!item->stacks.count)
        return;
    bool mostly_one_frame = item->usage.past_frame <= item->usage.allocated.blocks / 5;
    item->kind = mostly_one_frame ? PHI_ADVICE_FRAME_ARENA : PHI_ADVICE_DOUBLE_FRAME;
    item->outlived_blocks = outliving(&item->usage, item->kind);
    *PHI_PUSH(&all->advice->withheld) = *item;
}

/* How long a script's garbage lives is up to its collector, so only the amount counts. */
static void judge_script_line(judge *all, member *run, size_t count)
{
    phi_site_usage sum = survey_run(all, run, count).sum;
    if (sum.steady_calls < all->calls_min || sum.steady_frees < sum.steady_calls / 4 ||
        has_too_few_samples(all, &sum))
        return;
    advise(all, PHI_ADVICE_REUSE, run, count, 0);
    phi_amount *saves = &all->advice->items.items[all->advice->items.count - 1].saves;
    uint64_t collected = PHI_MIN(sum.steady_frees, sum.allocated.blocks);
    *saves = (phi_amount){
        (uint64_t)((__uint128_t)saves->bytes * collected / PHI_MAX(saves->blocks, 1)), collected};
}

static void judge_call_sites(phi_advice *advice)
{
    PHI_AUTO PHI_VECTOR(member) members = {0};
    for (uint32_t stack = 0; stack < advice->scope->trace->stacks.count; stack++) {
        const phi_site_usage *usage = usage_of(advice, stack);
        advice->allocations += usage->allocated.blocks;
        if (stack < PHI_STACK_ROOTS || (!usage->allocated.blocks && !usage->past_frame))
            continue;
        if (can_be_changed(advice, stack))
            *PHI_PUSH(&members) = (member){.stack = stack};
        else
            advice->foreign_allocations += usage->allocated.blocks;
    }
    if (members.count)
        sort_by_caller(advice, members.items, members.count, 0);

    uint32_t frames = phi_steady_count(advice->usage.steady);
    judge all = {.advice = advice, .calls_min = PHI_MAX(CALLS_MIN, frames / FRAMES_PER_CALL_MAX)};
    for (size_t at = 0, length; at < members.count; at += length) {
        length = length_of_run(members.items + at, members.count - at);
        if (advice->scope->heap.kind == &phi_script_kind)
            judge_script_line(&all, members.items + at, length);
        else
            judge_call_site(&all, members.items + at, length);
    }
}

static bool has_turnover(const phi_advice_item *item)
{
    uint64_t frees = item->usage.steady_frees, slots = item->demand.peak_blocks;
    return frees >= POOL_TURNOVER * slots ||
           (frees >= slots && item->demand.active_frames >= POOL_FRAMES);
}

/* Now that sizes are known: drops idle pools, and arenas that would be too large. */
static void revise(phi_advice *advice)
{
    size_t kept = 0;
    for (size_t i = 0; i < advice->items.count; i++) {
        phi_advice_item item = advice->items.items[i];
        bool is_too_large =
            item.kind < PHI_ADVICE_POOL && phi_advice_arena_bytes(&item) > PHI_ARENA_BYTES_MAX;
        if (is_too_large)
            item.outlived_blocks = 0;
        if (is_too_large && item.usage.min_size == item.usage.max_size) {
            item.kind = PHI_ADVICE_POOL;
            is_too_large = false;
        }
        if (is_too_large)
            *PHI_PUSH(&advice->withheld) = item;
        else if (item.kind == PHI_ADVICE_POOL && !has_turnover(&item))
            free(item.stacks.items);
        else
            advice->items.items[kept++] = item;
    }
    advice->items.count = kept;
}

static void consider_sharing(phi_advice *advice, phi_identical *group, uint32_t frame)
{
    if (group->redundant.bytes < PHI_MAX(SHARED_BYTES_MIN, group->live.bytes / 4) ||
        group->redundant.blocks < SHARED_BLOCKS_MIN || !can_be_changed(advice, group->stack))
        return;
    uint64_t number = phi_map_number(&advice->flyweight_of_site, key_at(advice, group->stack, 0));
    if (number > advice->items.count)
        *PHI_PUSH(&advice->items) = (phi_advice_item){.kind = PHI_ADVICE_FLYWEIGHT};
    phi_advice_item *item = &advice->items.items[number - 1];
    if (group->redundant.bytes <= item->redundant.bytes)
        return;
    item->stack = group->stack;
    item->live = group->live;
    item->redundant = group->redundant;
    item->distinct = group->distinct;
    item->scan_frame = frame;
    item->stacks.count = 0;
    for (size_t i = 0; i < group->stacks.count; i++)
        *PHI_PUSH(&item->stacks) = group->stacks.items[i];
}

static void on_scan(void *context, const phi_scan *scan)
{
    phi_advice *advice = context;
    phi_identicals groups = phi_scan_identical(scan, advice->scope->callstacks, true);
    for (size_t i = 0; i < scan->sites.count; i++)
        phi_map_put(&advice->had_copies, scan->sites.items[i].stack);
    for (size_t i = 0; i < groups.count; i++) {
        for (size_t j = 0; j < groups.items[i].stacks.count; j++)
            *phi_map_put(&advice->had_copies, groups.items[i].stacks.items[j]) = true;
        consider_sharing(advice, &groups.items[i], scan->moment.frame);
    }
    phi_identicals_fini(&groups);
}

/* A scan sees one moment. Stacks of the same place that had no block then, such as those of another
 * level, belong to the same edit; and all blocks are taken to repeat as often as those it saw. */
static void complete_flyweights(phi_advice *advice)
{
    size_t count = advice->scope->trace->stacks.count;
    PHI_AUTO bool *is_settled = phi_zalloc(count, sizeof *is_settled);
    phi_map_entry entry;
    for (size_t cursor = 0; phi_map_next(&advice->had_copies, &cursor, &entry);)
        is_settled[entry.key] = !entry.value;
    for (size_t i = 0; i < advice->items.count; i++) {
        phi_advice_item *item = &advice->items.items[i];
        for (size_t j = 0; j < item->stacks.count; j++) {
            is_settled[item->stacks.items[j]] = true;
            phi_site_usage_add(&item->usage, usage_of(advice, item->stacks.items[j]));
        }
    }
    for (uint32_t stack = 0; stack < count; stack++) {
        const phi_site_usage *usage = usage_of(advice, stack);
        if (is_settled[stack] || !usage->past_next_frame)
            continue;
        const uint64_t *number = phi_map_find(&advice->flyweight_of_site, key_at(advice, stack, 0));
        phi_advice_item *item = number ? &advice->items.items[*number - 1] : NULL;
        if (item && usage->min_size == item->usage.min_size &&
            usage->max_size == item->usage.max_size) {
            *PHI_PUSH(&item->stacks) = stack;
            phi_site_usage_add(&item->usage, usage);
        }
    }
    for (size_t i = 0; i < advice->items.count; i++) {
        phi_advice_item *item = &advice->items.items[i];
        __uint128_t calls = (__uint128_t)item->usage.allocated.blocks * item->redundant.blocks;
        item->saves =
            (phi_amount){item->redundant.bytes, (uint64_t)(calls / PHI_MAX(item->live.blocks, 1))};
    }
}

/* Only a flyweight can share stacks with another item. */
static void add_up(phi_advice *advice)
{
    phi_map advised = {0};
    for (size_t i = advice->items.count; i-- > 0;) {
        const phi_advice_item *item = &advice->items.items[i];
        uint64_t counted = 0;
        for (size_t j = 0; j < item->stacks.count; j++)
            if ((*phi_map_put(&advised, item->stacks.items[j]))++)
                counted += usage_of(advice, item->stacks.items[j])->allocated.blocks;
        advice->saves_calls += phi_excess(item->saves.blocks, counted);
    }
    phi_map_fini(&advised);
}

static int greatest_saving_first(const void *left, const void *right)
{
    const phi_advice_item *a = left, *b = right;
    int order = phi_descending(a->saves.blocks, b->saves.blocks)
                    ?: phi_descending(a->saves.bytes, b->saves.bytes);
    return order ?: phi_descending(b->stack, a->stack);
}

static void rank(phi_advice_items *items) { PHI_SORT(items, greatest_saving_first); }

/* A buffer that grew elsewhere first is still one more buffer to the item that takes it over. */
static void count_taken_over_buffers(phi_advice *advice)
{
    PHI_AUTO phi_advice_item **item_of =
        phi_zalloc(advice->scope->trace->stacks.count, sizeof(phi_advice_item *));
    for (phi_advice_item *item = advice->items.items;
         item < advice->items.items + advice->items.count; item++)
        for (size_t i = 0; item->kind == PHI_ADVICE_RESERVE && i < item->stacks.count; i++)
            item_of[item->stacks.items[i]] = item;
    size_t cursor = 0;
    for (phi_map_entry change; phi_map_next(&advice->usage.handovers, &cursor, &change);) {
        phi_advice_item *to = item_of[(uint32_t)change.key];
        if (to && to != item_of[change.key >> 32])
            to->usage.growth.buffers += change.value;
    }
}

void phi_advice_choose(phi_advice *advice, phi_query *second)
{
    if (advice->scope->heap.kind == &phi_gpu_kind)
        return;
    if (advice->items.count)
        complete_flyweights(advice);
    judge_call_sites(advice);
    count_taken_over_buffers(advice);
    phi_advice_measure(second, &advice->items);
}

void phi_advice_conclude(phi_advice *advice)
{
    if (advice->scope->heap.kind == &phi_gpu_kind)
        return phi_advice_on_gpu(advice);
    revise(advice);
    add_up(advice);
    for (size_t i = 0; i < advice->withheld.count; i++)
        advice->withheld.items[i].saves = advice->withheld.items[i].usage.allocated;
    rank(&advice->items);
    rank(&advice->withheld);
}

static void free_items(phi_advice_items *items)
{
    for (size_t i = 0; i < items->count; i++)
        free(items->items[i].stacks.items);
    free(items->items);
}

static void release(void *self)
{
    phi_advice *advice = self;
    free_items(&advice->items);
    free_items(&advice->withheld);
    phi_map_fini(&advice->flyweight_of_site);
    phi_map_fini(&advice->had_copies);
}

void phi_advice_init(phi_advice *advice, phi_query *query)
{
    *advice = (phi_advice){.scope = query->scope};
    phi_site_usages_init(&advice->usage, query);
    phi_scans_init(&advice->scans, query);
    advice->scans.hook = on_scan;
    advice->scans.hook_context = advice;
    phi_query_add(query, (phi_consumer){advice, .release = release});
}

phi_advice_result *phi_query_advice(const phi_scope *scope)
{
    phi_advice_result *all = phi_query_new(scope, sizeof *all);
    phi_advice_init(&all->advice, &all->query);
    phi_query_run(&all->query);
    phi_query *second = phi_query_adopt(&all->query, phi_query_new(scope, sizeof *second));
    phi_advice_choose(&all->advice, second);
    if (second->consumers.count)
        phi_query_run(second);
    phi_advice_conclude(&all->advice);
    return all;
}
