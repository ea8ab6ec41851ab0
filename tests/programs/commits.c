/* One game at many commits, for histories. Its systems are audio and render, and what they hold is
 * set by the arguments: AUDIO_BYTES [crash | leave-early]. With -DEDITED all of its code has other
 * addresses and lines. With -DUNTAGGED its systems are automatic. */
#include <panoheap/marks.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#ifdef UNTAGGED
#define ph_mark_system_push(name)
#define ph_mark_system_pop()
#endif

#ifndef MIXER
#define MIXER 30000
#endif

static void *volatile kept;

#ifdef EDITED
#line 500
__attribute__((used)) static void new_code(void) { __asm__ volatile(".skip 4000, 0x90"); }
#endif

__attribute__((noinline)) void load_sounds(size_t bytes)
{
    kept = malloc(bytes);
    kept = NULL;
}

__attribute__((noinline)) void open_mixer(void)
{
    kept = malloc(MIXER);
    kept = malloc(20000);
    kept = NULL;
}

__attribute__((noinline)) void load_textures(void)
{
    for (int i = 0; i < 20; i++)
        kept = malloc(100000);
    kept = NULL;
}

int main(int argc, char **argv)
{
    const char *ending = argc > 2 ? argv[2] : "";
    ph_mark_system_push("audio");
    load_sounds(argc > 1 ? strtoul(argv[1], NULL, 10) : 1);
    open_mixer();
    ph_mark_system_pop();
    ph_mark_frame();
    if (strcmp(ending, "crash") == 0)
        raise(SIGKILL);
    if (strcmp(ending, "leave-early") == 0)
        return 0;
    ph_mark_system_push("render");
    load_textures();
    ph_mark_system_pop();
    ph_mark_frame();
    return 0;
}
