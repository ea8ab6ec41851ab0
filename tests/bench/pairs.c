/* For attach.py: allocates without pause. At each byte of its input it prints the nanoseconds of a
 * malloc and free in its fastest lap since the last. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { PAIRS = 10000 };

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

int main(void)
{
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    for (double shortest_ns = 1e9;;) {
        double start_ns = now_ns();
        for (int i = 0; i < PAIRS; i++) {
            void *volatile block = malloc(32);
            free(block);
        }
        double lap_ns = now_ns() - start_ns;
        shortest_ns = lap_ns < shortest_ns ? lap_ns : shortest_ns;
        char letter;
        ssize_t got = read(STDIN_FILENO, &letter, 1);
        if (got == 0)
            return 0;
        if (got > 0) {
            dprintf(STDOUT_FILENO, "%f\n", shortest_ns / PAIRS);
            shortest_ns = 1e9;
        }
    }
}
