#include "../unit.h"

#include "alloc/tlsf.h"

#include <string.h>

enum { REGION = 1 << 18, SLOTS = 200 };

static _Alignas(4096) unsigned char memory[2][REGION];
static phi_tlsf heap;

static int one_region(void **state)
{
    (void)state;
    heap = (phi_tlsf){0};
    return !phi_tlsf_add(&heap, memory[0], REGION);
}

static size_t used_blocks(void)
{
    size_t count = 0;
    for (phi_tlsf_cursor cursor = {0}; phi_tlsf_walk(&heap, &cursor);)
        count += cursor.used;
    return count;
}

static void random_calls_keep_contents_and_invariants(void **state)
{
    (void)state;
    unsigned char *blocks[SLOTS] = {0};
    size_t sizes[SLOTS] = {0}, live = 0;
    uint64_t seed = 7;
    assert_true(phi_tlsf_add(&heap, memory[1] + 3, REGION - 8));
    for (int step = 0; step < 20000; step++) {
        size_t slot = next_random(&seed) % SLOTS, limit = (size_t)4 << next_random(&seed) % 15;
        size_t size = next_random(&seed) % limit, align = (size_t)1 << next_random(&seed) % 11;
        unsigned char *block = blocks[slot];
        if (block && sizes[slot])
            assert_true(*block == slot && !memcmp(block, block + 1, sizes[slot] - 1));
        if (!block) {
            size_t offset = next_random(&seed) % 3 * 16, largest = phi_tlsf_largest(&heap);
            block = align > 16 && !offset && step % 2
                        ? phi_tlsf_alloc_at_end(&heap, size, align)
                        : phi_tlsf_alloc_offset(&heap, size, align, offset);
            assert_true(align > 16 || !block == (size > largest));
            assert_true(!block || ((uintptr_t)block + offset) % align == 0);
            live += block != NULL;
        } else if (next_random(&seed) % 2) {
            phi_tlsf_free(&heap, block);
            assert_true(phi_tlsf_is_free(block));
            block = NULL;
            live--;
        } else if (!phi_tlsf_resize(&heap, block, size)) {
            assert_true(size > sizes[slot]);
            size = sizes[slot];
        }
        if ((blocks[slot] = block)) {
            assert_in_range(sizes[slot] = phi_tlsf_usable_size(block), size, size + 48);
            memset(block, (int)slot, sizes[slot]);
        }
        assert_null(phi_tlsf_check(&heap, NULL));
        assert_int_equal(used_blocks(), live);
    }
    for (size_t slot = 0; slot < SLOTS; slot++)
        if (blocks[slot])
            phi_tlsf_free(&heap, blocks[slot]);
    assert_true(phi_tlsf_is_empty(memory[0]) && phi_tlsf_is_empty(memory[1] + 3));
    phi_tlsf_remove(&heap, memory[0]);
    phi_tlsf_remove(&heap, memory[1] + 3);
    assert_null(phi_tlsf_check(&heap, NULL));
    assert_null(phi_tlsf_alloc(&heap, 0, 0));
}

static void a_whole_region_fits_and_no_more(void **state)
{
    (void)state;
    assert_false(phi_tlsf_add(&heap, memory[1], 63));
    assert_null(phi_tlsf_alloc(&heap, SIZE_MAX, 0));
    assert_null(phi_tlsf_alloc(&heap, 1, (size_t)1 << 63));
    assert_null(phi_tlsf_alloc(&heap, PHI_TLSF_REGION_MAX, PHI_TLSF_REGION_MAX));
    assert_null(phi_tlsf_alloc(&heap, REGION - PHI_TLSF_REGION_OVERHEAD + 1, 0));
    void *all = phi_tlsf_alloc(&heap, REGION - PHI_TLSF_REGION_OVERHEAD, 0);
    assert_non_null(all);
    assert_false(phi_tlsf_resize(&heap, all, SIZE_MAX));
    assert_false(phi_tlsf_is_empty(memory[0]));
    assert_int_equal(heap.free_bytes, 0);
}

static void an_aligned_hole_is_reused_exactly(void **state)
{
    (void)state;
    void *pages[3];
    for (int i = 0; i < 3; i++)
        pages[i] = phi_tlsf_alloc(&heap, 4096 - PHI_TLSF_BLOCK_OVERHEAD, 4096);
    phi_tlsf_free(&heap, pages[1]);
    assert_ptr_equal(phi_tlsf_alloc(&heap, 4096 - PHI_TLSF_BLOCK_OVERHEAD, 4096), pages[1]);
}

static void blocks_from_the_end_lie_side_by_side(void **state)
{
    (void)state;
    for (size_t i = 1; i <= 3; i++) {
        assert_non_null(phi_tlsf_alloc(&heap, 1000, 0));
        assert_ptr_equal(phi_tlsf_alloc_at_end(&heap, 4096 - PHI_TLSF_BLOCK_OVERHEAD, 4096),
                         memory[0] + REGION - i * 4096);
    }
}

static void check_names_the_overwritten_block(void **state)
{
    (void)state;
    char *first = phi_tlsf_alloc(&heap, 24, 0), *second = phi_tlsf_alloc(&heap, 24, 0);
    const void *where;
    memset(first, 0x40, 24);
    assert_null(phi_tlsf_check(&heap, &where));
    memset(first, 0x40, 32);
    assert_non_null(phi_tlsf_check(&heap, &where));
    assert_ptr_equal(where, second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(random_calls_keep_contents_and_invariants, one_region),
        cmocka_unit_test_setup(a_whole_region_fits_and_no_more, one_region),
        cmocka_unit_test_setup(an_aligned_hole_is_reused_exactly, one_region),
        cmocka_unit_test_setup(blocks_from_the_end_lie_side_by_side, one_region),
        cmocka_unit_test_setup(check_names_the_overwritten_block, one_region),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
