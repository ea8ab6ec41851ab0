/* A headless game: tick N holds N KiB. The second half of its ticks run on another thread. */
#include "cases/case.h"

enum { TICKS = 400 };

NOINLINE static void game_tick(size_t tick)
{
    kept = malloc(tick << 10);
    free(kept);
    kept = NULL;
}

static void *second_half(void *unused)
{
    for (size_t tick = TICKS / 2 + 1; tick <= TICKS; tick++)
        game_tick(tick);
    return unused;
}

int main(void)
{
    pthread_t thread;
    for (size_t tick = 1; tick <= TICKS / 2; tick++)
        game_tick(tick);
    pthread_create(&thread, NULL, second_half, NULL);
    pthread_join(thread, NULL);
    return 0;
}
