/* A game that reaches its allocator and its window in every way. Command 1 makes it run a known
 * scene, 2 exit with status 3, 3 crash, 4 run itself anew, and 5 check that it is unhooked. */
#include "running.h"

#include <csignal>
#include <dlfcn.h>
#include <panoheap/marks.h>
#include <string>

#define SITE extern "C" __attribute__((noinline))

extern "C" void SDL_GL_SwapWindow(void *window);

static void *(*volatile copied_malloc)(size_t);
static void (*volatile copied_free)(void *), (*volatile copied_present)(void *);
static void (*volatile initial_free)(void *) = free;
static void (*volatile *free_in_heap)(void *), (*volatile * present_in_heap)(void *);
static void *earlier[100];

SITE void leaks() { keep(malloc(1001)); }
SITE void leaks_through_copy() { keep(copied_malloc(2001)); }
SITE void leaks_through_libc()
{
    keep(strdup(static_cast<char *>(keep(const_cast<char *>("text")))));
}
SITE void leaks_through_new() { keep(new char[4001]); }

SITE void maps() { keep(mmap(nullptr, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); }

SITE void frees_everything(void (*plugin_frees)(void *))
{
    copied_free(keep(malloc(10)));
    initial_free(keep(malloc(20)));
    plugin_frees(keep(malloc(30)));
    fclose(fopen("/dev/null", "r"));
    delete static_cast<std::string *>(keep(new std::string(100, 'x')));
}

SITE void frees_through_heap()
{
    for (int i = 0; i < 2; i++)
        (*free_in_heap)(keep(malloc(777)));
}

/* As if this arena had been created before attaching. */
static void use_names()
{
    static char earlier_arena;
    ph_mark_arena_alloc(&earlier_arena, &earlier_arena, 1);
    ph_mark_system_push("audio");
    free(keep(malloc(1)));
    ph_mark_system_pop();
}

SITE void tick() { keep(nullptr); }

static void play_scene(const std::string &mode)
{
    void *plugin = dlopen("./plugin.so", RTLD_LAZY);
    CHECK(plugin);
    static char arena;
    ph_mark_point("scene");
    ph_mark_arena_create(&arena, "level", nullptr, 1000);
    ph_mark_arena_alloc(&arena, &arena, 100);
    for (int frame = 0; frame < 20; frame++) {
        leaks();
        leaks_through_copy();
        leaks_through_libc();
        leaks_through_new();
        maps();
        reinterpret_cast<void *(*)()>(dlsym(plugin, "plugin_leaks"))();
        frees_everything(reinterpret_cast<void (*)(void *)>(dlsym(plugin, "plugin_frees")));
        if (mode == "hidden_free")
            frees_through_heap();
        if (mode == "names")
            use_names();
        if (mode != "replaces" || frame < 5) {
            free(earlier[frame]);
            earlier[frame] = mode == "replaces" ? malloc(100000) : nullptr;
        }
        tick();
        if (mode == "hidden_present")
            (*present_in_heap)(&arena);
        else
            (frame % 2 ? copied_present : SDL_GL_SwapWindow)(&arena);
    }
    CHECK(dlclose(plugin) == 0);
}

/* The loader calls this, so no thread can be borrowed until it is done, even after an exec. */
static void fill_earlier()
{
    for (void *&block : earlier)
        block = memset(malloc(100000), 1, 100000);
}
__attribute__((section(".preinit_array"), used)) static void (*fills_earlier)() = fill_earlier;

int main(int, char **argv)
{
    open_flags(argv[1]);
    copied_malloc = reinterpret_cast<void *(*)(size_t)>(dlsym(RTLD_DEFAULT, "malloc"));
    copied_free = reinterpret_cast<void (*)(void *)>(dlsym(RTLD_DEFAULT, "free"));
    copied_present = reinterpret_cast<void (*)(void *)>(dlsym(RTLD_DEFAULT, "SDL_GL_SwapWindow"));
    free_in_heap = new decltype(copied_free)(copied_free);
    present_in_heap = new decltype(copied_present)(copied_present);
    void (*const own_free)(void *) = *free_in_heap;
    while (goes_on()) {
        uint64_t command = flags->command;
        if (command == 1)
            play_scene(argv[2]);
        if (command == 2)
            return 3;
        if (command == 3)
            raise(SIGSEGV);
        if (command == 5)
            CHECK(copied_free == own_free && !ph_mark_is_recording());
        if (command)
            flags->command = 0;
        if (command == 4)
            execv("/proc/self/exe", argv);
        for (int i = 0; i < 100; i++)
            free(keep(malloc(5000)));
        usleep(1000);
    }
    return finish();
}
