// about: Dies inside the real free, which the C library aborts.
// unguarded: the fault is real
// exit: 134
// live: keep_first 1 77
// live: free_twice 0 0
#include "case.h"

KEEPER(keep_first, 77)

NOINLINE static void free_twice(void)
{
    kept = malloc(24);
    free(kept);
    free(kept);
}

int main(void)
{
    keep_first();
    free_twice();
}
