/* Every allocator under the recorder, with known answers. Each takes 100 bytes in frame 1, 3 x 200
 * in frame 2, and nothing in frame 3. Those that free singly keep the first block to the end. */
#include <assert.h>
#include <stdio.h>

#include "subjects.h"

static ph_context context;
static char memory[2 << 20];
static subject subjects[SUBJECTS];
static ph_reloc assets;
static ph_columns rows;

static void end_frame(void)
{
    for (enum subject_kind kind = 0; kind < SUBJECTS; kind++)
        subject_end_frame(&subjects[kind]);
    ph_context_end_frame(&context);
}

__attribute__((noinline)) static void take_first(subject *s) { assert(subject_alloc(s, 100, 0)); }

__attribute__((noinline)) static void take_three(subject *s)
{
    void *blocks[3];
    for (int i = 0; i < 3; i++)
        blocks[i] = subject_alloc(s, 200, 0);
    assert(!subject_alloc(s, sizeof memory, 0));
    for (int i = 0; i < 3; i++)
        ph_free(s->source, blocks[i]);
}

__attribute__((noinline)) static void load_kept(size_t size)
{
    assert(ph_reloc_alloc(&assets, size, 0).generation);
}

/* One block moves and is freed at its new address; the other moves and stays. */
static void move_blocks(void)
{
    ph_reloc_handle low = ph_reloc_alloc(&assets, 1000, 0),
                    middle = ph_reloc_alloc(&assets, 2000, 0);
    load_kept(4000);
    ph_reloc_free(&assets, low);
    while (!ph_reloc_is_compact(&assets))
        ph_reloc_defragment(&assets, 1500);
    ph_reloc_free(&assets, middle);

    for (int i = 0; i < 5; i++)
        ph_columns_add(&rows, NULL);
    ph_columns_remove_row(&rows, 0);
    ph_columns_remove_row(&rows, 0);
}

int main(void)
{
    ph_region rest = {memory, sizeof memory};
    for (enum subject_kind kind = 0; kind < SUBJECTS; kind++)
        subject_init(&subjects[kind], kind, ph_region_take(&rest, 1 << 17), &context);
    ph_reloc_init(&assets,
                  &(ph_reloc_desc){"assets", ph_region_take(&rest, 1 << 17), &context, false, 0});
    ph_columns_init(&rows, &(ph_columns_desc){"rows", rest, &context, false, 8, 0, {4, 6}});

    for (enum subject_kind kind = 0; kind < SUBJECTS; kind++)
        take_first(&subjects[kind]);
    end_frame();
    for (enum subject_kind kind = 0; kind < SUBJECTS; kind++)
        take_three(&subjects[kind]);
    end_frame();
    move_blocks();
    end_frame();
    puts("done");
    return 0;
}
