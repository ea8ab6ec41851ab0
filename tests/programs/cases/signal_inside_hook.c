// about: A signal handler allocates at every instruction of malloc's, realloc's and free's hooks.
// build: -Wl,-z,now
// exit: 0
// live: keep_from_handler 1000 24000
// live: borrow_in_handler 0 0
// own: keep_interrupted 3 6000
#include "stepping.h"

enum { KEPT = 1000 };

static int steps;

KEEPER(keep_from_handler, 24)

NOINLINE static void borrow_in_handler(void)
{
    void *volatile block = malloc(48);
    free(block);
}

static void on_step(void)
{
    borrow_in_handler();
    if (steps++ < KEPT)
        keep_from_handler();
}

NOINLINE static void keep_interrupted(int is_stepped)
{
    if (is_stepped)
        start_stepping();
    void *volatile block = malloc(100);
    free(block);
    block = malloc(100);
    kept = realloc(block, 2000);
    stop_stepping();
}

int main(void)
{
    prepare_stepping(on_step);
    for (volatile int round = 0; round < 3; round++)
        keep_interrupted(round);
    if (steps < 200)
        errx(1, "only %d instructions were interrupted", steps);
    while (steps++ < KEPT)
        keep_from_handler();
    return 0;
}
