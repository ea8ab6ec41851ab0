/* usage: misuse clean|overrun|underrun|stale [ALLOCATOR]
 * Makes one bad read in each allocator, in debug mode, for ASan and Valgrind to find. */
#include <assert.h>
#include <stdio.h>

#include "subjects.h"

static const char *fault;
static ph_context context = {.debug = true};
static char memory[1 << 17];
static volatile char sink;

static void read_if(const char *when, const char *address)
{
    if (strcmp(fault, when) == 0)
        sink = *address;
}

static void read_all(const char *block, size_t size, char expected)
{
    for (size_t i = 0; i < size; i++)
        assert(block[i] == expected);
}

static void use_subject(enum subject_kind kind)
{
    subject s;
    subject_init(&s, kind, (ph_region){memory, sizeof memory}, &context);
    size_t size = kind == POOL ? POOL_ITEM_BYTES : 37;
    for (int round = 0; round < 3; round++) {
        char *blocks[40];
        for (int i = 0; i < 40; i++)
            blocks[i] = memset(subject_alloc(&s, size, i % 3 ? 1 : 64), i, size);
        assert(ph_allocator_check(&s.any));
        for (int i = 0; i < 40; i++)
            read_all(blocks[i], size, (char)i);
        if (round == 2) {
            read_if("overrun", blocks[7] + size);
            read_if("underrun", blocks[7] - 1);
        }
        for (int i = 0; i < 40; i++)
            subject_release(&s, blocks[i * 7 % 40]);
        if (round == 2)
            read_if("stale", blocks[7]);
    }
    subject_fini(&s);
}

static void use_moved_block(void)
{
    ph_reloc heap;
    ph_reloc_init(&heap, &(ph_reloc_desc){"moved", {memory, sizeof memory}, &context, false, 0});
    ph_reloc_handle low = ph_reloc_alloc(&heap, 100, 0), high = ph_reloc_alloc(&heap, 1001, 0);
    const char *kept = memset(ph_reloc_get(&heap, high), 5, 1001);
    ph_reloc_free(&heap, low);
    while (!ph_reloc_is_compact(&heap))
        ph_reloc_defragment(&heap, 300);
    const char *moved = ph_reloc_get(&heap, high);
    read_all(moved, 1001, 5);
    read_if("overrun", moved + 1001);
    read_if("underrun", moved - 1);
    read_if("stale", kept + 1000);

    /* A second block jumps over it. */
    ph_reloc_handle pin = ph_reloc_alloc(&heap, 10, 0), jumper = ph_reloc_alloc(&heap, 99, 0);
    ph_reloc_pin(&heap, pin);
    memset(ph_reloc_get(&heap, jumper), 6, 99);
    ph_reloc_free(&heap, high);
    while (!ph_reloc_is_compact(&heap))
        ph_reloc_defragment(&heap, 300);
    assert(ph_reloc_get(&heap, jumper) == moved);
    read_all(moved, 99, 6);
    ph_reloc_fini(&heap);
}

static void use_columns(void)
{
    ph_columns table;
    ph_columns_init(&table, &(ph_columns_desc){
                                "rows", {memory, sizeof memory}, &context, false, 10, 0, {4, 3}});
    const char *column = ph_columns_data(&table, 1);
    for (int i = 0; i < 5; i++)
        ph_columns_add(&table, NULL);
    read_if("overrun", column + 15);
    read_if("underrun", column - 1);
    ph_columns_remove_row(&table, 1);
    read_all(column, 12, 0);
    read_if("stale", column + 12);
    ph_columns_fini(&table);
}

int main(int argc, char **argv)
{
    fault = argv[1];
    for (enum subject_kind kind = 0; kind < SUBJECTS; kind++)
        if (argc < 3 || strcmp(argv[2], subject_names[kind]) == 0)
            use_subject(kind);
    if (argc < 3 || strcmp(argv[2], "moved") == 0)
        use_moved_block();
    if (argc < 3 || strcmp(argv[2], "columns") == 0)
        use_columns();
    memset(memory, 0, sizeof memory); /* fini gave it all back */
    return 0;
}
