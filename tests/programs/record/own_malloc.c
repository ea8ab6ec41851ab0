/* A game with an allocator built into it. */
#include <stddef.h>
#include <stdio.h>

static _Alignas(16) char heap[1 << 20];
static size_t used;

void *malloc(size_t size)
{
    return heap + (used += (size + 31) & ~(size_t)15) - ((size + 15) & ~15);
}
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void free(void *block) { (void)block; }

int main(void) { return puts("played") < 0; }
