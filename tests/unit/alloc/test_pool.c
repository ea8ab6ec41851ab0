#include "reports.h"

static ph_pool pool;

static void start(uint32_t capacity, uint32_t high_water, ph_pool_hooks hooks)
{
    ph_pool_desc desc = {"pool",
                         .context = &reports.context,
                         .item_bytes = 24,
                         .capacity = capacity,
                         .high_water = high_water,
                         .hooks = hooks};
    desc.region = dirty_region(ph_pool_region_bytes(&desc) + 1);
    desc.region = (ph_region){(char *)desc.region.base + 1, desc.region.bytes - 1};
    assert_int_equal(ph_pool_init(&pool, &desc), 0);
}

TEST(handles_agree_with_the_model)
{
    enum { ISSUED = 3000, CAPACITY = 40 };
    static ph_pool_handle handles[ISSUED];
    static void *items[ISSUED]; /* null once freed */
    start(CAPACITY, PH_POOL_NO_WARNING, (ph_pool_hooks){0});
    uint64_t seed = 2, live = 0;
    for (size_t issued = 0; issued < ISSUED;) {
        if (next_random(&seed) % 3 == 0) {
            void *item = items[issued] = ph_pool_alloc(&pool, &handles[issued]);
            assert_int_equal(item != NULL, live < CAPACITY);
            assert_true(item ? is_filled(item, 24, 0) : handles[issued].generation == 0);
            live += item && memset(item, 0xff, 24);
            issued++;
        } else if (issued) {
            size_t pick = issued - 1 - next_random(&seed) % (issued < 150 ? issued : 150);
            assert_ptr_equal(ph_pool_get(&pool, handles[pick]), items[pick]);
            assert_int_equal(ph_pool_free(&pool, handles[pick]), items[pick] != NULL);
            live -= items[pick] != NULL;
            items[pick] = NULL;
        }
        assert_true(ph_allocator_check(&pool.allocator));
    }
    for (size_t i = 0; i < ISSUED; i++)
        assert_ptr_equal(ph_pool_get(&pool, handles[i]), items[i]);
}

TEST(reused_item_is_zeroed_exactly_at_every_size)
{
    for (size_t bytes = 1; bytes < 100; bytes++) {
        ph_pool_init(
            &pool,
            &(ph_pool_desc){.region = dirty_region(4096), .item_bytes = bytes, .item_align = 1});
        char *items[3];
        for (int i = 0; i < 3; i++)
            items[i] = memset(ph_pool_alloc(&pool, NULL), 0xff, bytes);
        ph_free(&pool.allocator, items[1]);
        assert_true(is_filled(ph_pool_alloc(&pool, NULL), bytes, 0));
        assert_true(is_filled(items[0], bytes, 0xff) && is_filled(items[2], bytes, 0xff));
    }
}

TEST(null_and_invented_handles_are_refused)
{
    start(4, PH_POOL_NO_WARNING, (ph_pool_hooks){0});
    ph_pool_handle handle;
    ph_pool_alloc(&pool, &handle);
    ph_pool_free(&pool, handle);
    const ph_pool_handle bad[] = {{0}, handle, {0, 2}, {3, 0xa5a5a5a5}, {UINT32_MAX, 1}};
    for (int i = 0; i < 5; i++) {
        assert_null(ph_pool_get(&pool, bad[i]));
        assert_false(ph_pool_free(&pool, bad[i]));
    }
}

TEST(slot_is_retired_when_its_generations_are_used_up)
{
    start(2, PH_POOL_NO_WARNING, (ph_pool_hooks){0});
    ph_pool_handle first, last, next;
    ph_pool_alloc(&pool, &first);
    ph_pool_free(&pool, first);
    pool.slots[first.index].generation = UINT32_MAX - 1; /* two billion uses later */
    ph_pool_alloc(&pool, &last);
    assert_true(ph_pool_free(&pool, last));
    assert_non_null(ph_pool_alloc(&pool, &next));
    assert_int_not_equal(next.index, first.index);
    assert_null(ph_pool_alloc(&pool, NULL));
    assert_null(ph_pool_get(&pool, first));
    assert_true(ph_allocator_check(&pool.allocator));
}

static void construct(void *item, void *alive)
{
    assert_true(is_filled(item, 24, 0));
    ((int *)item)[5] = 100;
    ++*(int *)alive;
}

/* An item begins with the handle of another, which dies with it. */
static void destruct(void *item, void *alive)
{
    ph_pool_free(&pool, *(ph_pool_handle *)item);
    --*(int *)alive;
}

TEST(hooks_run_once_for_every_item_even_in_a_cycle)
{
    int alive = 0;
    start(8, PH_POOL_NO_WARNING, (ph_pool_hooks){construct, destruct, &alive});
    ph_pool_handle a, b;
    ph_pool_handle *in_a = ph_pool_alloc(&pool, &a), *in_b = ph_pool_alloc(&pool, &b);
    *in_a = b;
    *in_b = a;
    assert_true(ph_pool_free(&pool, a));
    assert_int_equal(alive, 0);
    assert_true(ph_allocator_check(&pool.allocator));

    assert_int_equal(((int *)ph_pool_alloc(&pool, &a))[5], 100);
    ph_pool_reset(&pool);
    assert_false(ph_pool_free(&pool, a));
    ph_pool_alloc(&pool, NULL);
    assert_int_equal(alive, 1);
    ph_pool_fini(&pool);
    assert_int_equal(alive, 0);
}

TEST(high_water_warns_once_at_nine_tenths)
{
    start(100, 0, (ph_pool_hooks){0});
    for (int i = 0; i < 89; i++)
        ph_pool_alloc(&pool, NULL);
    assert_int_equal(reports.count, 0);
    ph_pool_alloc(&pool, NULL);
    expect_report(PH_WARNING_HIGH_WATER);
    assert_string_equal(reports.message, "90 of 100 items are in use");
    ph_pool_reset(&pool);
    for (int i = 0; i < 100; i++)
        assert_non_null(ph_pool_alloc(&pool, NULL));
}

TEST(bad_descriptors_are_refused)
{
    const ph_pool_desc bad[] = {{.item_bytes = 0, .capacity = 1},
                                {.item_bytes = 8, .item_align = 12, .capacity = 1},
                                {.item_bytes = SIZE_MAX - 3, .capacity = 1}};
    for (int i = 0; i < 3; i++) {
        ph_pool_desc desc = bad[i];
        desc.region = dirty_region(4096);
        assert_int_equal(ph_pool_init(&pool, &desc), -EINVAL);
        assert_int_equal(ph_pool_region_bytes(&desc), 0);
    }
    ph_pool_desc huge = {
        .region = dirty_region(4096), .item_bytes = (size_t)1 << 40, .capacity = 1 << 24};
    assert_int_equal(ph_pool_init(&pool, &huge), -ENOMEM);
    assert_int_equal(ph_pool_region_bytes(&huge), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(handles_agree_with_the_model),
        RUN(reused_item_is_zeroed_exactly_at_every_size),
        RUN(null_and_invented_handles_are_refused),
        RUN(slot_is_retired_when_its_generations_are_used_up),
        RUN(hooks_run_once_for_every_item_even_in_a_cycle),
        RUN(high_water_warns_once_at_nine_tenths),
        RUN(bad_descriptors_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
