/* What a game thread writes into its ring, in 64-bit words.
 *
 *   ALLOC      head  stamp  address | align_log2 << 56  size                check
 *   REALLOC    head  stamp  address                     size  old address   check
 *   FREE       head  stamp  address                                         check
 *   FREE_END   head  stamp  address                                         check
 *   RESIZING   head  stamp  old address                                     check
 *   NOTE       head  stamp  shape  values...  text...                       check
 *   STACK      head  0      shape  return addresses, innermost first...     check
 *   WRAP       head                                                         check
 *
 * The check is the sum of the record's position and its other words, so a record that was altered,
 * moved or left from an earlier lap fails it.
 *
 * Order across threads needs no shared counter, because of one rule: a call that gives up an
 * address is published before the real call, and a call that gains one is stamped after it and
 * published before it returns. So whatever caused an event was published before that event was
 * stamped, and a collector that reads the clock and then the rings has every cause of every event
 * stamped up to then. No thread, however long it is stopped, can hold up the others.
 *
 * A FREE is therefore published without a duration. If the call is quick, the duration is sealed
 * and added to the check afterwards, in a single store. If it is slow, a FREE_END follows. RESIZING
 * is the part of a realloc that comes before the real call.
 *
 * A head holds a stack number, which the ring's latest STACK with that number defines. A STACK
 * needs no stamp, because the game waits for the collector when it loads or unloads code.
 */
#ifndef PHI_PROTOCOL_RECORD_H
#define PHI_PROTOCOL_RECORD_H

#include "base/caveat.h"
#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>

enum phi_record_kind {
    PHI_RECORD_WRAP, /* go on in the segment that stands in place of a stack number */
    PHI_RECORD_ALLOC,
    PHI_RECORD_FREE,
    PHI_RECORD_REALLOC,
    PHI_RECORD_RESIZING,
    PHI_RECORD_FREE_END,
    PHI_RECORD_NOTE,
    PHI_RECORD_STACK,
};

enum { PHI_WORD_HEAD, PHI_WORD_STAMP, PHI_WORD_ADDRESS, PHI_WORD_SIZE, PHI_WORD_OLD_ADDRESS };
enum { PHI_WORD_SHAPE = 2, PHI_WORD_VALUES = 3 };

/* The head: kind 3 bits, call 5, stack number 16, duration 40. */
enum { PHI_HEAD_CALL = 3, PHI_HEAD_STACK = 8, PHI_HEAD_DURATION = 24, PHI_ALIGN_SHIFT = 56 };

/* 0 means no stack. ONCE is for a stack that cannot be cached, and is sent each time. */
enum { PHI_STACK_NUMBER_ONCE = 1, PHI_STACK_NUMBER_FIRST = 2, PHI_STACK_NUMBERS = 1 << 14 };

enum {
    PHI_DEPTH_MAX = 256,
    PHI_NOTE_VALUES_MAX = 24,
    PHI_NOTE_TEXT_MAX = 4096, /* with the final zero */
    PHI_RECORD_WORDS_MAX = PHI_WORD_VALUES + PHI_NOTE_VALUES_MAX + PHI_NOTE_TEXT_MAX / 8 + 1,
    PHI_WRAP_WORDS = 2,
    PHI_FREE_WORDS = 4, /* as have FREE_END and RESIZING */
    PHI_ALLOC_WORDS = 5,
    PHI_CALL_WORDS_MAX = 6,
    PHI_QUICK_TICKS_MAX = 1 << 20, /* above any duration that is added to a check */
};

/* Each with its values, and its text in quotes. */
enum phi_note_kind {
    PHI_NOTE_COMMAND, /* "arguments", just before IMAGE. A space ends each, or a backslash
                       * if it was cut; within one, both have a backslash before them. */
    PHI_NOTE_IMAGE,   /* pid, its namespace, parent image, fork id, own malloc, stack, "path" */
    PHI_NOTE_THREAD,  /* is nested, stamp of the name or 0, tid, senders' start and size, "name" */
    PHI_NOTE_THREAD_NAME, /* tid, "name" */
    PHI_NOTE_MODULE,      /* start, end, bias, flags, build ID length and 4 words, loaded, "path" */
    PHI_NOTE_UNLOAD,      /* start */
    PHI_NOTE_FORK,        /* fork id */
    PHI_NOTE_EXEC,        /* pid, stamp before the call, "path" */
    PHI_NOTE_EXEC_FAILED, /* pid */
    PHI_NOTE_REAPED,      /* pid, wait status */
    PHI_NOTE_EXIT,        /* status; the game waits while it is read */
    PHI_NOTE_FRAME, /* is from the API, minor faults, major faults, lacks counters, ru_maxrss, µs in
                       the kernel */
    PHI_NOTE_MARK,  /* enum ph_mark_kind, arena, address, value, "name" */
    PHI_NOTE_MAP,   /* address, size, protection, is inside the allocator, is shared, ticks */
    PHI_NOTE_UNMAP,     /* address, size */
    PHI_NOTE_REMAPPING, /* old address, old size */
    PHI_NOTE_REMAPPED, /* address or 0, size, is inside the allocator, keeps the old range, ticks */
    PHI_NOTE_PROTECT,  /* address, size, protection, ticks */
    PHI_NOTE_ADVISE,   /* address, size, MADV_ value, ticks */
    PHI_NOTE_MAP_CALL, /* ticks, bytes refused; of a mapping call that has no other note after it */
    PHI_NOTE_HEAP,     /* enum phi_heap_call | heap << 8, block, size, pool, old block, script */
    PHI_NOTE_RELEASE,  /* address and size of a slot that goes with its heap, reach of offsets */
    PHI_NOTE_WAIT,     /* ticks */
    PHI_NOTE_NOTICE,   /* enum phi_caveat_kind, "what the user should know" */
    PHI_NOTE_SCAN,     /* enum phi_scan_reason, point, thread pointer, phi_live_stack, "mark" */
    PHI_NOTE_FILTERS,  /* how many seccomp filters we have read, tid; asks if those are all */
    PHI_NOTE_RING_GROUP,  /* its number; asks whether it may be attached ahead of need */
    PHI_NOTE_FAULT,       /* phi_guard_fault */
    PHI_NOTE_SWEPT,       /* the guards have checked every block, as the image ends */
    PHI_NOTE_GUARD_TIME,  /* ticks of the running call that were not the allocator's */
    PHI_NOTE_GUARD_PAGES, /* start and size of the addresses that paged blocks have */
    PHI_NOTE_ARENA_FAULT, /* arena, then a ph_mark_fault's kind, address, block, length and 2 words
                           * of bytes, "message\nname" */
    PHI_NOTE_UNWIND,      /* an address; a yes means that the ring has its unwind part */
    PHI_NOTE_ARENA_BLOCK, /* a jemalloc, its arena or PHI_SAME_ARENA, a block that is now in it */
    PHI_NOTE_ARENA_RESET, /* a jemalloc, its arena whose blocks have all been released */
    PHI_NOTE_SNAPSHOT,    /* the game waits while its resident memory is read */
    PHI_NOTE_PATCH,       /* a module's start, enum phi_patch_step, slot */
    PHI_NOTE_TICK,        /* the patched function of --frames was entered */
    PHI_NOTE_OWN_MEMORY,  /* start and size of one of the guards' tables */
    PHI_NOTE_SCRIPT_ROOT, /* key, the interpreter's start and size, is only Lua, is cut */
    PHI_NOTE_SCRIPT_CALL, /* key, its caller's, line, function's first line, C functions between it
                           * and its callee, is compiled, instructions, "function\nchunk" */
    PHI_NOTE_GPU,         /* phi_gpu_note, "label" */
    PHI_NOTE_FORBIDDEN,   /* enum phi_call, address, size; unsampled, in a no-allocation scope */
    PHI_NOTE_KINDS
};

/* The value of a HEAP note that has the key of a script's stack, or 0. A key modulo
 * PHI_SCRIPT_POOLS is its state's pool, and it lasts until that pool is reset. */
enum { PHI_HEAP_NOTE_SCRIPT = 5, PHI_SCRIPT_POOLS = 1 << 13 };

enum { PHI_SAME_ARENA = 1 << 12 };

enum { PHI_MODULE_IS_RECORDER = 1, PHI_MODULE_IS_PLUGIN = 2, PHI_BUILD_ID_MAX = 32 };

/* When a module was loaded. Higher numbers are run-time loads too, in the loader's order. */
enum { PHI_LOADED_AT_START = 0, PHI_LOADED_LATE = 1 };

/* Never 0, which means not yet known. */
PHI_INLINE uint64_t phi_head_duration(uint64_t ticks)
{
    const uint64_t most = UINT64_MAX >> PHI_HEAD_DURATION;
    if (PHI_UNLIKELY(ticks - 1 >= most))
        ticks = (int64_t)ticks <= 0 ? 1 : most;
    return ticks << PHI_HEAD_DURATION;
}

PHI_INLINE unsigned phi_head_kind(uint64_t head) { return head & 7; }
PHI_INLINE unsigned phi_head_call(uint64_t head) { return head >> PHI_HEAD_CALL & 31; }
PHI_INLINE unsigned phi_head_stack(uint64_t head) { return head >> PHI_HEAD_STACK & 0xffff; }
PHI_INLINE uint64_t phi_head_ticks(uint64_t head) { return head >> PHI_HEAD_DURATION; }

/* A note's shape: kind | values << 8 | words of text << 24. A stack's: is cut | depth << 8. */
PHI_INLINE uint64_t phi_shape(unsigned kind, unsigned values, unsigned text_words)
{
    return kind | values << 8 | (uint64_t)text_words << 24;
}

PHI_INLINE unsigned phi_shape_kind(uint64_t shape) { return shape & 0xff; }
PHI_INLINE unsigned phi_shape_values(uint64_t shape) { return shape >> 8 & 0xffff; }
PHI_INLINE unsigned phi_shape_text_words(uint64_t shape) { return shape >> 24 & 0xffff; }

#endif
