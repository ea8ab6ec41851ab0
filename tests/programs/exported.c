/* Ten frames whose figures are known, for the exports. Each frame churns 10 blocks of 100 bytes and
 * leaks 1000; frame 4 briefly holds 50,000 more. The first argument names a system and a mark. */
#include <panoheap/marks.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile kept;

static inline __attribute__((always_inline)) void inlined_leak(void) { kept = malloc(1000); }

__attribute__((noinline)) void leak(void) { inlined_leak(); }

__attribute__((noinline)) void churn(void)
{
    for (int i = 0; i < 5; i++) {
        free(kept = malloc(100));
        free(kept = calloc(1, 100));
    }
    kept = NULL;
}

__attribute__((noinline)) void spike(void)
{
    free(kept = malloc(50000));
    kept = NULL;
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "audio";
    for (int frame = 1; frame <= 10; frame++) {
        ph_mark_system_push("particles");
        churn();
        ph_mark_system_pop();
        ph_mark_system_push(name);
        leak();
        if (frame == 4) {
            ph_mark_point(name);
            spike();
        }
        ph_mark_system_pop();
        usleep(3000);
        ph_mark_frame();
    }
    return 0;
}
