// about: Allocates at every level of an endless recursion, so the fatal signal may come anywhere.
// exit: 139
// live: keep_first 1 77
#include "case.h"

#include <sys/resource.h>

static volatile int is_endless = 1;

KEEPER(keep_first, 77)

NOINLINE static void descend(void)
{
    void *volatile block = malloc(16);
    free(block);
    if (is_endless)
        descend();
    kept = NULL;
}

int main(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    setrlimit(RLIMIT_STACK, &(struct rlimit){256 << 10, 256 << 10});
    keep_first();
    descend();
}
