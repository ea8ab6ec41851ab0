/* SDL2 is opened at run time, so that the game builds, and runs headless, without it. The
 * declarations below follow its stable ABI. */
#include "window.h"

#include <dlfcn.h>
#include <stdio.h>

enum {
    INIT_AUDIO = 0x10,
    INIT_VIDEO = 0x20,
    POSITION_CENTRED = 0x2fff0000,
    RENDERER_VSYNC = 0x4,
    EVENT_QUIT = 0x100,
    AUDIO_S16 = 0x8010,
};

struct rectangle {
    int x, y, width, height;
};

union event {
    uint32_t type;
    uint64_t padding[7];
};

struct audio_spec {
    int rate;
    uint16_t format;
    uint8_t channels, silence;
    uint16_t samples, padding;
    uint32_t bytes;
    void *callback, *user;
};

/* clang-format off */
#define SDL_FUNCTIONS(X) \
    X(int, InitSubSystem, uint32_t) \
    X(void, Quit, void) \
    X(const char *, GetError, void) \
    X(void *, CreateWindow, const char *, int, int, int, int, uint32_t) \
    X(void, DestroyWindow, void *) \
    X(void *, CreateRenderer, void *, int, uint32_t) \
    X(void, DestroyRenderer, void *) \
    X(int, SetRenderDrawColor, void *, uint8_t, uint8_t, uint8_t, uint8_t) \
    X(int, RenderClear, void *) \
    X(int, RenderFillRect, void *, const struct rectangle *) \
    X(void, RenderPresent, void *) \
    X(int, PollEvent, union event *) \
    X(uint32_t, OpenAudioDevice, const char *, int, const struct audio_spec *, void *, int) \
    X(void, PauseAudioDevice, uint32_t, int) \
    X(int, QueueAudio, uint32_t, const void *, uint32_t)
/* clang-format on */

#define DECLARE(result, name, ...)                                                                 \
    result (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
#define LOAD(result, name, ...) &&(sdl.name = dlsym(library, "SDL_" #name))

static struct {
    SDL_FUNCTIONS(DECLARE)
} sdl;

static void *window, *renderer;
static uint32_t speaker;

static bool load_sdl(void)
{
    void *library = dlopen("libSDL2-2.0.so.0", RTLD_NOW);
    if (library SDL_FUNCTIONS(LOAD))
        return true;
    fprintf(stderr, "battle: --window needs SDL2 (on Debian, libsdl2-2.0-0): %s\n", dlerror());
    return false;
}

static void set_colour(uint32_t colour)
{
    sdl.SetRenderDrawColor(renderer, (uint8_t)(colour >> 16), (uint8_t)(colour >> 8),
                           (uint8_t)colour, 255);
}

static void clear(void)
{
    set_colour(0x1b2420);
    sdl.RenderClear(renderer);
}

bool window_open(int width, int height, int sample_rate)
{
    if (!load_sdl())
        return false;
    if (sdl.InitSubSystem(INIT_VIDEO) == 0)
        window = sdl.CreateWindow("battle", POSITION_CENTRED, POSITION_CENTRED, width, height, 0);
    if (window)
        renderer = sdl.CreateRenderer(window, -1, RENDERER_VSYNC);
    if (!renderer) {
        fprintf(stderr, "battle: cannot open a window: %s\n", sdl.GetError());
        window_close();
        return false;
    }
    clear();

    struct audio_spec wanted = {
        .rate = sample_rate, .format = AUDIO_S16, .channels = 1, .samples = 2048};
    if (sdl.InitSubSystem(INIT_AUDIO) == 0)
        speaker = sdl.OpenAudioDevice(NULL, 0, &wanted, NULL, 0);
    if (speaker)
        sdl.PauseAudioDevice(speaker, 0);
    return true;
}

void window_close(void)
{
    if (renderer)
        sdl.DestroyRenderer(renderer);
    if (window)
        sdl.DestroyWindow(window);
    sdl.Quit();
}

void window_fill(int x, int y, int size, uint32_t colour)
{
    set_colour(colour);
    sdl.RenderFillRect(renderer, &(struct rectangle){x - size / 2, y - size / 2, size, size});
}

bool window_present(void)
{
    sdl.RenderPresent(renderer);
    clear();
    bool open = true;
    for (union event event; sdl.PollEvent(&event);)
        open = open && event.type != EVENT_QUIT;
    return open;
}

void window_play(const int16_t *samples, uint32_t bytes)
{
    if (speaker)
        sdl.QueueAudio(speaker, samples, bytes);
}
