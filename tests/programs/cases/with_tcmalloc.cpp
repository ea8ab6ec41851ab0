// about: Is linked to tcmalloc, and mixes its own entry points with malloc and operator new.
// build: -ltcmalloc_minimal
// exit: 0
// own: keep_own 2 700
// own: keep_standard 2 3000
// own: mix_interfaces 0 0
#include "case.h"

#include <gperftools/tcmalloc.h>

NOINLINE static void keep_own()
{
    kept = tc_realloc(tc_malloc(1), 400);
    kept = tc_new(300);
}

NOINLINE static void keep_standard()
{
    kept = malloc(1000);
    kept = new char[2000];
    if (tc_malloc_size(kept) < 2000)
        errx(1, "the block did not come from tcmalloc");
}

NOINLINE static void mix_interfaces()
{
    tc_free(kept = malloc(10));
    free(kept = tc_calloc(2, 10));
    tc_delete(kept = ::operator new(30));
    kept = nullptr;
}

int main()
{
    keep_own();
    keep_standard();
    mix_interfaces();
}
