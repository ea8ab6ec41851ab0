/* Plays a script once, against whichever malloc this process was started with. Each recorded thread
 * is a real one, and they run one at a time. */
#ifndef PHI_RACE_PLAYER_H
#define PHI_RACE_PLAYER_H

#include "race/script.h"

#include <limits.h>

/* Exact below 128 ns, and to within 1/64 above. */
enum { PHI_DURATION_BUCKETS = 64 * 64 };

static inline unsigned phi_duration_bucket(uint64_t ns)
{
    unsigned shift = 57 - (unsigned)__builtin_clzll(ns | 64);
    return shift * 64 + (unsigned)(ns >> shift);
}

static inline uint64_t phi_bucket_duration(unsigned bucket)
{
    return bucket < 64 ? bucket : (uint64_t)(bucket % 64 + 64) << (bucket / 64 - 1);
}

typedef struct {
    uint64_t ns, size;
    uint32_t frame;
    uint8_t kind; /* enum phi_step_kind */
} phi_timed_step;

/* Shared between the command, which fills in the first part, and the player's process. */
typedef struct {
    phi_script script;
    char library[PATH_MAX]; /* that must be providing malloc, or "" */
    bool stand_in;          /* call an allocator that does nothing */
    bool time_calls;        /* else it times whole turns, which disturbs far less */
    bool touch;             /* write to each page of a new block, and not only the first */
    size_t frames;

    bool done;
    phi_error error;
    uint64_t faults, peak_rss_bytes;
    uint64_t reach_bytes, growths; /* only from libpanoheap-malloc.so */
    phi_timed_step worst;
    uint64_t durations[PHI_DURATION_BUCKETS];
    uint64_t frame_ns[]; /* by frame number, up to the end of the range */
} phi_play;

/* A stretch is this many timed calls: so short that an interruption seldom hits the same one twice.
 */
enum { PHI_STRETCH_CALLS = 1024 };

static inline size_t phi_stretch_count(const phi_script *script)
{
    return script->calls / PHI_STRETCH_CALLS + 1;
}

/* The longest call of each stretch, which follows the frames. */
static inline uint64_t *phi_play_stretch_ns(phi_play *play)
{
    return play->frame_ns + play->frames;
}

/* `play_fd` is a file that holds a phi_play. Returns the exit status. */
int phi_player_main(int play_fd);

#endif
