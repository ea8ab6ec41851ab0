// about: Resizes blocks through jemalloc's own entry points, one of them held in a table.
// build: -ljemalloc -no-pie
// exit: 0
// live: keep_resized 1 9000
// live: keep_expanded 1 110
// live: release_from_table 0 0
#include "case.h"

#include <jemalloc/jemalloc.h>

static void (*volatile release)(void *, size_t, int) = sdallocx;

NOINLINE static void keep_resized(void) { kept = rallocx(mallocx(10, MALLOCX_ZERO), 9000, 0); }

NOINLINE static void keep_expanded(void)
{
    kept = mallocx(100, 0);
    if (xallocx(kept, 110, 0, 0) < 110 || xallocx(kept, 1 << 20, 0, 0) >= 1 << 20)
        errx(1, "the first must fit its size class, and the second not");
}

NOINLINE static void release_from_table(void)
{
    release(kept = mallocx(64, 0), 64, 0);
    kept = NULL;
}

int main(void)
{
    keep_resized();
    keep_expanded();
    release_from_table();
    return 0;
}
