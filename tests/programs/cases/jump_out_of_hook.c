// about: A signal handler leaves malloc's hook by longjmp, from every third instruction in turn.
// build: -Wl,-z,now
// exit: 0
// live: keep_after_jump 150 4500
// live: carry_on 150 4500
#include "stepping.h"

#include <setjmp.h>

static sigjmp_buf escape;
static int steps_left;

KEEPER(keep_after_jump, 30)

static void on_step(void)
{
    if (steps_left-- == 0)
        siglongjmp(escape, 1);
}

NOINLINE static void be_interrupted(void)
{
    start_stepping();
    kept = malloc(100);
    stop_stepping();
}

NOINLINE static void carry_on(void)
{
    keep_after_jump();
    kept = NULL;
}

int main(void)
{
    prepare_stepping(on_step);
    for (volatile int round = 0; round < 150; round++) {
        steps_left = 3 * round;
        if (!sigsetjmp(escape, 1))
            be_interrupted();
        carry_on();
    }
    return 0;
}
