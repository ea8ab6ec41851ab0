/* usage: scale EVENTS LIVE STACK_BITS FRAMES
 *
 * Keeps LIVE blocks, from 2^STACK_BITS distinct stacks, and then churns until it has made EVENTS
 * calls in FRAMES frames. One call in 64 replaces a random long-lived block. Prints the most memory
 * that its parent, the collector, has had, in KiB. */
#include <panoheap/marks.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SHORT_LIVED = 256 };

static void *left(uint64_t path, unsigned depth);
static void *right(uint64_t path, unsigned depth);

/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared */
#define DEFINE_BRANCH(name, size)                                                                  \
    __attribute__((noinline)) static void *name(uint64_t path, unsigned depth)                     \
    {                                                                                              \
        void *volatile block = !depth                    ? malloc(size)                            \
                               : path >> (depth - 1) & 1 ? left(path, depth - 1)                   \
                                                         : right(path, depth - 1);                 \
        return block;                                                                              \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_BRANCH(left, 16)
DEFINE_BRANCH(right, 24)

static void print_collector_memory(void)
{
    char path[48], line[128];
    snprintf(path, sizeof path, "/proc/%d/status", getppid());
    FILE *status = fopen(path, "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            printf("%lu\n", strtoul(line + 6, NULL, 10));
    if (status)
        fclose(status);
}

int main(int argc, char **argv)
{
    static void *short_lived[SHORT_LIVED], **long_lived;
    uint64_t numbers[4], random = 1;
    for (int i = 0; i < 4; i++)
        if (argc != 5 || !(numbers[i] = strtoull(argv[i + 1], NULL, 10)))
            return 2;
    uint64_t live = numbers[1], frames = numbers[3], pairs = (numbers[0] - live) / 2 / frames;
    unsigned depth = (unsigned)numbers[2];

    long_lived = calloc(live, sizeof *long_lived);
    for (uint64_t i = 0; long_lived && i < live; i++)
        long_lived[i] = left(i, depth);
    for (uint64_t frame = 0, call = 0; long_lived && frame < frames; frame++) {
        for (uint64_t i = 0; i < pairs; i++, call++) {
            random = random * 6364136223846793005u + 1442695040888963407u;
            void **slot =
                call % 64 ? &short_lived[call % SHORT_LIVED] : &long_lived[(random >> 24) % live];
            free(*slot);
            *slot = right(call % 4, 2);
        }
        ph_mark_frame();
    }
    usleep(200000);
    print_collector_memory();
    return 0;
}
