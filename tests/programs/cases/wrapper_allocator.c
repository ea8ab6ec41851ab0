// about: Is linked to a library that wraps malloc, and builds calloc and realloc on its own malloc and free.
// build: -L. -Wl,--no-as-needed -l:wrapper_allocator.plugin.so -Wl,--as-needed -Wl,-rpath,$ORIGIN
// exit: 0
// live: keep_wrapped 2 500
// calls: keep_wrapped 3
// live: keep_from_library 1 70
#include "case.h"

void keep_from_library(void);

NOINLINE static void keep_wrapped(void)
{
    kept = calloc(2, 100);
    kept = malloc(1);
    kept = realloc(kept, 300);
}

int main(void)
{
    keep_wrapped();
    keep_from_library();
    return 0;
}
