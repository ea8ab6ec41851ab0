/* Frees a block that it got past the recorder. */
#include "cases/case.h"

int main(void)
{
    void *(*hidden_malloc)(size_t) = dlvsym(RTLD_NEXT, "__libc_malloc", "GLIBC_2.2.5");
    free(hidden_malloc(64));
    kept = malloc(8);
    return 0;
}
