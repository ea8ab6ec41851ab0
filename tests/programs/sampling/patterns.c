/* Many independent copies of each way to use memory, each a system of its own, over 40 frames.
 * Every run makes the same calls, so a full recording has the true figures. The sizes suit
 * --sample=16KiB. */
#include <panoheap/marks.h>

#include <stdio.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline, noipa))

enum { COPIES = 50, FRAMES = 40, SLOTS = 200, SAMPLE_BYTES = 16 << 10, PADDING_BYTES = 16 };

typedef struct {
    void *slots[SLOTS];
    unsigned next;
} ring;

static void *volatile kept;

static void replace(ring *own, unsigned slots, void *block)
{
    void **slot = &own->slots[own->next++ % slots];
    free(*slot);
    *slot = block;
}

static size_t random_size(size_t most)
{
    static unsigned state = 1;
    state = state * 1664525 + 1013904223;
    return (state >> 8) % most;
}

NOINLINE static void first_of_period(void) { kept = malloc(SAMPLE_BYTES / 16 - PADDING_BYTES); }
NOINLINE static void rest_of_period(void) { kept = malloc(SAMPLE_BYTES * 3 / 16 - PADDING_BYTES); }

/* One round is exactly one mean distance, so a fixed stride would always hit the same call. */
static void periodic(ring *own, int frame)
{
    (void)own, (void)frame;
    for (int round = 0; round < 2; round++) {
        first_of_period();
        for (int i = 0; i < 5; i++)
            rest_of_period();
    }
}

static void mixed(ring *own, int frame)
{
    (void)own, (void)frame;
    for (int i = 0; i < 6; i++)
        kept = calloc(1, random_size(64 << 2 * i));
}

/* About 3 samples. */
static void few(ring *own, int frame)
{
    (void)own, (void)frame;
    for (int i = 0; i < 5; i++)
        kept = malloc(256);
}

/* The true level is flat, so the highest estimate is well above it. */
static void churning(ring *own, int frame)
{
    (void)frame;
    for (int i = 0; i < 200; i++)
        replace(own, 200, malloc(2000));
}

/* Growth on top of much that stays, while a part comes and goes. */
static void growing(ring *own, int frame)
{
    for (int i = 0; frame == 0 && i < 400; i++)
        kept = malloc(8000);
    for (int i = 0; i < 20; i++)
        replace(own, 100, malloc(1500));
    for (int i = 0; i < 10; i++)
        kept = malloc(1200);
}

/* A flat level again, of which only a part comes and goes. */
static void settled(ring *own, int frame)
{
    for (int i = 0; frame == 0 && i < 400; i++)
        kept = malloc(8000);
    for (int i = 0; i < 100; i++)
        replace(own, 20, malloc(4000));
}

static void resized(ring *own, int frame)
{
    (void)frame;
    for (int i = 0; i < 20; i++)
        own->slots[i] = realloc(own->slots[i], 100 + random_size(SAMPLE_BYTES * 3 / 2));
}

static void empty(ring *own, int frame)
{
    (void)frame;
    for (int i = 0; i < 400; i++)
        replace(own, 1, malloc(0));
}

int main(void)
{
    static const struct {
        const char *name;
        void (*step)(ring *own, int frame);
    } patterns[] = {{"periodic", periodic}, {"mixed", mixed},     {"few", few},
                    {"churning", churning}, {"growing", growing}, {"settled", settled},
                    {"resized", resized},   {"empty", empty}};
    enum { PATTERNS = sizeof patterns / sizeof *patterns };
    static ring rings[PATTERNS][COPIES];
    for (int frame = 0; frame < FRAMES; frame++) {
        for (int i = 0; i < PATTERNS * COPIES; i++) {
            char name[32];
            snprintf(name, sizeof name, "%s %d", patterns[i / COPIES].name, i % COPIES);
            ph_mark_system_push(name);
            patterns[i / COPIES].step(&rings[i / COPIES][i % COPIES], frame);
            ph_mark_system_pop();
        }
        ph_mark_frame();
    }
    return 0;
}
