/* How much more memory than the live bytes a long session needs. Each level replaces nine blocks in
 * ten with sizes from a range of its own, and the survivors stay in the way. */
#include "bench.h"

enum { SLOTS = 8000, LEVELS = 40, PAGE_BYTES = 4096, DEFRAGMENT_BYTES = 256 << 10 };

static ph_heap heap;
static void *heap_alloc(size_t size) { return ph_heap_alloc(&heap, size, 0); }
static void heap_free(void *block) { ph_heap_free(&heap, block); }

static struct {
    char *block;
    size_t size;
} slots[SLOTS];

static void measure_session(void *argument)
{
    const rival *subject = argument;
    memset(slots, 0, sizeof slots);
    ph_heap_init(&heap, &(ph_allocator_desc){.region = map_region(1024 * MIB, 0)});
    size_t before = resident_bytes(), live = 0, peak_live = 0, peak_resident = 0;
    uint64_t seed = 1;
    for (unsigned level = 0; level < LEVELS; level++) {
        for (size_t step = 0; step < (size_t)SLOTS * 23 / 10; step++) {
            size_t i = next_random(&seed) % SLOTS, size = random_size(&seed, 16, 10 + level % 4);
            subject->free(slots[i].block);
            live += size - slots[i].size;
            slots[i].size = size;
            slots[i].block = subject->alloc(size);
            for (size_t at = 0; at < size; at += PAGE_BYTES)
                slots[i].block[at] = 1;
            slots[i].block[size - 1] = 1;
            peak_live = PHI_MAX(peak_live, live);
        }
        size_t resident = resident_bytes() - before;
        peak_resident = PHI_MAX(peak_resident, resident);
    }
    printf("  %-32s %14.1f %14.1f %9.1f%%\n", subject->name, (double)peak_live / MIB,
           (double)peak_resident / MIB, 100 * ((double)peak_resident / (double)peak_live - 1));
}

/* Churns with a slowly growing number of blocks until a request fails. */
static void measure_first_failure(void *argument)
{
    (void)argument;
    ph_heap_init(&heap, &(ph_allocator_desc){.region = map_region(64 * MIB, 0)});
    size_t live = 0;
    uint64_t seed = 2;
    for (size_t step = 0; step / 100 < SLOTS; step++) {
        size_t i = next_random(&seed) % (step / 100 + 1);
        heap_free(slots[i].block);
        live -= slots[i].size;
        slots[i].size = random_size(&seed, 16, 13);
        if (!(slots[i].block = heap_alloc(slots[i].size)))
            break;
        live += slots[i].size;
    }
    printf("\nA 64 MiB heap first refuses a request when live blocks fill %.1f%% of it.\n",
           100 * (double)live / (64 * MIB));
}

static void measure_defragmenting(void *argument)
{
    (void)argument;
    static ph_reloc assets;
    static ph_reloc_handle handles[SLOTS];
    static double calls_ns[SLOTS];
    ph_reloc_init(&assets, &(ph_reloc_desc){.region = map_region(64 * MIB, PH_REGION_PREFAULT)});
    uint64_t seed = 3;
    size_t count = 0, frames = 0;
    while ((handles[count] = ph_reloc_alloc(&assets, random_size(&seed, 1024, 10), 0)).generation)
        count++;
    for (size_t i = 0; i < count; i += 2)
        ph_reloc_free(&assets, handles[i]);
    for (; !ph_reloc_alloc(&assets, 24 * MIB, 0).generation && frames < SLOTS; frames++) {
        double began = now_ns();
        ph_reloc_defragment(&assets, DEFRAGMENT_BYTES);
        calls_ns[frames] = now_ns() - began;
    }
    double median_ns = median(calls_ns, frames);
    printf(
        "A full 64 MiB relocating heap with every other block freed fits 24 MiB after %zu calls\n"
        "of 256 KiB: median %.0f us, worst %.0f us.\n",
        frames, median_ns / 1e3, calls_ns[frames - 1] / 1e3);
}

void bench_fragmentation(void)
{
    printf("\n%-34s %14s %14s %10s\n", "40 levels, 16 B-128 KiB", "peak live MiB", "peak RSS MiB",
           "overhead");
    run_in_child(measure_session, &rivals[MIMALLOC]);
    run_in_child(measure_session, &rivals[GLIBC]);
    run_in_child(measure_session, &(rival){"heap", heap_alloc, heap_free});
    run_in_child(measure_first_failure, NULL);
    run_in_child(measure_defragmenting, NULL);
}
