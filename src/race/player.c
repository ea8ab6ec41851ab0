/* The player's own memory is mapped and made resident first, so that it shows in no figure. */
#include "race/player.h"

#include <panoheap/malloc.h>

#include "base/page.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { STACK_BYTES = 256 << 10 };

typedef struct {
    void *(*malloc)(size_t);
    void (*free)(void *);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    size_t offset_mask; /* 0 sends every write to the block's first byte */
} allocator;

typedef struct {
    sem_t go;
    bool started;
} actor;

/* Only the thread whose turn it is touches these. */
static phi_play *play;
static allocator chosen;
static void **slots;
static actor *actors;
static phi_step *steps;
static phi_turn turn;
static off_t next_offset;
static size_t page_bytes, timed_calls;
static pthread_t ending;
static bool is_ending;

static char stand_in_block;

static void *stand_in_malloc(size_t size)
{
    (void)size;
    return &stand_in_block;
}

static void stand_in_free(void *block) { (void)block; }
static void *stand_in_calloc(size_t count, size_t size) { return stand_in_malloc(count * size); }

static void *stand_in_realloc(void *block, size_t size)
{
    (void)size;
    return block;
}

static int stand_in_memalign(void **block, size_t align, size_t size)
{
    *block = stand_in_malloc(size + align);
    return 0;
}

#define GIVE_UP(...) _exit(-phi_fail(&play->error, __VA_ARGS__))

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint64_t thread_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return (uint64_t)(usage.ru_minflt + usage.ru_majflt);
}

PHI_INLINE void *make_call(const phi_step *step, void *block)
{
    if (step->kind == PHI_STEP_MALLOC)
        return chosen.malloc(step->size);
    if (step->kind == PHI_STEP_FREE) {
        chosen.free(block);
        return NULL;
    }
    if (step->kind == PHI_STEP_REALLOC)
        return chosen.realloc(block, step->size);
    if (step->kind == PHI_STEP_CALLOC)
        return chosen.calloc(1, step->size);
    void *aligned;
    return chosen.posix_memalign(&aligned, 1ul << step->align_log2, step->size) ? NULL : aligned;
}

/* A game uses what it allocates, and that is when most page faults happen. */
PHI_INLINE void use_block(const phi_step *step, volatile char *block)
{
    size_t size = step->size;
    if (PHI_UNLIKELY(!size))
        return;
    if (PHI_UNLIKELY(!block))
        GIVE_UP("it had no memory for %zu bytes in frame %u; replay less with --to", size,
                turn.frame);
    block[0] = 1;
    if (PHI_LIKELY(size <= page_bytes) || !play->touch)
        return;
    for (size_t at = (size_t)step->kept_pages * page_bytes; at < size; at += page_bytes)
        block[at & chosen.offset_mask] = 1;
    block[(size - 1) & chosen.offset_mask] = 1;
}

PHI_INLINE void play_steps(bool time_calls)
{
    for (const phi_step *step = steps, *end = steps + turn.steps; step < end; step++) {
        void *block = slots[step->slot];
        uint64_t start = time_calls ? now_ns() : 0;
        block = make_call(step, block);
        if (time_calls) {
            uint64_t ns = now_ns() - start;
            play->durations[phi_duration_bucket(ns)]++;
            uint64_t *longest = &phi_play_stretch_ns(play)[timed_calls++ / PHI_STRETCH_CALLS];
            *longest = PHI_MAX(*longest, ns);
            if (ns > play->worst.ns)
                play->worst = (phi_timed_step){ns, step->size, turn.frame, step->kind};
        }
        if (step->kind != PHI_STEP_FREE) {
            slots[step->slot] = block;
            use_block(step, block);
        }
    }
}

/* Reads `count` steps, and returns the turn that follows them. */
static phi_turn read_steps(uint32_t count)
{
    size_t bytes = count * sizeof *steps + sizeof(phi_turn);
    if (pread(play->script.fd, steps, bytes, next_offset) != (ssize_t)bytes)
        GIVE_UP("its temporary file could not be read");
    next_offset += (off_t)bytes;
    phi_turn next;
    memcpy(&next, steps + count, sizeof next);
    return next;
}

static void play_turn(void)
{
    phi_turn next = read_steps(turn.steps);
    uint64_t faults = thread_faults(), start = now_ns();
    if (play->time_calls && turn.measured)
        play_steps(true);
    else
        play_steps(false);
    if (turn.measured) {
        play->frame_ns[turn.frame] += now_ns() - start;
        play->faults += thread_faults() - faults;
    }
    turn = next;
}

static void *act(void *number);

static void hand_over(void)
{
    actor *next = &actors[turn.thread];
    if (!next->started) {
        next->started = true;
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, STACK_BYTES);
        int error = pthread_create(&thread, &attributes, act, (void *)(uintptr_t)turn.thread);
        if (error)
            GIVE_UP("it could not start a thread: %s", strerror(error));
        pthread_attr_destroy(&attributes);
    }
    sem_post(&next->go);
}

/* The allocator's frames must not be the first to reach a page of the stack. */
PHI_NOINLINE static void touch_stack(void)
{
    volatile char room[4 * PHI_MIN_PAGE_BYTES];
    for (size_t at = 0; at < sizeof room; at += PHI_MIN_PAGE_BYTES / 2)
        room[at] = 0;
}

/* The script ends with an empty turn of thread 0, which is the main thread. */
static void *act(void *number)
{
    uint32_t self = (uint32_t)(uintptr_t)number;
    touch_stack();
    for (;;) {
        while (sem_wait(&actors[self].go) != 0) {
        }
        if (is_ending)
            pthread_join(ending, NULL);
        is_ending = false;
        while (turn.thread == self && turn.steps) {
            is_ending = self && turn.last;
            play_turn();
        }
        if (turn.thread == self)
            return NULL;
        bool ends = is_ending;
        ending = pthread_self();
        hand_over();
        if (ends)
            return NULL;
    }
}

static void *map_resident(size_t bytes)
{
    void *memory = mmap(NULL, bytes + 1, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED)
        GIVE_UP("there was no memory for the replay itself");
    return memory;
}

/* The loader only warns of a library that it cannot preload. */
static void check_library(void)
{
    void *library = dlopen(play->library, RTLD_LAZY);
    if (!library)
        GIVE_UP("it cannot be loaded (%s); install it, or give the path of its .so", dlerror());
    /* Not RTLD_DEFAULT, which with an older linker finds our own PLT entry. */
    void *in_use = dlsym(RTLD_NEXT, "malloc");
    Dl_info provider, libc;
    if (in_use != dlsym(library, "malloc") || !dladdr(in_use, &provider) ||
        !dladdr(gnu_get_libc_version(), &libc) || provider.dli_fbase == libc.dli_fbase)
        GIVE_UP("it does not define malloc; name a library that replaces malloc under LD_PRELOAD");
}

/* getrusage would also count the process that this one was forked from. */
static uint64_t peak_rss_bytes(void)
{
    char text[4096] = "";
    int fd = open("/proc/self/status", O_RDONLY);
    const char *line = read(fd, text, sizeof text - 1) > 0 ? strstr(text, "VmHWM:") : NULL;
    if (!line)
        GIVE_UP("/proc/self/status could not be read; mount /proc");
    close(fd);
    return strtoull(line + strlen("VmHWM:"), NULL, 10) * 1024;
}

int phi_player_main(int play_fd)
{
    struct stat file;
    if (fstat(play_fd, &file) != 0 || (size_t)file.st_size < sizeof *play ||
        (play = mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                     play_fd, 0)) == MAP_FAILED)
        return 2;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (*play->library)
        check_library();
    chosen = (allocator){malloc, free, calloc, realloc, posix_memalign, SIZE_MAX};
    if (play->stand_in)
        chosen = (allocator){stand_in_malloc,  stand_in_free,     stand_in_calloc,
                             stand_in_realloc, stand_in_memalign, 0};
    stand_in_block = 0;
    page_bytes = phi_page_bytes();
    slots = map_resident(play->script.slots * sizeof *slots);
    steps = map_resident(PHI_TURN_STEPS_MAX * sizeof *steps + sizeof(phi_turn));
    actors = map_resident(play->script.threads * sizeof *actors);
    for (uint32_t i = 0; i < play->script.threads; i++)
        sem_init(&actors[i].go, 0, 0);

    now_ns();
    turn = read_steps(0);
    actors[0].started = true;
    hand_over();
    act(NULL);

    play->peak_rss_bytes = peak_rss_bytes();
    ph_malloc_counts (*stats)(void) = dlsym(RTLD_DEFAULT, "ph_malloc_stats");
    if (stats) {
        play->reach_bytes = stats().reach_bytes;
        play->growths = stats().growths;
    }
    play->done = true;
    return 0;
}
