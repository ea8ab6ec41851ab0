/* hurried rare|busy|soon [bug]: frees small blocks as fast as it can, and writes to freed ones:
 *
 *   rare  once, to a block of a site that frees nothing else, 10,000 frees later
 *   busy  to many blocks of the busiest site, 10,000 frees later
 *   soon  once, to a block of the busiest site, 100 frees later */
#include "cases/case.h"

#include <stdbool.h>

enum {
    WARM_UP = 400000,
    LATER = 10000,
    SOON = 100,
    MANY = 1000,
    BUSY_BYTES = 40,
    VICTIM_BYTES = 600
};

static char *volatile stale[MANY];

/* All frees have one stack. The first `victims` have a size that nothing reuses. */
NOINLINE static void churn(int count, int victims)
{
    for (int i = 0; i < count; i++) {
        char *volatile block = malloc(i < victims ? VICTIM_BYTES : BUSY_BYTES);
        if (i < victims)
            stale[i] = block;
        free(block);
    }
}

NOINLINE static void drop_rare(void)
{
    stale[0] = malloc(VICTIM_BYTES);
    free(stale[0]);
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    bool is_rare = strcmp(argv[1], "rare") == 0, is_busy = strcmp(argv[1], "busy") == 0;
    int victims = is_busy ? MANY : 1;
    volatile int rounds = 2; /* so that one call makes both */
    for (int round = 0; round < rounds; round++) {
        if (round && is_rare)
            drop_rare();
        volatile int count = !round ? WARM_UP : is_rare || is_busy ? LATER : SOON;
        volatile int first = round && !is_rare ? victims : 0;
        churn(count, first);
    }
    for (int i = 0; argc > 2 && i < victims; i++)
        stale[i][VICTIM_BYTES / 2] = 'A';
    _exit(0);
}
