#include "reports.h"

enum { SLOTS = 120 };

static ph_reloc heap;

static struct entry {
    ph_reloc_handle handle;
    size_t size, align;
    char *pinned_at;
} model[SLOTS];

static void start(size_t bytes, bool debug)
{
    memset(model, 0, sizeof model);
    ph_reloc_desc desc = {"assets", dirty_region(bytes), &reports.context, debug, SLOTS};
    assert_int_equal(ph_reloc_init(&heap, &desc), 0);
}

/* Every byte differs from its neighbours, so a move by a wrong distance shows. */
static char byte_at(const struct entry *entry, size_t offset)
{
    return (char)((offset + (size_t)(entry - model)) % 251);
}

static bool create(struct entry *entry, size_t size, size_t align)
{
    *entry = (struct entry){ph_reloc_alloc(&heap, size, align), size, align, NULL};
    char *block = ph_reloc_get(&heap, entry->handle);
    for (size_t i = 0; block && i < size; i++)
        block[i] = byte_at(entry, i);
    return block;
}

static void verify(const struct entry *entry)
{
    const char *block = ph_reloc_get(&heap, entry->handle);
    assert_int_equal(block != NULL, entry->handle.generation != 0);
    if (!block)
        return;
    assert_true(!entry->pinned_at || entry->pinned_at == block);
    assert_int_equal((uintptr_t)block % entry->align, 0);
    size_t same = 0;
    while (same < entry->size && block[same] == byte_at(entry, same))
        same++;
    assert_int_equal(same, entry->size);
}

static void destroy(struct entry *entry)
{
    assert_true(ph_reloc_free(&heap, entry->handle));
    assert_false(ph_reloc_free(&heap, entry->handle));
    assert_null(ph_reloc_get(&heap, entry->handle));
    entry->handle = (ph_reloc_handle){0};
}

static size_t free_bytes(void)
{
    ph_stats stats = ph_allocator_stats(&heap.allocator);
    return stats.capacity_bytes - stats.used_bytes;
}

static int compact(size_t budget_bytes)
{
    int calls = 0;
    for (; !ph_reloc_is_compact(&heap); calls++) {
        assert_true(ph_reloc_defragment(&heap, budget_bytes) <= budget_bytes);
        assert_true(ph_allocator_check(&heap.allocator) && calls < 100000);
    }
    return calls;
}

static void random_step(uint64_t *seed, unsigned align_shifts)
{
    struct entry *entry = &model[next_random(seed) % (SLOTS - 1)];
    uint64_t choice = next_random(seed) % 16;
    if (choice < 6) {
        size_t budget = next_random(seed) % 3000;
        assert_true(ph_reloc_defragment(&heap, budget) <= budget);
    } else if (!entry->handle.generation) {
        create(entry, 1 + next_random(seed) % (choice < 8 ? 8000 : 300),
               (size_t)1 << next_random(seed) % align_shifts);
    } else if (entry->pinned_at) {
        verify(entry);
        ph_reloc_unpin(&heap, entry->handle);
        entry->pinned_at = NULL;
    } else if (choice == 6) {
        entry->pinned_at = ph_reloc_pin(&heap, entry->handle);
    } else if (choice < 11) {
        verify(entry);
    } else {
        destroy(entry);
    }
    assert_true(ph_allocator_check(&heap.allocator));
}

TEST(random_run_keeps_every_byte_and_ends_in_one_piece)
{
    for (uint64_t variant = 0; variant < 12; variant++) {
        bool debug = variant % 2, aligned = variant % 4 >= 2;
        uint64_t seed = variant;
        start(80000, debug);
        for (int step = 0; step < 2500; step++)
            random_step(&seed, aligned ? 10 : 5);
        for (struct entry *entry = model; entry < model + SLOTS; entry++)
            if (entry->pinned_at)
                ph_reloc_unpin(&heap, entry->handle), entry->pinned_at = NULL;
        compact(700);
        for (struct entry *entry = model; entry < model + SLOTS; entry++)
            verify(entry);
        if (!aligned)
            assert_true(create(&model[SLOTS - 1], free_bytes() - (debug ? 48 : 0), 1));
        ph_reloc_fini(&heap);
    }
}

static void fragment(size_t size)
{
    int count = 0;
    while (create(&model[count], size, 1))
        count++;
    for (int i = 0; i < count; i += 2)
        destroy(&model[i]);
}

TEST(request_that_failed_from_fragmentation_succeeds_within_the_budget)
{
    start(1 << 20, false);
    fragment(16384);
    size_t live_bytes = ph_allocator_stats(&heap.allocator).used_bytes, wanted = free_bytes(),
           moved = 0;
    int frames = 0;
    for (; !create(&model[0], wanted, 1); frames++) {
        size_t bytes = ph_reloc_defragment(&heap, 4096); /* less than one block */
        assert_in_range(bytes, 1, 4096);
        moved += bytes;
    }
    assert_int_equal(moved, live_bytes);
    assert_int_equal(frames, live_bytes / 4096);
    for (struct entry *entry = model; entry < model + SLOTS; entry++)
        verify(entry);
}

TEST(churn_at_the_bottom_does_not_starve_the_sweep)
{
    start(1 << 20, false);
    fragment(16384);
    for (int frames = 0; !create(&model[SLOTS - 1], 400000, 1); frames++) {
        assert_true(frames < 50);
        destroy(&model[1 + frames % 2 * 2]);
        assert_true(create(&model[1 + frames % 2 * 2], 64 + (size_t)frames * 16, 1));
        ph_reloc_defragment(&heap, 16384);
    }
}

TEST(pinned_block_stays_until_its_last_unpin)
{
    start(1 << 16, false);
    create(&model[0], 1000, 1);
    create(&model[1], 1000, 1);
    char *pinned = ph_reloc_pin(&heap, model[1].handle);
    ph_reloc_pin(&heap, model[1].handle);
    destroy(&model[0]);
    assert_false(ph_reloc_free(&heap, model[1].handle));
    expect_report(PH_FAULT_MISUSE);
    for (int pins = 2; pins > 0; pins--) {
        compact(4096);
        assert_ptr_equal(ph_reloc_get(&heap, model[1].handle), pinned);
        ph_reloc_unpin(&heap, model[1].handle);
    }
    compact(4096);
    assert_ptr_equal(ph_reloc_get(&heap, model[1].handle), pinned - 1008);
    ph_reloc_unpin(&heap, model[1].handle);
    expect_report(PH_FAULT_MISUSE);
}

TEST(hole_below_a_pin_is_filled_from_above)
{
    for (int debug = 0; debug < 2; debug++) {
        start(1 << 20, debug);
        fragment(16384);
        model[21].pinned_at = ph_reloc_pin(&heap, model[21].handle);
        compact(20000);
        assert_true(create(&model[0], free_bytes() - 48, 1));
        for (struct entry *entry = model; entry < model + SLOTS; entry++)
            verify(entry);
        ph_reloc_fini(&heap);
    }
}

TEST(running_out_of_handles_changes_nothing)
{
    start(1 << 16, false);
    for (int i = 0; i < SLOTS; i++)
        assert_true(create(&model[i], 1, 1));
    size_t before = free_bytes();
    assert_int_equal(ph_reloc_alloc(&heap, 1, 0).generation, 0);
    assert_int_equal(free_bytes(), before);
    assert_true(ph_allocator_check(&heap.allocator));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(random_run_keeps_every_byte_and_ends_in_one_piece),
        RUN(request_that_failed_from_fragmentation_succeeds_within_the_budget),
        RUN(churn_at_the_bottom_does_not_starve_the_sweep),
        RUN(pinned_block_stays_until_its_last_unpin),
        RUN(hole_below_a_pin_is_filled_from_above),
        RUN(running_out_of_handles_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
