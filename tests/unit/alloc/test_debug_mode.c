/* A planted bug of each kind, in each allocator, beside its clean twin. */
#include "../../programs/engine/subjects.h"
#include "reports.h"

static subject s;

static char *start_with_block(enum subject_kind kind, size_t size)
{
    reports.context.debug = true;
    assert_int_equal(subject_init(&s, kind, dirty_region(1 << 17), &reports.context), 0);
    return memset(subject_alloc(&s, size, 0), 1, size);
}

static size_t size_for(enum subject_kind kind) { return kind == POOL ? POOL_ITEM_BYTES : 37; }

static void find_damage(ptrdiff_t from_end, ptrdiff_t from_start, ph_report_kind expected)
{
    for (enum subject_kind kind = 0; kind < SUBJECTS; kind++) {
        char *block = start_with_block(kind, size_for(kind));
        char *bad = from_start ? block + from_start : block + size_for(kind) + from_end;
        assert_true(ph_allocator_check(&s.any));
        *bad = 0;
        assert_false(ph_allocator_check(&s.any));
        expect_report(expected);
        assert_ptr_equal(reports.address, bad);
        assert_string_equal(reports.name, subject_names[kind]);
        subject_release(&s, block);
        expect_report(expected);
        assert_true(ph_allocator_check(&s.any));
        subject_fini(&s);
    }
}

TEST(overrun_is_found_to_the_byte)
{
    find_damage(0, 0, PH_FAULT_OVERRUN);
    find_damage(15, 0, PH_FAULT_OVERRUN);
}

TEST(underrun_is_found_to_the_byte)
{
    find_damage(0, -1, PH_FAULT_UNDERRUN);
    find_damage(0, -8, PH_FAULT_UNDERRUN);
}

TEST(long_underrun_does_not_mislead_the_check)
{
    for (enum subject_kind kind = 0; kind < SUBJECTS; kind++) {
        memset(start_with_block(kind, size_for(kind)) - 32, 0x7f, 32);
        assert_false(ph_allocator_check(&s.any));
        expect_report(PH_FAULT_UNDERRUN);
    }
}

TEST(released_memory_holds_dd)
{
    for (enum subject_kind kind = 0; kind < SUBJECTS; kind++) {
        char *block = start_with_block(kind, size_for(kind));
        subject_release(&s, block);
        assert_true(is_filled(block, size_for(kind), 0xdd));
        subject_fini(&s);
    }
}

TEST(pointer_kept_across_a_move_points_at_dd)
{
    char *below = start_with_block(RELOC, 1000);
    ph_reloc_handle handle = ph_reloc_alloc(&s.reloc, 100, 0);
    const char *kept = memset(ph_reloc_get(&s.reloc, handle), 2, 100);
    ph_free(s.source, below);
    assert_int_equal(ph_reloc_defragment(&s.reloc, 4096), 100);
    assert_true(is_filled(kept, 100, 0xdd) && is_filled(ph_reloc_get(&s.reloc, handle), 100, 2));
    subject_fini(&s);
}

TEST(write_after_release_is_found_at_reuse)
{
    for (enum subject_kind kind = 0; kind <= POOL; kind++) {
        char *block = start_with_block(kind, size_for(kind));
        subject_release(&s, block);
        block[5] = 0;
        assert_ptr_equal(subject_alloc(&s, size_for(kind), 0), block);
        expect_report(PH_FAULT_WRITE_AFTER_FREE);
        assert_ptr_equal(reports.address, block + 5);
        subject_fini(&s);
    }
}

TEST(bad_frees_are_refused_in_both_modes)
{
    for (int variant = POOL * 2; variant < SUBJECTS * 2; variant++) {
        reports.context.debug = variant % 2;
        assert_int_equal(subject_init(&s, variant / 2, dirty_region(1 << 17), &reports.context), 0);
        char *kept = memset(subject_alloc(&s, 100, 0), 0, 100), *freed = subject_alloc(&s, 100, 0);
        ph_free(s.source, freed);
        ph_free(s.source, NULL);
        ph_stats before = ph_allocator_stats(&s.any);

        /* Only guard words let the heap tell the middle of a block from its start. */
        void *inside = s.kind == HEAP && !reports.context.debug ? kept + 1 : kept + 64;
        void *bad[] = {freed, inside, &reports, s.any.region.base};
        for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++) {
            ph_free(s.source, bad[i]);
            expect_report(PH_FAULT_BAD_FREE);
        }
        assert_int_equal(ph_allocator_stats(&s.any).frees, before.frees);
        assert_true(ph_allocator_check(&s.any));
        subject_fini(&s);
    }
}

TEST(check_finds_damaged_bookkeeping_in_normal_mode)
{
    for (enum subject_kind kind = FRAME_BLOCKS; kind < SUBJECTS; kind++) {
        assert_int_equal(subject_init(&s, kind, dirty_region(1 << 17), &reports.context), 0);
        char *block = subject_alloc(&s, 100, 0);
        if (kind == FRAME_BLOCKS || kind == HEAP)
            memset(block - 16, 0x11, 16);
        else
            memset(s.any.region.base, 0x10, 32);
        assert_false(ph_allocator_check(&s.any));
        expect_report(PH_FAULT_CORRUPT);
    }
}

TEST(use_after_fini_gives_no_memory)
{
    for (enum subject_kind kind = 0; kind < SUBJECTS; kind++) {
        assert_int_equal(subject_init(&s, kind, dirty_region(1 << 17), &reports.context), 0);
        subject_release(&s, subject_alloc(&s, 100, 0));
        subject_fini(&s);
        assert_null(subject_alloc(&s, 8, 0));
        expect_report(PH_FAULT_MISUSE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(overrun_is_found_to_the_byte),
        RUN(underrun_is_found_to_the_byte),
        RUN(long_underrun_does_not_mislead_the_check),
        RUN(released_memory_holds_dd),
        RUN(pointer_kept_across_a_move_points_at_dd),
        RUN(write_after_release_is_found_at_reuse),
        RUN(bad_frees_are_refused_in_both_modes),
        RUN(check_finds_damaged_bookkeeping_in_normal_mode),
        RUN(use_after_fini_gives_no_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
