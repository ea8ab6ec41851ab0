// about: Gives each level a mimalloc heap, and frees the level by destroying that.
// build: -lmimalloc
// exit: 0
// calls: load_level 3003
// live: load_level 0 0
// live: keep_between_levels 3 300
#include "case.h"

#include <mimalloc.h>

KEEPER(keep_between_levels, 100)

NOINLINE static void load_level(mi_heap_t *heap, int level)
{
    for (int i = 0; i < 500; i++) {
        kept = mi_heap_malloc(heap, (size_t)i << 2 * level);
        kept = mi_heap_malloc_aligned(heap, 100, (size_t)32 << i % 8);
    }
    kept = mi_heap_malloc(heap, 40 << 20);
}

int main(void)
{
    for (int level = 0; level < 3; level++) {
        mi_heap_t *heap = mi_heap_new();
        load_level(heap, level);
        keep_between_levels();
        mi_heap_destroy(heap);
    }
    return 0;
}
