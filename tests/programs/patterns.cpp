// patterns NAME...: 200 frames of each named way to use the heap.
#include <cstdlib>
#include <panoheap/marks.h>
#include <string>
#include <vector>

#define SITE extern "C" __attribute__((noipa))

static int frame;

SITE void *use(void *block) { return block; }

SITE void scratch()
{
    for (int i = 1; i <= 10; i++)
        free(use(malloc(frame == 50 ? 1000 : 100 * i)));
}

SITE void handed_over()
{
    static void *old[5];
    for (int i = 0; i < 5; i++) {
        free(old[i]);
        old[i] = use(malloc(16 + 16 * i));
    }
}

// 3 a frame for 11 frames, so 33 at once.
SITE void bullets()
{
    static void *live[11][3];
    for (void *&block : live[frame % 11]) {
        free(block);
        block = use(malloc(40));
    }
}

SITE void by_realloc()
{
    static void *buffer;
    buffer = use(realloc(buffer, 64 * frame));
}

SITE void by_vector()
{
    std::vector<int> numbers;
    for (int i = 0; i < 1024; i++)
        numbers.push_back(i); // NOLINT(performance-inefficient-vector-operation): the pattern
    use(numbers.data());
}

SITE void reserved()
{
    static std::vector<int> numbers;
    numbers.clear();
    numbers.reserve(1024);
    for (int i = 0; i < 1024; i++)
        numbers.push_back(i);
}

// A new block and then the free of an old one, in sizes that go nowhere.
SITE void replaced()
{
    static void *current;
    for (int i = 0; i < 5; i++) {
        void *next = use(malloc(16 + rand() % 1000));
        free(current);
        current = next;
    }
}

// The buffer lives on, although each of its blocks lasts one frame.
SITE void refitted()
{
    static void *buffer;
    buffer = use(realloc(buffer, 500));
}

// Unrolling gives the one call ten stacks, and only one of them keeps blocks.
static inline __attribute__((always_inline)) void keep_a_few(size_t step)
{
#pragma GCC unroll 10
    for (int i = 0; i < 10; i++) {
        void *block = use(malloc(64 + step * i));
        if (i || frame % 50 != 10)
            free(block);
    }
}

SITE void escapes() { keep_a_few(8); }
SITE void escapes_one_size() { keep_a_few(0); }

SITE void *make_message(size_t size) { return use(malloc(size)); }
SITE void chat() { free(make_message(100)); }
SITE void status() { free(make_message(200)); }
SITE void archive() { use(make_message(300)); }

SITE void grouped()
{
    chat();
    status();
    use(nullptr);
}

SITE void mixed()
{
    chat();
    if (frame % 100 == 0)
        archive();
    use(nullptr);
}

SITE void loading()
{
    for (int i = 0; frame == 1 && i < 5000; i++)
        free(use(malloc(64)));
}

SITE void rare()
{
    if (frame % 20 == 0)
        free(use(malloc(64)));
}

SITE void leaking() { use(malloc(64)); }

SITE void huge()
{
    for (int i = 0; i < 2; i++)
        free(use(malloc((200 << 20) + i)));
}

int main(int argc, char **argv)
{
#define ENTRY(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }
    const std::pair<std::string, void (*)()> all[] = {ENTRY(scratch),   ENTRY(handed_over),
                                                      ENTRY(bullets),   ENTRY(by_realloc),
                                                      ENTRY(by_vector), ENTRY(reserved),
                                                      ENTRY(replaced),  ENTRY(refitted),
                                                      ENTRY(escapes),   ENTRY(escapes_one_size),
                                                      ENTRY(grouped),   ENTRY(mixed),
                                                      ENTRY(loading),   ENTRY(rare),
                                                      ENTRY(leaking),   ENTRY(huge)};
    for (frame = 1; frame <= 200; frame++) {
        for (const auto &[name, run] : all)
            for (int i = 1; i < argc; i++)
                if (name == argv[i])
                    run();
        ph_mark_frame();
    }
}
