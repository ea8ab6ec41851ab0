/* Ten frames of one behaviour, named by the first argument. */
#include <panoheap/marks.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

void *load_samples(void);

KEPT static void *use(void *block) { return block; }

static char region[4096];

/* `use` keeps the mark from being a tail call, which would take these off the stack. */
KEPT static void push_command(size_t at)
{
    ph_mark_arena_alloc(region, region + at, 100);
    use(region);
}

KEPT static void pin_handle(size_t at)
{
    ph_mark_arena_alloc(region, region + at, 10);
    use(region);
}

/* Frame N holds N commands for a moment, and leaves one handle behind. */
static void use_arena(size_t frame)
{
    if (frame == 1)
        ph_mark_arena_create(region, "commands", region, sizeof region);
    pin_handle(10 * frame);
    for (size_t i = 0; i < frame; i++)
        push_command(1000 + 100 * i);
    ph_mark_arena_rewind(region, region + 1000);
    if (frame == 7)
        ph_mark_arena_alloc(region, NULL, 5000);
}

KEPT static void mix(int allocates)
{
    free(use(malloc(8)));
    ph_mark_no_alloc_begin("mixer callback");
    if (allocates)
        free(use(malloc(48)));
    ph_mark_no_alloc_end();
}

static void use_name(const char *name)
{
    ph_mark_system_push(name);
    ph_mark_point(name);
    use(malloc(1000));
    ph_mark_system_pop();
}

/* Goes over any small budget, and then waits until its input is closed. */
static void linger(size_t frame)
{
    char byte;
    ph_mark_system_push("audio");
    use(malloc(frame == 3 ? 1 << 20 : 1));
    ph_mark_system_pop();
    if (frame == 10 && read(STDIN_FILENO, &byte, 1) < 0)
        abort();
}

int main(int argc, char **argv)
{
    for (size_t frame = 1; argc > 1 && frame <= 10; frame++) {
        if (strcmp(argv[1], "arena") == 0)
            use_arena(frame);
        else if (strcmp(argv[1], "forbidden") == 0 || strcmp(argv[1], "allowed") == 0)
            mix(frame >= 4 && strcmp(argv[1], "forbidden") == 0);
        else if (strcmp(argv[1], "name") == 0)
            use_name(argv[2]);
        else if (strcmp(argv[1], "linger") == 0)
            linger(frame);
        else if (strcmp(argv[1], "sources") == 0)
            free(load_samples());
        ph_mark_frame();
    }
    return 0;
}
