/* The flyweight store and the columns. */
#include "../alloc/reports.h"

static ph_flyweights store;
static ph_columns table;

static void start_store(uint32_t capacity, size_t bytes)
{
    ph_flyweights_desc desc = {"types", dirty_region(bytes), &reports.context, false, capacity};
    assert_int_equal(ph_flyweights_init(&store, &desc), 0);
}

TEST(flyweights_agree_with_the_model)
{
    /* Twice as many values as buckets, differing only in their last byte or their length. */
    enum { VALUES = 32, CAPACITY = 16 };
    ph_flyweight_id ids[VALUES] = {0};
    unsigned references[VALUES] = {0}, held = 0;
    start_store(CAPACITY, 1 << 16);
    uint64_t seed = 3;
    for (int step = 0; step < 20000; step++) {
        unsigned value = next_random(&seed) % VALUES, choice = next_random(&seed) % 8;
        char definition[100] = {[98] = (char)(value / 2)};
        size_t bytes = 99 + value % 2;
        if (references[value] && choice < 5) {
            assert_memory_equal(ph_flyweights_get(&store, ids[value]), definition, bytes);
            assert_int_equal(ph_flyweights_bytes(&store, ids[value]), bytes);
            ph_flyweights_release(&store, ids[value]);
            held -= --references[value] == 0;
            assert_int_equal(ph_flyweights_get(&store, ids[value]) != NULL, references[value] != 0);
        } else if (references[value] && choice == 5) {
            ph_flyweights_retain(&store, ids[value]);
            references[value]++;
        } else {
            ph_flyweight_id id = ph_flyweights_intern(&store, definition, bytes);
            assert_int_equal(id != 0, references[value] || held < CAPACITY);
            for (unsigned other = 0; id && other < VALUES; other++)
                assert_true(!references[other] || (ids[other] == id) == (other == value));
            ids[value] = id;
            held += id && references[value]++ == 0;
        }
        ph_stats stats = ph_allocator_stats(&store.locked.allocator);
        assert_int_equal(stats.allocations - stats.frees, held);
        assert_true(step % 16 || ph_allocator_check(&store.locked.allocator));
    }
    ph_flyweights_fini(&store);
}

TEST(definition_that_does_not_fit_takes_no_id)
{
    static const char large[1 << 15];
    start_store(1, 1 << 14);
    assert_int_equal(ph_flyweights_intern(&store, large, sizeof large), 0);
    assert_int_equal(ph_flyweights_intern(&store, NULL, 0), 1);
    assert_int_equal(ph_flyweights_intern(&store, "", 0), 1);
    ph_flyweights_fini(&store);
}

TEST(id_that_holds_nothing_is_a_fault)
{
    start_store(4, 1 << 14);
    ph_flyweight_id id = ph_flyweights_intern(&store, "a", 1);
    ph_flyweights_release(&store, id);
    ph_flyweights_release(&store, 0);
    ph_flyweights_release(&store, id);
    expect_report(PH_FAULT_MISUSE);
    ph_flyweights_retain(&store, 5);
    expect_report(PH_FAULT_MISUSE);
    assert_null(ph_flyweights_get(&store, 0));
    assert_null(ph_flyweights_get(&store, UINT32_MAX));
    ph_flyweights_fini(&store);
}

enum { ROWS = 50, HANDLES = 30, COLUMNS = 4 };
static const size_t widths[COLUMNS] = {1, 4, 8, 13};

static void start_table(bool debug)
{
    ph_columns_desc desc = {"rows", .context = &reports.context, .debug = debug, .capacity = ROWS,
                            .max_handles = HANDLES};
    memcpy(desc.column_bytes, widths, sizeof widths);
    size_t bytes = ph_columns_region_bytes(&desc);
    desc.region = (ph_region){(char *)dirty_region(bytes + 1).base + 1, bytes};
    assert_int_equal(ph_columns_init(&table, &desc), 0);
}

static char *cell(uint32_t column, uint32_t row)
{
    return (char *)ph_columns_data(&table, column) + row * widths[column];
}

static struct {
    struct {
        ph_row_handle handle;
        int value;
    } rows[ROWS];
    uint32_t count, handles;
} model;

static void add_row(bool with_handle, int value)
{
    ph_row_handle handle = {0};
    uint32_t row = ph_columns_add(&table, with_handle ? &handle : NULL);
    bool fits = model.count < ROWS && (!with_handle || model.handles < HANDLES);
    assert_int_equal(row, fits ? model.count : PH_NO_ROW);
    if (!fits)
        return;
    for (uint32_t column = 0; column < COLUMNS; column++) {
        assert_true(is_filled(cell(column, row), widths[column], 0));
        memset(cell(column, row), value, widths[column]);
    }
    model.rows[row].handle = handle;
    model.rows[model.count++].value = value;
    model.handles += with_handle;
}

static void remove_row(uint32_t row)
{
    ph_row_handle handle = model.rows[row].handle;
    if (handle.generation && row % 2)
        assert_true(ph_columns_remove(&table, handle));
    else
        ph_columns_remove_row(&table, row);
    assert_false(ph_columns_remove(&table, handle));
    model.handles -= handle.generation != 0;
    model.rows[row] = model.rows[--model.count];
}

TEST(columns_agree_with_the_model)
{
    for (int debug = 0; debug < 2; debug++) {
        start_table(debug);
        memset(&model, 0, sizeof model);
        uint64_t seed = 4;
        for (int step = 0; step < 4000; step++) {
            if (model.count && next_random(&seed) % 10 < (step / 300 % 2 ? 7u : 3u))
                remove_row((uint32_t)(next_random(&seed) % model.count));
            else
                add_row(next_random(&seed) % 3, step);
            assert_true(ph_columns_check(&table));
            assert_int_equal(ph_columns_count(&table), model.count);
            assert_int_equal(ph_allocator_stats(&table.allocator).used_bytes, model.count * 26);
            for (uint32_t row = 0; row < model.count; row++) {
                ph_row_handle handle = ph_columns_handle(&table, row);
                assert_memory_equal(&handle, &model.rows[row].handle, sizeof handle);
                assert_int_equal(ph_columns_row(&table, handle),
                                 handle.generation ? row : PH_NO_ROW);
                for (uint32_t column = 0; column < COLUMNS; column++)
                    assert_true(
                        is_filled(cell(column, row), widths[column], model.rows[row].value));
            }
        }
        assert_true(ph_allocator_stats(&table.allocator).failures > 0);
        ph_columns_fini(&table);
    }
}

TEST(columns_are_aligned_and_reset_makes_handles_stale)
{
    start_table(true);
    for (uint32_t column = 0; column < COLUMNS; column++)
        assert_int_equal((uintptr_t)cell(column, 0) % PH_CACHE_LINE, 0);
    assert_null(ph_columns_data(&table, COLUMNS));
    ph_row_handle old, fresh;
    ph_columns_add(&table, &old);
    ph_columns_reset(&table);
    assert_true(is_filled(cell(3, 0), 13, PH_RELEASED_BYTE));
    ph_columns_remove_row(&table, 0);
    expect_report(PH_FAULT_MISUSE);
    ph_columns_add(&table, &fresh);
    assert_int_equal(ph_columns_row(&table, old), PH_NO_ROW);
    table.slots.at[fresh.index].value++;
    assert_false(ph_columns_check(&table));
    expect_report(PH_FAULT_CORRUPT);
    ph_columns_fini(&table);
}

TEST(columns_too_large_to_count_are_refused)
{
    ph_columns_desc desc = {
        .region = dirty_region(4096), .capacity = 4, .column_bytes = {SIZE_MAX / 4 + 2}};
    assert_int_equal(ph_columns_init(&table, &desc), -EINVAL);
    desc.column_bytes[0] = 1024;
    assert_int_equal(ph_columns_init(&table, &desc), -ENOMEM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(flyweights_agree_with_the_model),
        RUN(definition_that_does_not_fit_takes_no_id),
        RUN(id_that_holds_nothing_is_a_fault),
        RUN(columns_agree_with_the_model),
        RUN(columns_are_aligned_and_reset_makes_handles_stale),
        RUN(columns_too_large_to_count_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
