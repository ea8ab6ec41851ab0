/* What a trace holds about one process image: its events, in the order in which they happened. */
#ifndef PHI_TRACE_EVENT_H
#define PHI_TRACE_EVENT_H

#include "base/call.h"
#include "base/fault.h"
#include "base/gpu.h"
#include "base/heap_call.h"
#include "trace/scan.h"

#include <stdbool.h>
#include <stdint.h>

enum { PHI_SOME_ADDRESS = 1 };

/* A block of the malloc family or operator new. Nothing in it changes during its life. */
typedef struct {
    uint64_t id; /* counts the image's allocations from 1; a forked child goes on from its parent */
    uint64_t address;
    uint64_t size;      /* requested bytes */
    uint32_t stack;     /* index into the trace's stacks */
    uint32_t thread;    /* index into the trace's threads: who allocated it, as then named */
    uint32_t frame;     /* in which it was allocated; 0 if it was inherited through fork */
    uint16_t tag;       /* index into the trace's tags; 0 if none was pushed */
    uint8_t call;       /* enum phi_call */
    uint8_t align_log2; /* 0 unless the call names an alignment; but see trace/weights.h */
} phi_block;

/* These numbers are in trace files, so they never change. */
enum phi_event_kind {
    PHI_EVENT_ALLOC = 0,
    PHI_EVENT_FREE = 1,
    PHI_EVENT_CALL = 2,
    PHI_EVENT_FRAME = 3,
    PHI_EVENT_MARK = 4,
    PHI_EVENT_SAMPLE = 5,
    PHI_EVENT_MAP = 6,
    PHI_EVENT_UNMAP = 7,
    PHI_EVENT_ARENA = 8,
    PHI_EVENT_FAULT = 9,
    PHI_EVENT_WAIT = 10,
    PHI_EVENT_FORK = 11,
    PHI_EVENT_GAP = 12,
    PHI_EVENT_INHERIT = 13,
    PHI_EVENT_SCAN = 14,
    PHI_EVENT_ARENA_FAULT = 15,
    PHI_EVENT_SNAPSHOT = 16,
    PHI_EVENT_MAP_CALLS = 17,
    PHI_EVENT_HEAP = 18,
    PHI_EVENT_GPU = 19,
    PHI_EVENT_KINDS
};

enum phi_frame_source {
    PHI_FRAMES_AUTO = 0, /* a request only: API marks, else presents, else time */
    PHI_FRAMES_PRESENT = 1,
    PHI_FRAMES_API = 2,
    PHI_FRAMES_FUNCTION = 3,
    PHI_FRAMES_TIME = 4,
    PHI_FRAME_SOURCES
};

enum phi_call_outcome {
    PHI_OUTCOME_FAILED = 0,        /* an allocation returned nothing */
    PHI_OUTCOME_UNKNOWN_BLOCK = 1, /* a free or realloc of an address that is no live block */
    PHI_OUTCOME_LATE_TIME = 2,     /* the duration of this thread's last FREE, which had none */
};

enum phi_sample_cause { PHI_SAMPLE_PERIODIC = 0, PHI_SAMPLE_AT_FRAME = 1, PHI_SAMPLE_AT_END = 2 };

/* What lies behind a MAP or an UNMAP. */
enum phi_map_cause {
    PHI_MAP_PLAIN = 0,      /* mmap or munmap */
    PHI_MAP_RESIZED = 1,    /* mremap; the UNMAP is directly followed by the MAP */
    PHI_MAP_PROTECTED = 2,  /* mprotect gave these pages access, or took all access away */
    PHI_MAP_GIVEN_BACK = 3, /* madvise; the addresses stay mapped */
    PHI_MAP_USED_AGAIN = 4, /* pages that were given back were found resident */
    PHI_MAP_RECYCLED = 5,   /* they were given back once more, so they were in use until now */
};

enum phi_gpu_change {
    PHI_GPU_ALLOCATED = 0, /* in place of `old_block`, unless that is 0 */
    PHI_GPU_RELEASED = 1,
    PHI_GPU_RESIZED = 2, /* bytes went to or came from another block of the same device memory */
    PHI_GPU_REFUSED = 3,
    PHI_GPU_FULLEST = 4, /* with this block, more is bound than since the total last changed */
};

enum { PHI_EVENT_VALUES = 24, PHI_TEXT_MAX = 255 };

/* All but ALLOC, FREE and INHERIT carry a list of numbers. New fields go at the end of a list, and
 * read as 0 from a trace that lacks them. */
typedef union {
    uint64_t values[PHI_EVENT_VALUES];

    /* CALL: a call that changed no block. */
    struct {
        uint64_t outcome; /* enum phi_call_outcome */
        uint64_t size, address;
        uint64_t replaced; /* the unknown block is that of the realloc which follows */
    } call;

    /* FRAME: the end of the frame `phi_event.frame`. */
    struct {
        uint64_t source; /* enum phi_frame_source */
    } frame;

    /* SAMPLE: the process's counters so far, less the recorder's share. One comes just before each
     * present or API frame, and others about every 10 ms. */
    struct {
        uint64_t minor_faults, major_faults;
        uint64_t rss_bytes;        /* 0 if this sample did not read it */
        uint64_t high_water_bytes; /* the highest RSS so far, by the kernel; 0 likewise */
        uint64_t cause;            /* enum phi_sample_cause */
        uint64_t most_rss_bytes;   /* of a killed process: a bound, which may be a child's peak */
        uint64_t kernel_us;        /* CPU time in the kernel; only at a frame */
    } sample;

    /* MAP: an anonymous mapping, which replaces whatever it overlaps. UNMAP: a range that is gone,
     * which may cover parts of several mappings, or none. Pages that come back into use have the
     * stack, thread and tag of their mapping. */
    struct {
        uint64_t address, size; /* whole pages */
        uint64_t protection;    /* PROT_* at the time of mapping */
        uint64_t by_allocator;  /* made inside malloc, so its blocks are counted already */
        uint64_t cause;         /* enum phi_map_cause */
    } map;

    /* MAP_CALLS: what calls to mmap, munmap, mremap, mprotect and madvise did besides. */
    struct {
        uint64_t
            time_ns; /* outside malloc, since the last such event; the stack is the last call's */
        uint64_t refused_bytes;   /* of a request that failed */
        uint64_t is_last;         /* the image is ending */
        uint64_t unchecked_bytes; /* then: were given back, and may have been used again unseen */
    } map_calls;

    /* ARENA: a call of marks.h, with its arguments. `text` names a new arena. */
    struct {
        uint64_t what; /* enum ph_mark_kind */
        uint64_t arena, address, value;
    } arena;

    /* HEAP: a call of a named heap. A DEFINE has the name in `text`, and the enum phi_named_kind
     * as its size. Addresses are zigzag steps: the block's from that of the heap's previous event,
     * and the old block's from the block. */
    struct {
        uint64_t call; /* enum phi_heap_call */
        uint64_t heap, block_step, size, pool, old_step;
    } heap;

    /* GPU: blocks are numbered from 1 within a recording. See also trace/resources.h. */
    struct {
        uint64_t change; /* enum phi_gpu_change */
        uint64_t block, size, old_block;
    } gpu;

    /* FAULT: `phi_event.stack` is the call or instruction that met it; 0 for a later check.
     * ARENA_FAULT: what one of the game's allocators reported. It knows no size and no owner, which
     * follow from the ARENA events. `text` is its message, a line end, and its name. */
    struct {
        uint64_t kind; /* enum phi_fault_kind */
        uint64_t address, size;
        uint64_t allocated_stack, allocated_thread, allocated_tag; /* all 0 without a block */
        int64_t offset; /* of the first bad byte, from the block's start */
        uint64_t freed_stack, freed_thread;
        uint64_t has_block; /* else `address` is the pointer that was freed */
        uint64_t found_by;  /* enum phi_fault_check */
        uint64_t length;    /* from the first damaged byte to the last; 0 if none is known */
        uint8_t bytes[PHI_FAULT_BYTES_MAX]; /* the first of those */

        /* When it was last known to be intact: the time, or 0 if it is not dated, and how many
         * present, API and function frames had ended. */
        uint64_t intact_ns, intact_frames[3];

        /* The block after an overrun, else the one before; its address is 0 if there is none. */
        uint64_t neighbour_address, neighbour_size;
        uint64_t neighbour_stack, neighbour_thread, neighbour_tag;

        uint64_t arena; /* of an ARENA_FAULT: the game's handle, or 0 */
    } fault;

    /* SUM and TOTALS, which are in no trace; see trace/sums.h. */
    struct {
        uint64_t allocated_bytes, allocated_blocks, freed_bytes, freed_blocks;
        uint64_t first_id, last_id; /* SUM: all that the stretch allocated */
        uint64_t rise_bytes;        /* TOTALS: the most that was live, above the level before */
        uint64_t background_ns;     /* TOTALS: on other threads than ended the last frame */
    } sum;

    /* WAIT: the thread stood still for the profiler, which is no allocator time. */
    struct {
        uint64_t wait_ns;
    } wait;

    /* FORK: the point from which a child inherits. */
    struct {
        uint64_t id;
    } fork;

    /* GAP: recording was paused up to here. */
    struct {
        uint64_t since_ns;
    } gap;

    /* SNAPSHOT: a piece of a snapshot of resident memory; see trace/snapshot.h. */
    struct {
        uint64_t piece;
        uint64_t numbers[PHI_EVENT_VALUES - 1];
    } snapshot;

    /* SCAN: `phi_event.block.id` is that of the newest block so far, live or not. */
    struct {
        uint64_t part; /* enum phi_scan_part */
        union {
            /* `text` names the mark. */
            struct {
                uint64_t cause;      /* enum phi_scan_cause */
                uint64_t is_partial; /* unknown blocks may exist, so freed memory was a root too */
                uint64_t pause_ns, threads, root_bytes;
                uint64_t unread_bytes; /* if not 0, it is partial and calls no block lost */
            } begin;

            /* The blocks that are not PHI_REACH_START, newest first, up to the first 0. Each is
             * `step << 2 | reach`, where the step leads from the previous id of the scan, or at
             * first from the newest. */
            uint64_t verdicts[PHI_EVENT_VALUES - 1];

            /* The live blocks of `phi_event.stack`. After the first pair, large ones only. */
            struct {
                uint64_t blocks, bytes;
                uint64_t zero_blocks, zero_bytes; /* touched, but all zero */
                uint64_t untouched_blocks, untouched_bytes;
                uint64_t unused_blocks, unused_bytes; /* the others' untouched pages */
            } site;

            /* How many blocks of `phi_event.stack` hold a value that occurs more than once. The
             * value is a serial number within the scan, which says nothing of the bytes. */
            struct {
                uint64_t value, size, count, is_zero;
            } copies;
        };
    } scan;
} phi_event_detail;

/* ALLOC and FREE change `block`. A realloc of a live block is a FREE with `replaced` set, directly
 * followed by the ALLOC, which has the stack and the duration. INHERIT gives a block that is live
 * already when a replay begins, as in a forked child; it is not a call. */
typedef struct {
    uint8_t kind;  /* enum phi_event_kind */
    uint8_t call;  /* enum phi_call, for ALLOC, FREE and CALL */
    bool replaced; /* on both halves of a realloc */
    uint16_t tag;  /* pushed on this thread; a FREE has its block's */
    uint32_t thread;
    uint32_t stack;       /* 0 if none was taken, as for most frees */
    uint32_t frame;       /* counts from 1; shutdown is one more than the number of frames */
    uint64_t time_ns;     /* since the recording began; never decreases */
    uint64_t duration_ns; /* inside the real allocator; not 0 in one event of each call */
    phi_block block;
    const char *text; /* never NULL; for marks, arenas and faults; lasts until the next event */
    phi_event_detail as;
} phi_event;

/* The highest RSS that a SAMPLE proves for the time since the one before; 0 if it proves none.
 * `high_water_bytes` starts at 0, and is kept up to date. */
static inline uint64_t phi_sample_peak_bytes(const phi_event *event, uint64_t *high_water_bytes)
{
    if (event->as.sample.high_water_bytes <= *high_water_bytes)
        return event->as.sample.rss_bytes;
    return *high_water_bytes = event->as.sample.high_water_bytes;
}

/* An INHERIT that adds `block.size` to a live block, which may wrap around, and is no new block.
 * See phi_tracker_emit_transfer. */
static inline bool phi_is_transfer(const phi_event *event)
{
    return event->kind == PHI_EVENT_INHERIT && event->replaced && event->call == PHI_CALL_REALLOC;
}

static inline bool phi_is_fault(const phi_event *event)
{
    return event->kind == PHI_EVENT_FAULT || event->kind == PHI_EVENT_ARENA_FAULT;
}

#endif
