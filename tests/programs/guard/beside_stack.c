/* Frees blocks that lie just below and above the main stack, where an emulator may put the heap.
 * They are laid out as glibc's mapped blocks are. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { IS_MAPPED = 2 };

static void free_block_near(uintptr_t address)
{
    size_t page = (size_t)getpagesize();
    size_t *header = mmap((void *)(address & -page), page, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(header != MAP_FAILED);
    header[1] = page | IS_MAPPED;
    void *volatile block = header + 2;
    free(block);
}

int main(void)
{
    uintptr_t stack = (uintptr_t)__builtin_frame_address(0);
    free_block_near(stack - (32 << 20));
    free_block_near(stack + (1 << 20));
    return 0;
}
