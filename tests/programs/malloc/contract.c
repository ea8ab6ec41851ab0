/* What glibc asks of a replacement. */
#include "scenario.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

extern void *libc_malloc(size_t size) __asm__("__libc_malloc");

static const size_t sizes[] = {0,    1,     16,    17,     100,    1024,   1025,
                               5000, 16384, 16385, 262144, 262145, 3 * MIB};
static volatile size_t huge = SIZE_MAX;

static void alignment(void)
{
    for (size_t align = 8; align <= 8 * MIB; align *= 2) {
        for (size_t i = 0; i < COUNT(sizes); i++) {
            void *blocks[24];
            for (size_t n = 0; n < COUNT(blocks); n++) {
                if (n % 3 == 0)
                    CHECK(posix_memalign(&blocks[n], align, sizes[i]) == 0);
                else
                    blocks[n] = (n % 3 == 1 ? memalign : aligned_alloc)(align, sizes[i]);
                CHECK(blocks[n] && (uintptr_t)blocks[n] % (align < 16 ? 16 : align) == 0);
                CHECK(malloc_usable_size(blocks[n]) >= sizes[i]);
            }
            for (size_t n = 0; n < COUNT(blocks); n++)
                free(blocks[n]);
        }
    }
    void *block = &block;
    CHECK(posix_memalign(&block, 0, 8) == EINVAL && posix_memalign(&block, 4, 8) == EINVAL);
    CHECK(posix_memalign(&block, 24, 8) == EINVAL && block == &block);
    size_t uneven = 48;
    CHECK((block = memalign(uneven, 8)) && (uintptr_t)block % 64 == 0);
    CHECK((block = valloc(0)) && (uintptr_t)block % 4096 == 0);
    CHECK((block = pvalloc(4097)) && (uintptr_t)block % 4096 == 0);
    CHECK(malloc_usable_size(block) >= 8192);
}

#define FAILS(call, error) CHECK((errno = 0, !(call)) && errno == (error))

static void overflow(void)
{
    for (size_t i = 0; i < COUNT(sizes); i++) {
        void *block = filled(sizes[i], 7), *unchanged = block;
        FAILS(malloc(huge - sizes[i]), ENOMEM);
        FAILS(malloc(huge / 2 - sizes[i]), ENOMEM);
        FAILS(calloc(huge / 2 + 1 + sizes[i], 2), ENOMEM);
        FAILS(realloc(block, huge - sizes[i]), ENOMEM);
        FAILS(reallocarray(block, huge / 2 + 2, 2), ENOMEM);
        FAILS(memalign(4096, huge - sizes[i]), ENOMEM);
        FAILS(memalign(huge / 2 + 1, sizes[i]), ENOMEM);
        FAILS(memalign(huge, sizes[i]), EINVAL);
        FAILS(pvalloc(huge - sizes[i]), ENOMEM);
        CHECK(posix_memalign(&unchanged, 64, huge - sizes[i]) == ENOMEM && unchanged == block);
        CHECK(is_filled(block, sizes[i], 7));
        free(block);
    }
}

static void zero_sizes(void)
{
    for (int i = 0; i < 100; i++) {
        void *a = malloc(0), *b = calloc(0, huge), *c = realloc(NULL, 0);
        CHECK(a && b && c && a != b && b != c && a != c);
        CHECK(realloc(a, 0) == NULL);
        free(b);
    }
    free(NULL);
    CHECK(malloc_usable_size(NULL) == 0);
}

/* Every byte that a block may use stays as written, through all kinds of call. */
static void contents_and_errno(void)
{
    static unsigned char *blocks[3000];
    static size_t held[COUNT(blocks)];
    uint64_t seed = 1;
    errno = EDOM;
    for (int step = 0; step < 200000; step++) {
        size_t slot = next_random(&seed) % COUNT(blocks), size = mixed_size(&seed) + 1;
        unsigned char *block = blocks[slot];
        CHECK(is_filled(block, held[slot], slot));
        if (step % 3 == 0) {
            block = realloc(block, size);
            CHECK(is_filled(block, size < held[slot] ? size : held[slot], slot));
        } else {
            free(block);
            block = step % 3 == 1 ? malloc(size) : calloc(1, size);
            CHECK(step % 3 == 1 || is_filled(block, size, 0));
        }
        if (step % 5000 == 0)
            malloc_trim(0);
        held[slot] = malloc_usable_size(block);
        CHECK(held[slot] >= size && (uintptr_t)block % 16 == 0 && errno == EDOM);
        blocks[slot] = memset(block, (int)slot, held[slot]);
    }
}

/* Levels of different sizes, each in the holes between the survivors of all before it. */
static void survivors_keep_their_contents_and_their_holes_are_used(void)
{
    static const size_t level_sizes[] = {32, 200, 48, 1000, 112, 16, 2000, 64, 500};
    struct {
        unsigned char *block;
        size_t held;
    } *slots = mmap(NULL, 16 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t seed = 1;
    size_t count = 0;
    for (size_t level = 0; level < COUNT(level_sizes); level++) {
        size_t size = level_sizes[level], kept = 0;
        for (size_t bytes = 0; bytes < 12 * MIB; bytes += size + 16, count++) {
            size_t align = count % 1000 ? 16 : 64;
            void *block = memalign(align, size);
            slots[count].held = malloc_usable_size(block);
            CHECK((uintptr_t)block % align == 0 && slots[count].held >= size);
            slots[count].block = memset(block, (int)((uintptr_t)block / 16), slots[count].held);
        }
        /* Survivors come singly and in runs, and half of the older ones live on. */
        for (size_t i = 0, run = 0; i < count; i++) {
            unsigned char *block = slots[i].block, byte = (unsigned char)((uintptr_t)block / 16);
            CHECK(is_filled(block, slots[i].held, byte) &&
                  malloc_usable_size(block) == slots[i].held);
            bool is_old = slots[i].held < size || slots[i].held > size + 128;
            if (next_random(&seed) % (is_old ? 2 : 8000 / size + 16) == 0)
                run = is_old ? 1 : 1 + next_random(&seed) % 4;
            if (run && level + 1 < COUNT(level_sizes)) {
                run--;
                slots[kept++] = slots[i];
                continue;
            }
            if (i % 50 == 0)
                CHECK(is_filled(block = realloc(block, slots[i].held + 40), slots[i].held, byte));
            free(block);
        }
        count = kept;
    }
    CHECK(ph_malloc_stats().reach_bytes < 24 * MIB);
    malloc_trim(0);
    CHECK(ph_malloc_stats().used_bytes < MIB);
}

static void growing_buffers_are_seldom_moved(void)
{
    char *buffers[4] = {0};
    size_t copied = 0;
    for (size_t size = 4096; size <= 16 * MIB; size += 4096) {
        for (size_t i = 0; i < COUNT(buffers); i++) {
            uintptr_t old = (uintptr_t)buffers[i];
            CHECK(buffers[i] = realloc(buffers[i], size));
            copied += (uintptr_t)buffers[i] != old ? size : 0;
        }
    }
    CHECK(copied < 10 * COUNT(buffers) * 16 * MIB);
}

static void *early_block;
static size_t early_reserve;

static void allocate_early(void)
{
    early_block = filled(100, 3);
    early_reserve = ph_malloc_stats().reserve_bytes;
}

__attribute__((section(".preinit_array"), used)) static void (*early)(void) = allocate_early;

static void before_constructors(void)
{
    CHECK(is_filled(early_block, 100, 3) && early_reserve == 8 * MIB);
    free(early_block);
}

static void glibc_blocks(void)
{
    for (size_t i = 1; i < COUNT(sizes); i++) {
        char *block = memset(libc_malloc(sizes[i]), 5, sizes[i]);
        CHECK(malloc_usable_size(block) >= sizes[i]);
        CHECK(is_filled(block = realloc(block, 2 * sizes[i] + 99), sizes[i], 5));
        free(block);
        free(libc_malloc(sizes[i]));
    }
}

static size_t take_all_and_free(size_t size)
{
    void **list = NULL;
    size_t count = 0;
    for (void **block; (block = malloc(size)); list = block, count++)
        *block = list;
    CHECK(errno == ENOMEM);
    for (void **next; list; list = next) {
        next = *list;
        free(list);
    }
    return count * size;
}

static void exhaustion(void)
{
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){64 * MIB, 64 * MIB}) == 0);
    CHECK(take_all_and_free(MIB) > 48 * MIB);
    CHECK(take_all_and_free(48) > 48 * MIB);
    CHECK(take_all_and_free(20000) > 48 * MIB);
    CHECK(take_all_and_free(48 * MIB) == 48 * MIB);
}

static void another_mapping_in_the_way(void)
{
    char *place = (char *)((uintptr_t)malloc(1) & -MIB) + 9 * MIB;
    CHECK(mmap(place, 5 * MIB, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == place);
    char *block = NULL;
    for (size_t size = MIB; size < 20 * MIB; size += MIB)
        memset(block = realloc(block, size), 1, size);
    CHECK(block > place && is_filled(place, 5 * MIB, 0));
}

static void starts_small_and_leaves_calloc_untouched(void)
{
    CHECK(ph_malloc_stats().held_bytes <= MIB / 4 && ph_malloc_stats().growths == 0);
    size_t before = resident_bytes();
    char *table = calloc(256, MIB);
    for (size_t i = 0; i < 256; i++)
        table[i * MIB]++;
    CHECK(resident_bytes() - before < 8 * MIB);
    CHECK(ph_malloc_stats().growths == 1);
}

/* As fibers have at the ends of their stacks. */
static void guard_pages_are_left_alone(void)
{
    size_t page = (size_t)getpagesize();
    for (int i = 0; i < 500; i++) {
        char *stack = memalign(page, 5 * page);
        CHECK(stack && mprotect(stack, page, PROT_NONE) == 0);
        for (int n = 0; n < 40; n++)
            filled(256, 1);
    }
}

/* Under strict overcommit the blocks may be refused, which is as good. */
static void fork_after_more_than_the_machine_has(void)
{
    struct sysinfo machine;
    CHECK(sysinfo(&machine) == 0);
    size_t all_bytes = (machine.totalram + machine.totalswap) * machine.mem_unit;
    void *untouched[] = {malloc(all_bytes / 4 * 3), malloc(all_bytes / 4 * 3)};
    free(untouched[0]);
    free(untouched[1]);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(child > 0 && waitpid(child, NULL, 0) == child);
    CHECK(libc_malloc(4 * all_bytes) || !malloc(4 * all_bytes));
}

static void load_and_unload(size_t bytes)
{
    static void *blocks[100000];
    size_t count = 0;
    for (uint64_t seed = 1, size; bytes > MIB; bytes -= size)
        blocks[count++] = filled(size = mixed_size(&seed), 1);
    while (count)
        free(blocks[--count]);
}

static void trim_keeps_to_its_budget_and_the_reserve(void)
{
    load_and_unload(64 * MIB);
    size_t full = resident_bytes();
    CHECK(full > 64 * MIB && ph_malloc_stats().returned_bytes == 0 && ph_malloc_stats().growths);
    CHECK(ph_malloc_trim(1000) == 0 && ph_malloc_trim(10 * MIB + 1) == 10 * MIB);
    CHECK(resident_bytes() > full - 11 * MIB && resident_bytes() < full - 7 * MIB);
    CHECK(malloc_trim(1000 * MIB) == 0 && malloc_trim(0) == 1 && malloc_trim(0) == 0);
    CHECK(ph_malloc_stats().held_bytes == 8 * MIB);
    CHECK(resident_bytes() > 8 * MIB && resident_bytes() < 16 * MIB);
}

static void ceiling(void)
{
    load_and_unload(16 * MIB);
    CHECK(ph_malloc_stats().returned_bytes == 0);
    load_and_unload(96 * MIB);
    CHECK(ph_malloc_stats().held_bytes == 32 * MIB && resident_bytes() < 48 * MIB);
}

static void *free_it_twice(void *block)
{
    free(block);
    puts("once");
    free(block);
    return NULL;
}

static void *make_block(void *unused)
{
    (void)unused;
    const char *text = getenv("SIZE");
    size_t size = strtoul(text ? text : "1", NULL, 10);
    for (int i = 0; i < 20; i++)
        free(malloc(size));
    CHECK(malloc(size)); /* a neighbour, so that the block's page stays in use */
    return malloc(size);
}

static void free_twice(void) { free_it_twice(make_block(NULL)); }

static void free_twice_on_another_thread(void)
{
    pthread_join(start_thread(free_it_twice, (uintptr_t)make_block(NULL)), NULL);
}

static void free_twice_what_an_ended_thread_made(void)
{
    void *block;
    pthread_join(start_thread(make_block, 0), &block);
    pthread_join(start_thread(free_it_twice, (uintptr_t)block), NULL);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {
        SCENARIO(alignment),
        SCENARIO(overflow),
        SCENARIO(zero_sizes),
        SCENARIO(contents_and_errno),
        SCENARIO(survivors_keep_their_contents_and_their_holes_are_used),
        SCENARIO(growing_buffers_are_seldom_moved),
        SCENARIO(before_constructors),
        SCENARIO(glibc_blocks),
        SCENARIO(exhaustion),
        SCENARIO(another_mapping_in_the_way),
        SCENARIO(starts_small_and_leaves_calloc_untouched),
        SCENARIO(trim_keeps_to_its_budget_and_the_reserve),
        SCENARIO(ceiling),
        SCENARIO(guard_pages_are_left_alone),
        SCENARIO(fork_after_more_than_the_machine_has),
        SCENARIO(free_twice),
        SCENARIO(free_twice_on_another_thread),
        SCENARIO(free_twice_what_an_ended_thread_made),
    };
    setvbuf(stdout, NULL, _IONBF, 0);
    return run_scenario(all, COUNT(all), argc > 1 ? argv[1] : NULL);
}
