/* An allocator that takes 3 ms to give a block of 77777 bytes and its guards, and to take one back.
 */
#include <stddef.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier)
void *__libc_malloc(size_t size);
void __libc_free(void *block);
// NOLINTEND(bugprone-reserved-identifier)

static void *slow_block;

void *malloc(size_t size)
{
    if (size != 16 + 77777 + 64)
        return __libc_malloc(size);
    usleep(3000);
    return slow_block = __libc_malloc(size);
}

void free(void *block)
{
    if (block == slow_block)
        usleep(3000);
    __libc_free(block);
}
