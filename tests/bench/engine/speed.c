/* The time of an allocation with its release, and the slowest calls.
 *
 * Every allocator gets the same requests, writes each block's first word, and has a warm-up pass.
 * A round's time for a block is that of its fastest pass. Figures are medians over the rounds.
 * Interrupts hit any code at random, so the tail is also given "repeated": the whole run is made
 * several times, and each call counts with the shortest time that it ever took. */

#include "arch/arch.h"
#include "bench.h"

enum {
    ROUNDS = 11,
    PASSES = 3,
    FRAMES = 32,
    FRAME_BLOCKS = 4096,
    REQUESTS = 1 << 16,
    SCOPE_BLOCKS = 4,
    WAVE_BLOCKS = 64, /* in churn, this many random blocks die and are then replaced */
    ITEM_BYTES = 64,
    MAX_CALLS = 2 * FRAMES * FRAME_BLOCKS + FRAMES,
};

enum work { FRAME_WORK, SCOPE_WORK, ITEM_WORK, SMALL_WORK, MIXED_WORK };
enum subject {
    RIVAL,
    NOTHING,
    STACK,
    FRAME,
    DOUBLE_FRAME,
    LANE,
    POOL,
    ZEROING_POOL,
    BINS,
    HEAP,
    RELOC
};

typedef union {
    char *block;
    ph_pool_handle item;
    ph_reloc_handle asset;
} held;

static struct {
    ph_stack stack;
    ph_frame frame;
    ph_double_frame double_frame;
    ph_frame_blocks frame_blocks;
    ph_pool pool;
    ph_bins bins;
    ph_heap heap;
    ph_reloc reloc;
    rival rival;
} the;

static float sink;
static held live[FRAME_BLOCKS];
static uint32_t sizes[REQUESTS];
static uint16_t victims[REQUESTS];
static uint32_t ticks[MAX_CALLS], *next_tick;

static struct results {
    double ns[ROUNDS], tail_ticks[ROUNDS], worst_ticks[ROUNDS];
    size_t calls;
    uint32_t least_ticks[MAX_CALLS];
} * all_results;

PHI_INLINE uint64_t stamp(void)
{
#ifdef __x86_64__
    __builtin_ia32_lfence();
    uint64_t now = phi_cycles();
    __builtin_ia32_lfence();
    return now;
#else
    return phi_cycles();
#endif
}

#define CALL(timed, statement)                                                                     \
    do {                                                                                           \
        uint64_t began = (timed) ? stamp() : 0;                                                    \
        statement;                                                                                 \
        if (timed)                                                                                 \
            *next_tick++ = (uint32_t)(stamp() - began);                                            \
    } while (0)

PHI_INLINE char *allocate(enum subject subject, ph_frame_lane *lane, held *slot, size_t size)
{
    switch (subject) {
    case RIVAL:
        return slot->block = the.rival.alloc(size);
    case NOTHING:
        return slot->block = (char *)&sink;
    case STACK:
        return slot->block = ph_stack_alloc(&the.stack, size, 0);
    case FRAME:
        return slot->block = ph_frame_alloc(&the.frame, size, 0);
    case DOUBLE_FRAME:
        return slot->block = ph_double_frame_alloc(&the.double_frame, size, 0);
    case LANE:
        return slot->block = ph_frame_lane_alloc(lane, size, 0);
    case POOL:
    case ZEROING_POOL:
        return ph_pool_alloc(&the.pool, &slot->item);
    case BINS:
        return slot->block = ph_bins_alloc(&the.bins, size, 0);
    case HEAP:
        return slot->block = ph_heap_alloc(&the.heap, size, 0);
    default:
        slot->asset = ph_reloc_alloc(&the.reloc, size, 0);
        return ph_reloc_get(&the.reloc, slot->asset);
    }
}

PHI_INLINE void release(enum subject subject, const held *slot)
{
    if (subject == RIVAL)
        the.rival.free(slot->block);
    else if (subject == POOL || subject == ZEROING_POOL)
        ph_pool_free(&the.pool, slot->item);
    else if (subject == BINS)
        ph_bins_free(&the.bins, slot->block);
    else if (subject == HEAP)
        ph_heap_free(&the.heap, slot->block);
    else if (subject == RELOC)
        ph_reloc_free(&the.reloc, slot->asset);
}

PHI_INLINE void release_all(enum subject subject, ph_stack_marker marker)
{
    if (subject == STACK)
        ph_stack_rewind(&the.stack, marker);
    else if (subject == FRAME)
        ph_frame_reset(&the.frame);
    else if (subject == DOUBLE_FRAME)
        ph_double_frame_swap(&the.double_frame);
    else if (subject == LANE)
        ph_frame_blocks_reset(&the.frame_blocks);
}

PHI_INLINE void fill(enum subject subject, ph_frame_lane *lane, bool timed, held *slot,
                     size_t request)
{
    void *block;
    CALL(timed, block = allocate(subject, lane, slot, sizes[request % REQUESTS]));
    *(volatile float *)block = 1;
}

PHI_INLINE void play(enum work work, enum subject subject, bool timed)
{
    ph_frame_lane *lane = ph_frame_blocks_lane(&the.frame_blocks, 0);
    size_t group = work == SCOPE_WORK ? SCOPE_BLOCKS : FRAME_BLOCKS;
    for (size_t first = 0; first < (size_t)FRAMES * FRAME_BLOCKS; first += group) {
        if (work > SCOPE_WORK) {
            for (size_t wave = first; wave < first + group; wave += WAVE_BLOCKS) {
                for (size_t request = wave; request < wave + WAVE_BLOCKS; request++)
                    CALL(timed, release(subject, &live[victims[request % REQUESTS]]));
                for (size_t request = wave; request < wave + WAVE_BLOCKS; request++)
                    fill(subject, lane, timed, &live[victims[request % REQUESTS]], request);
            }
            continue;
        }
        ph_stack_marker marker = ph_stack_mark(&the.stack);
        for (size_t i = 0; i < group; i++)
            fill(subject, lane, timed, &live[i], first + i);
        for (size_t i = 0; subject <= NOTHING && i < group; i++)
            CALL(timed, release(subject, &live[i]));
        if (subject > NOTHING)
            CALL(timed, release_all(subject, marker));
    }
}

static void start(enum work work, enum subject subject)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < REQUESTS; i++) {
        unsigned doublings = work == MIXED_WORK ? 12 : work == SMALL_WORK ? 6 : 4;
        sizes[i] = work == ITEM_WORK ? ITEM_BYTES : (uint32_t)random_size(&seed, 16, doublings);
        size_t stripe = FRAME_BLOCKS / WAVE_BLOCKS; /* so that none dies twice in a wave */
        victims[i] = (uint16_t)(i % WAVE_BLOCKS * stripe + next_random(&seed) % stripe);
    }
    ph_region region =
        map_region(work == MIXED_WORK && subject != RIVAL ? 64 * MIB : 4 * MIB, PH_REGION_PREFAULT);
    ph_allocator_desc desc = {.region = region};
    ph_stack_init(&the.stack, &desc);
    ph_frame_init(&the.frame, &desc);
    ph_double_frame_init(&the.double_frame, &desc);
    if (subject == LANE)
        ph_frame_blocks_init(&the.frame_blocks,
                             &(ph_frame_blocks_desc){.region = region, .lanes = 8});
    else if (subject == POOL || subject == ZEROING_POOL)
        ph_pool_init(&the.pool, &(ph_pool_desc){.region = region,
                                                .item_bytes = ITEM_BYTES,
                                                .skip_zeroing = subject == POOL});
    else if (subject == BINS)
        ph_bins_init(&the.bins, &(ph_bins_desc){.region = region});
    else if (subject == HEAP)
        ph_heap_init(&the.heap, &desc);
    else if (subject == RELOC)
        ph_reloc_init(&the.reloc, &(ph_reloc_desc){.region = region});
    for (size_t i = 0; work > SCOPE_WORK && i < FRAME_BLOCKS; i++)
        allocate(subject, ph_frame_blocks_lane(&the.frame_blocks, 0), &live[i], sizes[i]);
}

typedef struct {
    const char *title; /* if it begins a table */
    const char *name;
    enum work work;
    enum subject subject;
    int rival;
    void (*plain)(void), (*timed)(void);
} row;

#define RIVAL_ROWS(X, work, title)                                                                 \
    X(title, "mimalloc", work, RIVAL, MIMALLOC) X(NULL, "glibc", work, RIVAL, GLIBC)

/* clang-format off */
#define ROWS(X) \
    RIVAL_ROWS(X, FRAME_WORK, "frames of 4,096 blocks, 16-255 B") \
    X(NULL, "stack", FRAME_WORK, STACK, 0) \
    X(NULL, "frame", FRAME_WORK, FRAME, 0) \
    X(NULL, "double frame", FRAME_WORK, DOUBLE_FRAME, 0) \
    X(NULL, "frame blocks", FRAME_WORK, LANE, 0) \
    X(NULL, "(the loop and timer alone)", FRAME_WORK, NOTHING, 0) \
    RIVAL_ROWS(X, SCOPE_WORK, "scopes of 4 blocks, 16-255 B") \
    X(NULL, "stack", SCOPE_WORK, STACK, 0) \
    RIVAL_ROWS(X, ITEM_WORK, "4,096 live of 64 B, random churn") \
    X(NULL, "pool, skip_zeroing", ITEM_WORK, POOL, 0) \
    X(NULL, "pool, zeroing", ITEM_WORK, ZEROING_POOL, 0) \
    RIVAL_ROWS(X, SMALL_WORK, "4,096 live of 16 B-1 KiB") \
    X(NULL, "bins", SMALL_WORK, BINS, 0) \
    X(NULL, "heap", SMALL_WORK, HEAP, 0) \
    RIVAL_ROWS(X, MIXED_WORK, "4,096 live of 16 B-64 KiB") \
    X(NULL, "heap", MIXED_WORK, HEAP, 0) \
    X(NULL, "relocating heap", MIXED_WORK, RELOC, 0)

/* Each row gets loops of its own, in which the choice of allocator is a constant. */
#define DEFINE(title, name, work, subject, rival) \
    static void plain_##work##subject##rival(void) { play(work, subject, false); } \
    static void timed_##work##subject##rival(void) { play(work, subject, true); }
#define LIST(title, name, work, subject, rival) \
    {title, name, work, subject, rival, plain_##work##subject##rival, timed_##work##subject##rival},
ROWS(DEFINE)
static const row rows[] = {ROWS(LIST)};
/* clang-format on */

static int round_now;

/* The 99.99th percentile. It keeps the slowest calls, in falling order. */
static uint32_t tail_of(const uint32_t *calls, size_t count)
{
    uint32_t slowest[MAX_CALLS / 10000 + 1] = {0};
    size_t last = count / 10000;
    for (const uint32_t *call = calls; call < calls + count; call++) {
        if (*call <= slowest[last])
            continue;
        size_t at = last;
        for (; at > 0 && slowest[at - 1] < *call; at--)
            slowest[at] = slowest[at - 1];
        slowest[at] = *call;
    }
    return slowest[last];
}

static void measure(void *argument)
{
    const row *r = argument;
    struct results *results = &all_results[r - rows];
    the.rival = rivals[r->rival];
    start(r->work, r->subject);
    r->plain();
    for (int pass = 0; pass < PASSES; pass++) {
        double began = now_ns();
        r->plain();
        double ns = (now_ns() - began) / (FRAMES * FRAME_BLOCKS);
        if (pass == 0 || ns < results->ns[round_now])
            results->ns[round_now] = ns;
    }

    next_tick = memset(ticks, 0, sizeof ticks);
    r->timed();
    results->calls = (size_t)(next_tick - ticks);
    uint32_t worst = 0;
    for (size_t i = 0; i < results->calls; i++) {
        worst = PHI_MAX(worst, ticks[i]);
        results->least_ticks[i] = round_now ? PHI_MIN(results->least_ticks[i], ticks[i]) : ticks[i];
    }
    results->worst_ticks[round_now] = worst;
    results->tail_ticks[round_now] = tail_of(ticks, results->calls);
}

static double measure_tick_ns(void)
{
    double began = now_ns();
    uint64_t first = stamp();
    while (now_ns() - began < 2e7)
        continue;
    return (now_ns() - began) / (double)(stamp() - first);
}

void bench_speed(void)
{
    /* In turns, so that a slow spell of the machine does not fall on one allocator. */
    all_results = map_shared(PHI_COUNT(rows) * sizeof *all_results);
    for (round_now = 0; round_now < ROUNDS; round_now++)
        for (const row *r = rows; r < rows + PHI_COUNT(rows); r++)
            run_in_child(measure, (void *)r);

    double tick_ns = measure_tick_ns(), mimalloc_ns[ROUNDS] = {0};
    for (const row *r = rows; r < rows + PHI_COUNT(rows); r++) {
        struct results *results = &all_results[r - rows];
        if (r->title) {
            printf("\n%-34s %8s %23s %10s %10s %15s\n", r->title, "ns/block", "vs mimalloc (range)",
                   "p99.99 ns", "worst ns", "repeated worst");
            memcpy(mimalloc_ns, results->ns, sizeof mimalloc_ns);
        }
        double speeds[ROUNDS];
        for (int round = 0; round < ROUNDS; round++)
            speeds[round] = mimalloc_ns[round] / results->ns[round];
        double speed = median(speeds, ROUNDS);
        uint32_t repeated = 0;
        for (size_t i = 0; i < results->calls; i++)
            repeated = PHI_MAX(repeated, results->least_ticks[i]);
        printf("  %-32s %8.2f %8.2fx (%5.2f-%5.2f) %10.0f %10.0f %15.0f\n", r->name,
               median(results->ns, ROUNDS), speed, speeds[0], speeds[ROUNDS - 1],
               median(results->tail_ticks, ROUNDS) * tick_ns,
               median(results->worst_ticks, ROUNDS) * tick_ns, repeated * tick_ns);
    }
}
