/* usage: long play | fork | hoard BLOCKS | measure COMMAND...
 *
 * `play` makes 400 frames of calls, and `fork` makes them in a child that inherits blocks. `hoard`
 * keeps that many blocks for a frame. `measure` prints a command's peak memory in KiB; its own
 * parent's would count too. */
#include <fcntl.h>
#include <panoheap/marks.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

enum { FRAMES = 400, OLD_BLOCKS = 100, CALLS_A_FRAME = 1000 };

KEPT static void *use(void *block) { return block; }
KEPT static void *load_early(size_t size) { return use(malloc(size)); }
KEPT static void show_intro(void) { free(use(malloc(5000))); }
KEPT static void *spawn(size_t size) { return use(malloc(size)); }

static void play(void **old)
{
    static void *recent[16];
    show_intro();
    for (size_t frame = 1; frame <= FRAMES; frame++) {
        for (size_t i = 0; i < CALLS_A_FRAME; i++)
            free(use(malloc(i)));
        free(recent[frame % 16]);
        recent[frame % 16] = spawn(1000 + frame * 7 % 300);
        if (frame % 5 == 0)
            old[frame / 5] = realloc(old[frame / 5], frame % 10 ? frame : 0);
        if (frame == FRAMES - 20)
            ph_mark_point("late");
        ph_mark_frame();
        usleep(1000); /* the collector writes a checkpoint piece by piece, as time passes */
    }
}

static void hoard(size_t count)
{
    void **list = NULL;
    for (void **node; count-- && (node = use(malloc(sizeof *node))); list = node)
        *node = list;
    ph_mark_frame();
    for (void **next; list; list = next) {
        next = *list;
        free(list);
    }
}

static int measure(char **command)
{
    if (!fork()) {
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        execv(command[0], command);
        _exit(127);
    }
    int status;
    struct rusage usage;
    wait3(&status, 0, &usage);
    printf("%ld\n", usage.ru_maxrss);
    return status != 0;
}

int main(int argc, char **argv)
{
    static void *old[OLD_BLOCKS];
    if (argc > 2 && strcmp(argv[1], "measure") == 0)
        return measure(argv + 2);
    if (argc > 2) {
        hoard(strtoul(argv[2], NULL, 10));
        return 0;
    }
    for (size_t i = 0; i < OLD_BLOCKS; i++)
        old[i] = load_early(100 + i);
    if (strcmp(argv[1], "fork") == 0 && fork())
        wait(NULL);
    else
        play(old);
    return 0;
}
