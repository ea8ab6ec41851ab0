/* A game of 100 frames with known figures. Its argument is how many blocks of 1 KiB it leaks in
 * each frame. */
#include <panoheap/marks.h>

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define NOINLINE __attribute__((noinline, noipa))

enum { FRAMES = 100, ENTITIES = 40000, ENTITY_BYTES = 500, SCRATCH_BLOCKS = 2000 };

static void *entities[ENTITIES];
static void *volatile kept;

NOINLINE static void load_entities(void)
{
    for (int i = 0; i < ENTITIES; i++)
        entities[i] = memset(malloc(ENTITY_BYTES), 1, ENTITY_BYTES);
}

NOINLINE static void load_atlas(void) { kept = memset(malloc(8 << 20), 1, 8 << 20); }

NOINLINE static void leak(int blocks)
{
    for (int i = 0; i < blocks; i++)
        kept = malloc(1024);
}

NOINLINE static void use_scratch(void)
{
    for (int i = 0; i < SCRATCH_BLOCKS; i++)
        free(kept = malloc(200));
}

NOINLINE static void name_sparks(void) { kept = malloc(120); }
NOINLINE static void name_level(void) { kept = malloc(20); }

static void *unload_entities(void *unused)
{
    for (int i = 0; i < ENTITIES; i++)
        free(entities[i]);
    return unused;
}

#define IN_SYSTEM(name, call) (ph_mark_system_push(name), call, ph_mark_system_pop())

int main(int argc, char **argv)
{
    static char arena[4096];
    ph_mark_arena_create(arena, "sparks", arena, sizeof arena);
    ph_mark_arena_alloc(arena, arena, 100);
    kept = mmap(NULL, 65536, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    IN_SYSTEM("entities", load_entities());
    IN_SYSTEM("atlas", load_atlas());
    IN_SYSTEM("tiny", kept = malloc(0));
    IN_SYSTEM("sparks", name_sparks());
    name_level();
    if (getenv("MARKS_LOADED"))
        ph_mark_point("loaded");
    for (int frame = 0; frame < FRAMES; frame++) {
        IN_SYSTEM("leaky", leak(argc > 1 ? atoi(argv[1]) : 0));
        IN_SYSTEM("scratch", use_scratch());
        ph_mark_frame();
    }
    pthread_t thread;
    pthread_create(&thread, NULL, unload_entities, NULL);
    pthread_join(thread, NULL);
    return 0;
}
