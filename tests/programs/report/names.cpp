// Gives its arguments as names to systems, marks, arenas and threads. It also has a very long
// function name, and markup for the name of a source file.
#include <panoheap/marks.h>

#include <cstdlib>
#include <map>
#include <pthread.h>
#include <string>
#include <vector>

static void *volatile kept;

template <typename T> __attribute__((noinline)) void fill_inventory(T &) { kept = malloc(5000); }

static void *work(void *name)
{
    pthread_setname_np(pthread_self(),
                       std::string(static_cast<char *>(name)).substr(0, 15).c_str());
    kept = malloc(10);
    return nullptr;
}

extern "C" void load_skin();

int main(int argc, char **argv)
{
    std::map<std::string, std::vector<std::string>> inventory;
    for (int i = 1; i < argc; i++) {
        ph_mark_point(argv[i]);
        ph_mark_system_push(argv[i]);
        load_skin();
        fill_inventory(inventory);
        ph_mark_system_pop();
        ph_mark_arena_create(argv[i], argv[i], argv[i], 1);
        ph_mark_arena_alloc(argv[i], argv[i], 1);
        pthread_t thread;
        pthread_create(&thread, nullptr, work, argv[i]);
        pthread_join(thread, nullptr);
        ph_mark_frame();
    }
}

#line 1 "<img src=x onerror=alert(1)>.cpp"
extern "C" __attribute__((noinline)) void load_skin() { kept = malloc(100000); }
