// A game of 100 frames whose every allocation is known. Arguments: MiB of sound, and bullets in a
// frame. With CLEAN nothing leaks; with NO_FRAMES it is headless; SHIFT moves all of its code.
#include <cstdint>
#include <cstdlib>
#include <panoheap/marks.h>
#include <pthread.h>
#include <sys/mman.h>
#include <vector>

#define KEPT __attribute__((noipa))

static const size_t MIB = 1 << 20;

KEPT static void *use(void *block) { return block; }

#ifdef SHIFT
KEPT int shift(int x) { return x * x * x + SHIFT; }
#line 500
#endif

namespace Memory
{
KEPT void *alloc_static(size_t size) { return use(malloc(size)); }
} // namespace Memory

namespace core
{
KEPT void *obtain(size_t size) { return use(malloc(size)); }
} // namespace core

namespace audio
{
KEPT void *load_bank(size_t mib) { return use(Memory::alloc_static(mib * MIB)); }
} // namespace audio

namespace render
{
KEPT void *load_textures() { return use(Memory::alloc_static(64 * MIB)); }
KEPT void *load_font() { return use(core::obtain(5000)); }
} // namespace render

namespace physics
{
template <typename T> struct Solver {
    KEPT static void step(int bullets)
    {
        std::vector<T> contacts(10);
        use(contacts.data());
        for (int i = 0; i < bullets; i++)
            free(use(Memory::alloc_static(64)));
    }
};
} // namespace physics

namespace ai
{
KEPT void *remember() { return use(Memory::alloc_static(1000)); }
} // namespace ai

namespace level
{
KEPT void *load_props() { return use(malloc(7000)); }
KEPT void *spawn_wave() { return use(malloc(300)); }
} // namespace level

KEPT static void *stream_music(void *)
{
    pthread_setname_np(pthread_self(), "mixer-1");
    free(use(malloc(12345)));
    return nullptr;
}

KEPT static void *map_scratch()
{
    return use(mmap(nullptr, 8 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

KEPT static void ask_too_much() { free(use(malloc(SIZE_MAX / 2))); }

static void *bank, *props[2], *waves[10], *scratch;

KEPT static void play(int frame, size_t sound_mib, int bullets)
{
    physics::Solver<double>::step(bullets);
#ifdef CLEAN
    free(ai::remember());
#else
    ai::remember();
#endif
    // A sawtooth, which grows in nine frames of ten and is no leak.
    waves[(frame - 1) % 10] = level::spawn_wave();
    for (int i = 0; frame % 10 == 0 && i < 10; i++)
        free(waves[i]);

    if (frame == 5) {
        pthread_t mixer;
        pthread_create(&mixer, nullptr, stream_music, nullptr);
        pthread_join(mixer, nullptr);
        free(render::load_font());
    } else if (frame == 10) {
        free(render::load_textures());
    } else if (frame == 20) {
        ph_mark_point("level 1");
        props[0] = level::load_props();
    } else if (frame == 30) {
        ph_mark_point("level 1 gone");
        ph_mark_point("level 2");
        props[1] = level::load_props();
    } else if (frame == 40) {
        bank = audio::load_bank(sound_mib);
    } else if (frame == 60) {
        free(bank);
        scratch = map_scratch();
    } else if (frame == 70) {
        munmap(static_cast<char *>(scratch) + MIB, 2 * MIB);
        ask_too_much();
    } else if (frame == 80) {
        ph_system_scope tag("cutscene");
        free(audio::load_bank(1));
    } else if (frame == 90 || frame == 95) {
        ph_mark_point("checkpoint");
    }
}

int main(int argc, char **argv)
{
    size_t sound_mib = argc > 1 ? strtoul(argv[1], nullptr, 10) : 28;
    int bullets = argc > 2 ? static_cast<int>(strtol(argv[2], nullptr, 10)) : 20;
    for (int frame = 1; frame <= 100; frame++) {
        play(frame, sound_mib, bullets);
#ifndef NO_FRAMES
        ph_mark_frame();
#endif
    }
    free(props[0]);
    free(props[1]);
    return 0;
}
