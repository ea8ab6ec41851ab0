/* A game whose panorama is known in advance.
 * usage: known FRAMES [tidy|overrun|forbidden]
 * The first 100 frames are busy, and the frame three quarters through holds 32 MiB for a moment. */
#include <panoheap/marks.h>

#include <stdlib.h>
#include <string.h>

#define SITE __attribute__((noinline, noclone)) static void

enum { BUSY_FRAMES = 100, PINS = 200, MIB = 1 << 20 };

static void *volatile world, *volatile handed, *volatile passing;
static void *volatile pins[PINS], *volatile fillers[PINS];
static char arena[4096];

SITE load_world(void) { world = malloc(MIB); }
SITE pin_page(int i) { pins[i] = malloc(64); }
SITE fill_page(int i) { fillers[i] = malloc(8000); }
SITE lose_name(void) { passing = malloc(256); }

SITE use_scratch(void)
{
    passing = malloc(100);
    free(passing);
}

SITE hand_over(void)
{
    free(handed);
    handed = malloc(3000);
}

SITE decode_music(void)
{
    ph_mark_system_push("audio");
    passing = malloc(32 * (size_t)MIB);
    free(passing);
    ph_mark_system_pop();
}

SITE spill(volatile size_t size)
{
    volatile char *block = malloc(size);
    block[size] = 'x';
    free((void *)block);
}

SITE load(void)
{
    ph_mark_system_push("world");
    load_world();
    for (int i = 0; i < PINS; i++) {
        pin_page(i);
        fill_page(i);
    }
    ph_mark_system_pop();
    ph_mark_arena_create(arena, "sparks", arena, sizeof arena);
    ph_mark_arena_alloc(arena, arena, 1024);
}

SITE play(long frame, const char *mode)
{
    for (volatile int i = 0; i < (strcmp(mode, "tidy") == 0 ? 1 : 5); i++)
        use_scratch();
    hand_over();
    if (strcmp(mode, "tidy") != 0)
        lose_name();
    if (frame == 20 && strcmp(mode, "overrun") == 0)
        spill(24);
    if (frame == 20 && strcmp(mode, "forbidden") == 0) {
        ph_mark_no_alloc_begin("mixer");
        use_scratch();
        ph_mark_no_alloc_end();
    }
    for (int i = 0; frame == 90 && i < PINS; i++)
        free(fillers[i]);
    if (frame == 90)
        ph_mark_point("unloaded");
}

int main(int argc, char **argv)
{
    long frames = strtol(argv[1], NULL, 10);
    const char *mode = argc > 2 ? argv[2] : "";
    load();
    for (long frame = 1; frame <= frames; frame++) {
        ph_mark_system_push("game");
        if (frame <= BUSY_FRAMES)
            play(frame, mode);
        ph_mark_system_pop();
        if (frame == frames * 3 / 4 && strcmp(mode, "tidy") != 0)
            decode_music();
        ph_mark_frame();
    }
    free(world);
    free(handed);
    for (int i = 0; i < PINS; i++)
        free(pins[i]);
    return 0;
}
