/* Frees a block that it got past the recorder. */
#include "cases/case.h"
#include "first_glibc.h"

int main(void)
{
    void *(*hidden_malloc)(size_t) = dlvsym(RTLD_NEXT, "__libc_malloc", FIRST_GLIBC);
    free(hidden_malloc(64));
    kept = malloc(8);
    return 0;
}
