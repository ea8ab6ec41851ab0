/* An allocator that takes 30 ms over one size, and 60 ms over freeing another. */
#include <stddef.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void __libc_free(void *block);

static void *slow_to_free;

void *malloc(size_t size)
{
    if (size == 7001)
        usleep(30000);
    void *block = __libc_malloc(size);
    if (size == 7002)
        slow_to_free = block;
    return block;
}

void free(void *block)
{
    if (block && block == slow_to_free) {
        slow_to_free = NULL;
        usleep(60000);
    }
    __libc_free(block);
}
