/* A malloc that takes 3 ms for a block of 777 bytes and its guards. */
#include <stddef.h>
#include <unistd.h>

void *__libc_malloc(size_t size); // NOLINT(bugprone-reserved-identifier)

void *malloc(size_t size)
{
    if (size == 16 + 777 + 64)
        usleep(3000);
    return __libc_malloc(size);
}
