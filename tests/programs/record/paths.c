/* Allocates at the ends of seeded call paths, and prints each path with its number of calls as a
 * folded stack. There are more than a thread can remember; some repeat, and some differ only far
 * out. Frames are of all shapes, and the paths run on the main stack and on two fibers in turn. */
#include <alloca.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

enum { KINDS = 5, DEPTH_MAX = 9, ROUNDS = 400, PATHS = 150, FIBER_BYTES = 6 << 20 };

typedef void step(const uint8_t *rest);
static step plain, tiny, vast, variable, aligned;
static step *const steps[KINDS] = {plain, tiny, vast, variable, aligned};
static const char *const names[KINDS] = {"plain", "tiny", "vast", "variable", "aligned"};

static uint64_t seed = 1;
static void *volatile sink;

static unsigned next(unsigned limit)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(seed >> 33) % limit;
}

/* No frame is written to, so old return addresses stay where they were. */
#define DEFINE_STEP(name, frame)                                                                   \
    __attribute__((noinline, noipa)) static void name(const uint8_t *rest)                         \
    {                                                                                              \
        frame;                                                                                     \
        if (*rest < KINDS)                                                                         \
            steps[*rest](rest + 1);                                                                \
        else                                                                                       \
            free(sink = malloc(1));                                                                \
        sink = NULL;                                                                               \
    }

DEFINE_STEP(plain, (void)0)
DEFINE_STEP(tiny, (void)0)
DEFINE_STEP(vast, char bytes[300000]; sink = bytes)
DEFINE_STEP(variable, sink = alloca(1 + 16 * next(3)))
DEFINE_STEP(aligned, _Alignas(64) char bytes[8]; sink = bytes; sink = alloca(1 + next(2)))

static void run_paths(void)
{
    static uint8_t path[DEPTH_MAX + 1];
    for (int i = 0; i < PATHS; i++) {
        unsigned depth = i % 4 ? DEPTH_MAX : 1 + next(DEPTH_MAX), calls = 1 + next(3);
        for (unsigned at = 0; at < DEPTH_MAX; at++)
            if (path[at] == KINDS || next(at < 2 ? 2 : 4) == 0)
                path[at] = (uint8_t)next(i % 2 ? KINDS : 2);
        path[depth] = KINDS;
        for (unsigned call = 0; call < calls; call++)
            steps[path[0]](path + 1);
        for (unsigned at = 0; at < depth; at++)
            printf("%s%s", at ? ";" : "", names[path[at]]);
        printf(" %u\n", calls);
    }
}

int main(void)
{
    static char stacks[2][FIBER_BYTES];
    static ucontext_t home, fiber;
    for (volatile int round = 0; round < ROUNDS; round++) {
        if (round % 3 == 2) {
            run_paths();
            continue;
        }
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = stacks[round % 3], .ss_size = FIBER_BYTES};
        fiber.uc_link = &home;
        makecontext(&fiber, run_paths, 0);
        swapcontext(&home, &fiber);
    }
    return 0;
}
