/* Allocates from 2^15 different stacks, in 3,000 systems, with a mark in each frame. */
#include <panoheap/marks.h>

#include <stdio.h>
#include <stdlib.h>

static void *volatile kept;
static volatile int turns;

static void left(unsigned path, int depth);
static void right(unsigned path, int depth);

#define BRANCH(name, step)                                                                         \
    __attribute__((noinline, noclone)) static void name(unsigned path, int depth)                  \
    {                                                                                              \
        if (depth)                                                                                 \
            (path & 1 ? left : right)(path >> 1, depth - 1);                                       \
        else                                                                                       \
            kept = malloc(16);                                                                     \
        turns += (step);                                                                           \
    }

BRANCH(left, 1)
BRANCH(right, 2)

int main(void)
{
    for (unsigned path = 0; path < 1 << 15; path++) {
        char name[32];
        snprintf(name, sizeof name, "system %u", path % 3000);
        ph_mark_system_push(name);
        left(path, 15);
        ph_mark_system_pop();
        ph_mark_point(name);
        ph_mark_frame();
    }
    return 0;
}
