// about: A signal handler forks at each instruction of the hooks, and the child goes on there too.
// build: -Wl,-z,now
// exit: 0
// calls: be_interrupted 300
#include "stepping.h"

#if !__GLIBC_PREREQ(2, 34)
#define _Fork fork
#endif

enum { ROUNDS = 300, BACKLOG = 2000 };

static int steps_left, gate[2];
static volatile sig_atomic_t is_child;

/* The children wait, so as to go on where their parent has since written other records. */
static void on_step(void)
{
    has_stepped_enough = steps_left-- == 0;
    if (!has_stepped_enough || _Fork() != 0)
        return;
    is_child = 1;
    if (close(gate[1]) != 0 || read(gate[0], &(char){0}, 1) != 0)
        _exit(1);
}

/* Takes the ring beyond its own segments, into those that all processes share. */
NOINLINE static void get_ahead_of_collector(void)
{
    for (int i = 0; i < BACKLOG; i++)
        free(kept = malloc(8));
}

NOINLINE static void be_interrupted(int steps)
{
    steps_left = steps;
    has_stepped_enough = 0;
    start_stepping();
    free(kept = malloc(100));
    stop_stepping();
}

int main(void)
{
    prepare_stepping(on_step);
    if (pipe(gate) != 0)
        err(1, "pipe");
    for (int round = 0; round < ROUNDS; round++) {
        get_ahead_of_collector();
        be_interrupted(round);
        if (is_child)
            _exit(0);
    }
    close(gate[1]);
    for (int status = 0; waitpid(-1, &status, WNOHANG) >= 0; get_ahead_of_collector())
        if (status)
            errx(1, "a child failed");
    return 0;
}
