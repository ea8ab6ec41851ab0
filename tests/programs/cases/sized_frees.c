// about: Releases blocks with C23's sized frees.
// exit: 0
// live: release_sized 0 0
// calls: release_sized 2
#include "case.h"

static void (*release)(void *, size_t), (*release_aligned)(void *, size_t, size_t);

NOINLINE static void release_sized(void)
{
    release(kept = malloc(40), 40);
    release_aligned(kept = aligned_alloc(64, 128), 64, 128);
    kept = NULL;
}

int main(void)
{
    release = dlsym(RTLD_DEFAULT, "free_sized");
    release_aligned = dlsym(RTLD_DEFAULT, "free_aligned_sized");
    release_sized();
    return 0;
}
