/* Random runs against models that keep everything and copy eagerly. */
#include "../unit.h"

#include "panoheap/marks.h"
#include "query/heap_stats.h"

#include <stdlib.h>
#include <string.h>

enum { CATEGORIES = 3, STACKS = 6, SLOTS = 40, FRAMES = 30, ROUNDS = 300 };

typedef struct {
    uint64_t by_stack[STACKS];
} holdings;

typedef struct {
    holdings live, at_peak, calls, in_busiest, settled, final;
    uint64_t peak_bytes, busiest;
    uint32_t peak_frame, busiest_frame;
} model_category;

static uint64_t sum(const holdings *held)
{
    uint64_t total = 0;
    for (size_t i = 0; i < STACKS; i++)
        total += held->by_stack[i];
    return total;
}

static void model_peak(model_category *model, uint32_t frame, bool resets)
{
    if (resets || sum(&model->live) > model->peak_bytes) {
        model->peak_bytes = sum(&model->live);
        model->peak_frame = frame;
        model->at_peak = model->live;
    }
}

static void model_end_frame(model_category *model, uint32_t frame, phi_steady steady)
{
    if (frame >= steady.first && frame <= steady.last && sum(&model->calls) > model->busiest) {
        model->busiest = sum(&model->calls);
        model->busiest_frame = frame;
        model->in_busiest = model->calls;
    }
    model->calls = (holdings){0};
    if (frame + 1 == steady.first)
        model->settled = model->live;
    if (frame == steady.last)
        model->final = model->live;
}

static void assert_sites(const phi_sites *sites, enum phi_order order, const holdings *expected)
{
    holdings found = {0};
    for (size_t i = 0; i < sites->count; i++)
        found.by_stack[sites->items[i].stack] = phi_amount_by(sites->items[i].amount, order);
    assert_memory_equal(&found, expected, sizeof found);
}

static void assert_category(const phi_stats *stats, uint32_t number, const model_category *model)
{
    const phi_category *category = phi_stats_category(stats, number);
    assert_int_equal(category->peak.bytes, model->peak_bytes);
    assert_int_equal(category->peak_frame, model->peak_frame);
    assert_int_equal(category->busiest_frame, model->busiest_frame);
    assert_int_equal(category->settled_bytes, sum(&model->settled));
    assert_int_equal(category->final_bytes, sum(&model->final));
    assert_sites(&category->busiest_sites, PHI_BY_BLOCKS, &model->in_busiest);
    phi_sites at_peak = phi_stats_sites(stats, number, PHI_AT_PEAK, PHI_BY_BYTES);
    assert_sites(&at_peak, PHI_BY_BYTES, &model->at_peak);
    free(at_peak.items);
}

/* Frees the slot's block, or fills the slot. Sizes are few, so that equal peaks are common. */
static void toggle(phi_stats *stats, model_category *models, phi_block *slot, uint64_t *seed)
{
    bool allocates = !slot->id;
    if (allocates)
        *slot = (phi_block){.size = next_random(seed) % 4,
                            .stack = next_random(seed) % STACKS,
                            .tag = next_random(seed) % CATEGORIES};
    slot->id = allocates;
    phi_stats_take(
        stats, slot->tag,
        &(phi_event){.kind = allocates ? PHI_EVENT_ALLOC : PHI_EVENT_FREE, .block = *slot});
    model_category *both[] = {&models[slot->tag], &models[CATEGORIES]};
    for (size_t i = 0; i < PHI_COUNT(both); i++) {
        both[i]->live.by_stack[slot->stack] += allocates ? slot->size : -slot->size;
        both[i]->calls.by_stack[slot->stack] += allocates;
        model_peak(both[i], stats->frame, false);
    }
}

static void lazy_snapshots_equal_eager_copies(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < ROUNDS; round++) {
        phi_config config = {.warmup = next_random(&seed) % 10};
        phi_scope scope = {.config = &config,
                           .frames = FRAMES,
                           .from = {1 + next_random(&seed) % 10, 0},
                           .to = {FRAMES + 1, 0}};
        phi_stats stats;
        phi_stats_init(&stats, &scope);
        for (int i = 0; i < CATEGORIES; i++)
            phi_stats_open(&stats, (char[]){(char)('a' + i), '\0'});
        model_category models[CATEGORIES + 1] = {0};
        phi_block slots[SLOTS] = {0};

        for (uint32_t frame = 1; frame <= FRAMES + 1; frame++) {
            for (size_t i = 0; frame == scope.from.frame && i <= CATEGORIES; i++)
                model_peak(&models[i], frame, true);
            if (frame == scope.from.frame)
                phi_stats_begin(&stats);
            for (uint64_t calls = next_random(&seed) % 12; calls; calls--)
                toggle(&stats, models, &slots[next_random(&seed) % SLOTS], &seed);
            for (size_t i = 0; i <= CATEGORIES; i++)
                model_end_frame(&models[i], frame, stats.steady);
            (frame <= FRAMES ? phi_stats_end_frame : phi_stats_finish)(&stats);
        }
        for (uint32_t i = 0; i <= CATEGORIES; i++)
            assert_category(&stats, i < CATEGORIES ? i : PHI_TOTAL, &models[i]);
        phi_stats_fini(&stats);
    }
}

static uint32_t classify(void *context, const phi_block *block)
{
    uint32_t category = (block->tag ?: block->thread + block->stack) % CATEGORIES;
    return phi_stats_open(context, (char[]){(char)('a' + category), '\0'});
}

static phi_event random_call(phi_block *slots, uint32_t frame, uint64_t *seed)
{
    phi_block *slot = &slots[next_random(seed) % SLOTS];
    bool allocates = !slot->id;
    if (allocates)
        *slot = (phi_block){.size = next_random(seed) % 4,
                            .stack = next_random(seed) % (STACKS * frame),
                            .thread = next_random(seed) % 2,
                            .tag = next_random(seed) % CATEGORIES};
    slot->id = allocates;
    return (phi_event){.kind = allocates ? PHI_EVENT_ALLOC : PHI_EVENT_FREE,
                       .frame = frame,
                       .time_ns = next_random(seed),
                       .duration_ns = next_random(seed) % 1000,
                       .block = *slot};
}

static void assert_same_category(const phi_stats both[2], uint32_t number)
{
    const phi_category *a = phi_stats_category(&both[0], number),
                       *b = phi_stats_category(&both[1], number);
    assert_memory_equal(&a->flow, &b->flow, sizeof a->flow);
    assert_memory_equal(&a->live, &b->live, sizeof a->live);
    assert_memory_equal(&a->peak, &b->peak, sizeof a->peak);
    assert_int_equal(a->peak_time_ns, b->peak_time_ns);
    assert_int_equal(a->allocator_ns, b->allocator_ns);
    assert_int_equal(a->slowest.time_ns, b->slowest.time_ns);
    assert_int_equal(both[0].sites.count, both[1].sites.count);
    for (size_t i = 0; i < both[0].sites.count; i++) {
        if (number != PHI_TOTAL && both[0].sites.items[i].category != number)
            continue;
        for (unsigned measure = 0; measure <= PHI_EVERY_FRAME; measure++) {
            phi_amount one = phi_stats_measure(&both[0], number, &both[0].sites.items[i], measure);
            phi_amount run = phi_stats_measure(&both[1], number, &both[1].sites.items[i], measure);
            assert_memory_equal(&one, &run, sizeof one);
        }
    }
}

static void a_run_of_calls_counts_as_its_calls_do_one_by_one(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < ROUNDS; round++) {
        phi_config config = {.warmup = next_random(&seed) % 10};
        phi_scope scope = {.config = &config,
                           .frames = FRAMES,
                           .from = {1 + next_random(&seed) % 10, 0},
                           .to = {FRAMES + 1, 0}};
        phi_stats both[2];
        phi_stats_init(&both[0], &scope);
        phi_stats_init(&both[1], &scope);
        phi_block slots[SLOTS] = {0};
        for (uint32_t frame = 1; frame <= FRAMES + 1; frame++) {
            for (size_t i = 0; frame == scope.from.frame && i < 2; i++)
                phi_stats_begin(&both[i]);
            _Alignas(phi_event) char run[PHI_RUN_CALLS * PHI_CALL_BYTES];
            phi_calls calls = {(const phi_event *)run, next_random(&seed) % 30};
            for (size_t i = 0; i < calls.count; i++) {
                phi_event call = random_call(slots, frame, &seed);
                phi_stats_take(&both[0], classify(&both[0], &call.block), &call);
                memcpy(run + i * PHI_CALL_BYTES, &call, PHI_CALL_BYTES);
            }
            phi_stats_take_calls(&both[1], calls, classify, &both[1]);
            for (size_t i = 0; i < 2; i++)
                (frame <= FRAMES ? phi_stats_end_frame : phi_stats_finish)(&both[i]);
        }
        for (uint32_t i = 0; i <= CATEGORIES; i++)
            assert_same_category(both, i < CATEGORIES ? i : PHI_TOTAL);
        phi_stats_fini(&both[0]);
        phi_stats_fini(&both[1]);
    }
}

/* A window has four frames, and a gain in one raises the floor of the next, in which it is idle. */
static void a_site_that_grows_only_now_and_then_keeps_growing(void **state)
{
    (void)state;
    phi_scope scope = {.config = &(phi_config){0}, .frames = 32, .from = {1, 0}, .to = {33, 0}};
    phi_stats stats;
    phi_stats_init(&stats, &scope);
    phi_stats_open(&stats, "a");
    phi_stats_begin(&stats);
    for (uint32_t frame = 1; frame <= scope.frames; frame++) {
        for (uint32_t stack = 0; stack < 2; stack++)
            if (frame == 2 || frame == 14 || (frame == 26 && stack == 1))
                phi_stats_take(&stats, 0, &(phi_event){.block = {.size = 10, .stack = stack}});
        phi_stats_end_frame(&stats);
    }
    phi_stats_finish(&stats);
    phi_sites growing = phi_stats_sites(&stats, 0, PHI_GROWING, PHI_BY_BYTES);
    assert_sites(&growing, PHI_BY_BYTES, &(holdings){{0, 30}});
    free(growing.items);
    phi_stats_fini(&stats);
}

static const phi_config no_config;
static const phi_scope one_frame = {.config = &no_config, .from = {1, 0}, .to = {1, 0}};

/* Feeds a kind's tracker to its stats, as a pass would. */
static phi_tracker *follow(phi_heap_stats *heaps, phi_query *query, const phi_heap_kind *kind)
{
    phi_heap_stats_init(heaps, query, kind);
    phi_tracker *tracker = phi_tracker_open(kind, query->consumers.items[0].feed_heap, heaps);
    query->consumers.items[0].begin(heaps);
    return tracker;
}

static void model_arena(uint64_t *sizes, uint64_t what, uint64_t address, uint64_t value)
{
    for (uint64_t at = 1; at <= SLOTS; at++)
        if (what == PH_MARK_ARENA_RESET || (what == PH_MARK_ARENA_FREE && at == address) ||
            (what == PH_MARK_ARENA_REWIND && at >= address && (!value || at < address + value)))
            sizes[at] = 0;
    if (what == PH_MARK_ARENA_ALLOC)
        sizes[address] = value;
    if (what == PH_MARK_ARENA_MOVE && sizes[address] && value != address) {
        sizes[value] = sizes[address];
        sizes[address] = 0;
    }
}

static void an_arena_follows_any_order_of_marks(void **state)
{
    (void)state;
    phi_heap_stats arenas;
    phi_query *query = phi_query_new(&one_frame, sizeof *query);
    phi_tracker *tracker = follow(&arenas, query, &phi_arena_kind);
    uint64_t sizes[SLOTS + 1] = {0}, seed = 2;
    for (int step = 0; step < 50000; step++) {
        uint64_t what = next_random(&seed) % 3 ? PH_MARK_ARENA_ALLOC
                                               : PH_MARK_ARENA_FREE + next_random(&seed) % 4;
        uint64_t address = 1 + next_random(&seed) % SLOTS, value = 1 + next_random(&seed) % SLOTS;
        value = what == PH_MARK_ARENA_REWIND ? value % 2 * value : value;
        phi_tracker_feed(tracker, &(phi_event){.kind = PHI_EVENT_ARENA,
                                               .text = "",
                                               .as.arena = {what, 7, address, value}});
        model_arena(sizes, what, address, value);
        uint64_t live = 0;
        for (size_t at = 1; at <= SLOTS; at++)
            live += sizes[at];
        assert_int_equal(arenas.stats.total.live.bytes, live);
    }
    phi_tracker_close(tracker);
    phi_query_free(query);
}

static void mappings_overlap_and_split_like_pages(void **state)
{
    (void)state;
    phi_heap_stats mappings;
    phi_query *query = phi_query_new(&one_frame, sizeof *query);
    phi_tracker *tracker = follow(&mappings, query, &phi_mapped_kind);
    bool is_mapped[2 * SLOTS] = {0};
    uint64_t seed = 3, peak = 0;
    for (int step = 0; step < 50000; step++) {
        uint64_t start = next_random(&seed) % SLOTS, size = next_random(&seed) % 9, live = 0;
        phi_event event = {
            .kind = next_random(&seed) % 2 ? PHI_EVENT_MAP : PHI_EVENT_UNMAP,
            .as.map = {start, size, next_random(&seed) % 4, next_random(&seed) % 5 == 0, 0}};
        phi_tracker_feed(tracker, &event);
        memset(is_mapped + start,
               event.kind == PHI_EVENT_MAP && event.as.map.protection && !event.as.map.by_allocator,
               size);
        for (size_t page = 0; page < PHI_COUNT(is_mapped); page++)
            live += is_mapped[page];
        peak = PHI_MAX(peak, live);
        assert_int_equal(phi_stats_category(&mappings.stats, PHI_MAPPED)->live.bytes, live);
        assert_int_equal(phi_stats_category(&mappings.stats, PHI_MAPPED)->peak.bytes, peak);
    }
    phi_tracker_close(tracker);
    phi_query_free(query);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lazy_snapshots_equal_eager_copies),
        cmocka_unit_test(a_run_of_calls_counts_as_its_calls_do_one_by_one),
        cmocka_unit_test(a_site_that_grows_only_now_and_then_keeps_growing),
        cmocka_unit_test(an_arena_follows_any_order_of_marks),
        cmocka_unit_test(mappings_overlap_and_split_like_pages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
