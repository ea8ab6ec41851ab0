#include "analysis/selection.h"

#include "query/describe.h"
#include "query/stats.h"
#include "util/text.h"

enum { AHEAD = 12 }; /* calls whose tallies are fetched together */

static const char *const names[] = {"allocated", "freed", "alive", "kept", "grown", "shrunk"};

const char *phi_selected_name(enum phi_selected blocks) { return names[blocks]; }

bool phi_selected_parse(const char *name, enum phi_selected *blocks)
{
    for (*blocks = 0; *blocks < PHI_BLOCKS_CHOICES; ++*blocks)
        if (strcmp(name, names[*blocks]) == 0)
            return true;
    return false;
}

/* Of the blocks of one stack, thread and tag, which is all that their system depends on. */
typedef struct {
    phi_amount amount; /* it wraps around below 0 */
    uint32_t stack, thread;
    uint16_t tag;
    bool is_used;
    uint32_t variance; /* its position, counting from 1; 0 unless the heap is sampled */
} tally;

typedef struct {
    phi_selection *result;
    const phi_selection_desc *desc;
    const bool *threads; /* those that the filter lets through; NULL for all */
    tally *by_stack;     /* the first of each */
    PHI_VECTOR(tally) others;
    phi_map owners, positions; /* number each thread and tag; and each of those with a stack */
    phi_map parts;             /* by id: how many parts a block of the right size now has */
    bool has_parts, has_begun;
    uint64_t first_id, last_id; /* allocated in the range */
    bool is_sampled;
    PHI_VECTOR(double) variances;
} selector;

static bool has_size(const phi_selection_desc *desc, uint64_t size)
{
    return size >= desc->min_bytes && (!desc->below_bytes || size < desc->below_bytes);
}

static bool is_part(const phi_event *event)
{
    return event->kind == PHI_EVENT_INHERIT && event->replaced;
}

/* A block that is freed in parts goes by the size that it was allocated with. */
static bool follow_parts(selector *self, const phi_event *event)
{
    bool is_new = event->kind != PHI_EVENT_FREE && !is_part(event);
    if (is_new ? !has_size(self->desc, phi_block_own_size(&event->block))
               : !phi_map_find(&self->parts, event->block.id))
        return false;
    if (phi_is_transfer(event))
        return true;
    uint64_t *parts = phi_map_put(&self->parts, event->block.id);
    *parts += event->kind == PHI_EVENT_FREE ? UINT64_MAX : 1;
    if (!*parts)
        phi_map_remove(&self->parts, event->block.id);
    return true;
}

PHI_NOINLINE static tally *find_tally(selector *self, const phi_block *block)
{
    tally empty = {.stack = block->stack, block->thread, block->tag, .is_used = true};
    tally *first = &self->by_stack[block->stack];
    if (!first->is_used) {
        *first = empty;
        return first;
    }
    uint64_t owner = phi_map_number(&self->owners, (uint64_t)block->tag << 32 | block->thread);
    size_t at = phi_map_number(&self->positions, owner << 32 | block->stack) - 1;
    if (at == self->others.count)
        *PHI_PUSH(&self->others) = empty;
    return &self->others.items[at];
}

/* `added` and `removed` are what comes to life and what is freed. Returns NULL if it is filtered
 * out. */
PHI_INLINE tally *count(selector *self, const phi_block *block, phi_amount added,
                        phi_amount removed)
{
    if (self->threads && !self->threads[block->thread])
        return NULL;
    tally *site = &self->by_stack[block->stack];
    if (PHI_UNLIKELY(!site->is_used || site->thread != block->thread || site->tag != block->tag))
        site = find_tally(self, block);
    enum phi_selected blocks = self->desc->blocks;
    phi_amount_add(&site->amount,
                   blocks == PHI_BLOCKS_ALLOCATED ? added
                   : blocks == PHI_BLOCKS_FREED
                       ? removed
                       : (phi_amount){added.bytes - removed.bytes, added.blocks - removed.blocks});
    return site;
}

/* Whether the question is about this event, or the sums that it stands for. */
PHI_INLINE bool is_asked_for(const selector *self, const phi_event *event)
{
    switch (self->desc->blocks) {
    case PHI_BLOCKS_ALIVE:
        return true;
    case PHI_BLOCKS_KEPT:
        return event->block.id >= self->first_id && event->block.id <= self->last_id;
    case PHI_BLOCKS_ALLOCATED:
    case PHI_BLOCKS_FREED:
        return self->has_begun && event->kind != PHI_EVENT_INHERIT;
    default:
        return self->has_begun && (event->kind != PHI_EVENT_INHERIT || is_part(event));
    }
}

PHI_INLINE void take_block(selector *self, const phi_event *event)
{
    const phi_block *block = &event->block;
    bool fits = self->has_parts ? follow_parts(self, event) : has_size(self->desc, block->size);
    if (!fits || !is_asked_for(self, event))
        return;
    uint64_t frees = event->kind == PHI_EVENT_FREE;
    phi_amount removed = {block->size & -frees, frees};
    count(self, block, (phi_amount){block->size - removed.bytes, !frees && !phi_is_transfer(event)},
          removed);
}

static void take_sampled_block(selector *self, const phi_event *event)
{
    const phi_block *block = &event->block;
    bool frees = event->kind == PHI_EVENT_FREE;
    bool fits = self->has_parts ? follow_parts(self, event)
                                : has_size(self->desc, phi_block_own_size(block));
    phi_amount all = phi_block_amount(block), none = {0};
    tally *site = fits && is_asked_for(self, event)
                      ? count(self, block, frees ? none : all, frees ? all : none)
                      : NULL;
    if (!site)
        return;
    if (!site->variance) {
        *PHI_PUSH(&self->variances) = 0;
        site->variance = (uint32_t)self->variances.count;
    }
    enum phi_selected blocks = self->desc->blocks;
    bool is_flow = blocks == PHI_BLOCKS_ALLOCATED || blocks == PHI_BLOCKS_FREED;
    bool cancels = frees && !is_flow && (blocks < PHI_BLOCKS_GROWN || block->id >= self->first_id);
    if (!is_flow || frees == (blocks == PHI_BLOCKS_FREED))
        self->variances.items[site->variance - 1] += (cancels ? -1 : 1) * phi_block_variance(block);
}

static double variance_of(const selector *self, const tally *one)
{
    return one->variance ? self->variances.items[one->variance - 1] : 0;
}

PHI_INLINE void note_ids(selector *self, uint64_t first, uint64_t last)
{
    self->first_id = PHI_MIN(self->first_id, first);
    self->last_id = PHI_MAX(self->last_id, last);
}

static void feed_calls(void *context, phi_calls calls)
{
    selector *self = context;
    bool needs_ids = self->has_begun && self->desc->blocks == PHI_BLOCKS_KEPT;
    for (size_t i = 0; i < calls.count; i++) {
        const phi_event *event = phi_calls_at(calls, i);
        if (i + AHEAD < calls.count)
            __builtin_prefetch(&self->by_stack[phi_calls_at(calls, i + AHEAD)->block.stack]);
        if (needs_ids && event->kind == PHI_EVENT_ALLOC)
            note_ids(self, event->block.id, event->block.id);
        take_block(self, event);
    }
}

static void feed(void *context, const phi_event *event)
{
    selector *self = context;
    if (event->kind == PHI_EVENT_INHERIT)
        take_block(self, event);
    if (event->kind != PHI_EVENT_SUM)
        return;
    if (self->has_begun)
        note_ids(self, event->as.sum.first_id, event->as.sum.last_id);
    phi_flow flow = phi_sum_flow(event);
    if (has_size(self->desc, event->block.size) && is_asked_for(self, event))
        count(self, &event->block, flow.allocated, flow.freed);
}

static void feed_late(void *self, const phi_event *event)
{
    if (event->kind == PHI_EVENT_FREE || is_part(event))
        take_block(self, event);
}

static void feed_sampled(void *context, const phi_event *event)
{
    selector *self = context;
    if (self->has_begun && event->kind == PHI_EVENT_ALLOC)
        note_ids(self, event->block.id, event->block.id);
    if (event->kind <= PHI_EVENT_FREE || event->kind == PHI_EVENT_INHERIT)
        take_sampled_block(self, event);
}

static void feed_sampled_late(void *self, const phi_event *event)
{
    if (event->kind == PHI_EVENT_FREE || is_part(event))
        take_sampled_block(self, event);
}

static void begin(void *self) { ((selector *)self)->has_begun = true; }

static phi_consumer consumer_of(selector *self)
{
    const phi_selection_desc *desc = self->desc;
    bool is_kept = desc->blocks == PHI_BLOCKS_KEPT;
    if (self->is_sampled)
        return (phi_consumer){self, .feed = feed_sampled, .begin = begin,
                              .feed_late = is_kept ? feed_sampled_late : NULL,
                              .gets_late_frees = is_kept};
    bool takes_whole_classes =
        phi_starts_size_class(desc->min_bytes) && phi_starts_size_class(desc->below_bytes);
    uint8_t by_site = takes_whole_classes ? PHI_SUMS_BY_SITE : 0;
    return (phi_consumer){self,
                          .sums_before = desc->blocks == PHI_BLOCKS_ALIVE ? by_site : PHI_SUMS_NONE,
                          .sums_inside = by_site,
                          .feed = feed,
                          .feed_calls = feed_calls,
                          .begin = begin,
                          .feed_late = is_kept ? feed_late : NULL,
                          .gets_late_frees = is_kept};
}

static bool is_zero(phi_amount amount) { return !amount.bytes && !amount.blocks; }

static uint32_t system_of(phi_selection *result, const tally *one)
{
    return phi_systems_of(
        &result->systems,
        &(phi_block){.stack = one->stack, .thread = one->thread, .tag = one->tag});
}

/* A stack's sites start at `first`, and are kept in the order of their systems' names. */
static void add_tally(const selector *self, const tally *one, size_t first)
{
    phi_selection *result = self->result;
    if (is_zero(one->amount))
        return;
    phi_sites *sites = &result->sites;
    uint32_t system = system_of(result, one);
    const phi_system *systems = result->systems.list.items;
    size_t at = first;
    while (at < sites->count &&
           strcmp(systems[sites->items[at].category].name, systems[system].name) < 0)
        at++;
    if (at == sites->count || sites->items[at].category != system) {
        PHI_RESERVE(sites, sites->count + 1);
        memmove(&sites->items[at + 1], &sites->items[at], (sites->count++ - at) * sizeof(phi_site));
        sites->items[at] = (phi_site){.stack = one->stack, .category = system};
    }
    phi_amount_add(&sites->items[at].amount, one->amount);
    sites->items[at].variance += variance_of(self, one);
}

static int compare_tallies(const void *left, const void *right)
{
    return phi_descending(((const tally *)right)->stack, ((const tally *)left)->stack);
}

/* In the order of the stacks. One that has a single tally gets its system later, if at all. */
static void sum_by_system(selector *self)
{
    phi_selection *result = self->result;
    const phi_scope *scope = result->query.scope;
    PHI_SORT(&self->others, compare_tallies);
    size_t other = 0;
    for (uint32_t stack = 0; stack < scope->trace->stacks.count; stack++) {
        const tally *own = &self->by_stack[stack];
        size_t first = result->sites.count, end = other;
        while (end < self->others.count && self->others.items[end].stack == stack)
            end++;
        if (end > other || scope->typed.system)
            add_tally(self, own, first);
        else if (!is_zero(own->amount))
            *PHI_PUSH(&result->sites) = (phi_site){own->amount, stack, .category = PHI_TOTAL,
                                                   .variance = variance_of(self, own)};
        while (other < end)
            add_tally(self, &self->others.items[other++], first);
    }
}

static uint64_t part_in(uint64_t change, enum phi_selected blocks)
{
    if (blocks != PHI_BLOCKS_GROWN && blocks != PHI_BLOCKS_SHRUNK)
        return change;
    change = blocks == PHI_BLOCKS_SHRUNK ? -change : change;
    return (int64_t)change > 0 ? change : 0;
}

/* By location: 0 unknown, 1 no, 2 yes. */
static bool location_has_text(const phi_scope *scope, uint32_t location, const char *text,
                              uint8_t *known)
{
    size_t count = 0;
    const phi_call_site *calls =
        known[location] ? NULL : phi_callstacks_at(scope->callstacks, location, &count);
    for (size_t i = 0; i < count && known[location] != 2; i++)
        known[location] =
            1 + (strcasestr(calls[i].with_guess, text) || strcasestr(calls[i].file, text) ||
                 strcasestr(calls[i].module->name, text));
    return known[location] == 2;
}

static bool stack_has_text(const phi_scope *scope, uint32_t stack, const char *text, uint8_t *known)
{
    const phi_stack *stacks = scope->trace->stacks.items;
    for (; stack >= PHI_STACK_ROOTS; stack = stacks[stack].parent)
        if (location_has_text(scope, stacks[stack].location, text, known))
            return true;
    return false;
}

/* The system of that name, or else of that name in another letter case; or -1. */
static int find_system(const phi_systems *systems, const char *name)
{
    int found = -1;
    for (size_t i = 0; i < systems->list.count; i++) {
        const char *own = systems->list.items[i].name;
        if (strcmp(own, name) == 0 || (found < 0 && strcasecmp(own, name) == 0))
            found = (int)i;
    }
    return found;
}

/* A system may have no block in the range, so this asks the trace's tables. */
static int choose_system(phi_selection *result, const char *name)
{
    const phi_scope *scope = result->query.scope;
    const phi_trace *trace = scope->trace;
    phi_systems *systems = &result->systems;
    uint32_t number;
    if (phi_strings_find(&systems->names, name, &number))
        return (int)number;
    for (size_t tag = 1; tag < PHI_MIN(trace->tags.count, UINT16_MAX + 1u); tag++)
        phi_systems_of(systems, &(phi_block){.tag = (uint16_t)tag});
    for (uint32_t thread = 1; thread < trace->threads.count; thread++)
        phi_systems_of(systems, &(phi_block){.thread = thread});
    for (uint32_t stack = 0;
         stack < trace->stacks.count && !phi_strings_find(&systems->names, name, &number); stack++)
        phi_systems_of(systems, &(phi_block){.stack = stack});
    int found = find_system(systems, name);
    PHI_AUTO char *operands = phi_scope_operands(scope);
    if (found < 0)
        phi_fail(&result->query.refusal,
                 "there is no system '%s'; `panoheap systems %s --all` lists them, and --heap "
                 "takes an arena",
                 name, operands);
    return found;
}

static void list_sites(selector *self)
{
    phi_selection *result = self->result;
    const phi_scope *scope = result->query.scope;
    const char *text = self->desc->text;
    sum_by_system(self);
    int system = scope->typed.system ? choose_system(result, scope->typed.system) : -1;
    PHI_AUTO uint8_t *known = phi_zalloc(scope->trace->locations.count + 1, 1);
    size_t kept = 0;
    for (size_t i = 0; i < result->sites.count && !*result->query.refusal.text; i++) {
        phi_site site = result->sites.items[i];
        site.amount = (phi_amount){part_in(site.amount.bytes, self->desc->blocks),
                                   part_in(site.amount.blocks, self->desc->blocks)};
        bool may_be_chance = self->is_sampled && self->desc->blocks >= PHI_BLOCKS_GROWN &&
                             site.amount.bytes <= phi_chance_bytes(site.variance);
        if (!is_zero(site.amount) && !may_be_chance &&
            (system < 0 || site.category == (uint32_t)system) &&
            (!text || !*text || stack_has_text(scope, site.stack, text, known)))
            result->sites.items[kept++] = site;
    }
    result->sites.count = kept;
    phi_sites_sort(&result->sites, self->desc->order);
    for (size_t i = 0; i < PHI_MIN(kept, self->desc->listed ?: SIZE_MAX); i++) {
        phi_site *site = &result->sites.items[i];
        if (site->category == PHI_TOTAL)
            site->category = system_of(result, &self->by_stack[site->stack]);
    }
    result->total = phi_sites_total(&result->sites);
}

/* NULL if the trace has no such thread. */
static bool *choose_threads(const phi_trace *trace, const char *typed)
{
    bool *chosen = phi_zalloc(trace->threads.count, sizeof *chosen), has_any = false;
    for (size_t i = 1; i < trace->threads.count; i++) {
        const phi_thread *thread = &trace->threads.items[i];
        has_any |= chosen[i] = strcmp(typed, thread->name) == 0 ||
                               strcmp(typed, phi_show("%u", thread->tid).text) == 0;
    }
    if (has_any)
        return chosen;
    free(chosen);
    return NULL;
}

static void release(void *context)
{
    phi_selection *result = context;
    phi_systems_fini(&result->systems);
    free(result->sites.items);
}

phi_selection *phi_query_selection(const phi_scope *scope, const phi_selection_desc *desc)
{
    phi_selection *result = phi_query_new(scope, sizeof *result);
    result->desc = *desc;
    phi_systems_init(&result->systems, scope->trace, scope->replay.process, scope->config,
                     scope->callstacks);
    phi_query_add(&result->query, (phi_consumer){result, .release = release});

    PHI_AUTO bool *threads = desc->thread ? choose_threads(scope->trace, desc->thread) : NULL;
    if (desc->thread && !threads) {
        phi_fail(&result->query.refusal, "%s has no thread '%s'; give a thread's ID or whole name",
                 scope->trace->path, desc->thread);
        return result;
    }
    PHI_AUTO tally *by_stack = phi_zalloc(scope->trace->stacks.count, sizeof *by_stack);
    selector self = {result,
                     desc,
                     threads,
                     by_stack,
                     .first_id = UINT64_MAX,
                     .is_sampled = phi_scope_sample_bytes(scope),
                     .has_parts = !phi_heap_is_malloc(&scope->heap) &&
                                  (desc->min_bytes || desc->below_bytes)};
    phi_query_add(&result->query, consumer_of(&self));
    phi_query_run(&result->query);
    if (!*result->query.refusal.text)
        list_sites(&self);
    free(self.others.items);
    free(self.variances.items);
    phi_map_fini(&self.owners);
    phi_map_fini(&self.positions);
    phi_map_fini(&self.parts);
    return result;
}
