// Ends a pool with three objects in it, and a heap with one block.
#include <cstdio>

#include <panoheap/allocator.hpp>
#include <panoheap/heap.h>
#include <panoheap/pool.hpp>

static char memory[2][1 << 16];
static int destructed;

struct enemy {
    ~enemy() { destructed++; }
};

static ph::handle<enemy> spawn(ph::pool<enemy> &enemies) { return enemies.create(); }
static int *forget(ph::allocator<int> allocator) { return allocator.allocate(10); }

int main() // NOLINT(bugprone-exception-escape): the test then fails
{
    {
        ph::pool<enemy> enemies("enemies", {memory[0], sizeof memory[0]});
        for (int i = 0; i < 5; i++)
            if (ph::handle<enemy> made = spawn(enemies); i % 2)
                enemies.destroy(made);
    }
    ph_heap heap;
    ph_allocator_desc desc = {"heap", {memory[1], sizeof memory[1]}, nullptr, false};
    ph_heap_init(&heap, &desc);
    forget(&heap.allocator);
    ph_heap_fini(&heap);
    std::printf("%d destructed\n", destructed);
}
