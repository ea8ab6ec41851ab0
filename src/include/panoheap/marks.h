/* Tells panoheap what only the game knows: where frames end, which system is at work, and what its
 * own allocators do.
 *
 * Use it for a headless game, for exact systems, or to make an arena visible. A game that presents
 * through SDL, GLX, EGL or Vulkan has frames without it.
 *
 * Header only, C99 or C++: there is nothing to link. When nothing records, each call costs one load
 * and one predictable branch; with PH_MARKS_OFF defined, or on another platform, nothing at all.
 * No call can fail, and any thread may make any of them. Names are copied, and cut at 255 bytes.
 *
 *     ph_mark_point("level 2 loaded");
 *     ph_mark_system_push("audio");
 *     free(malloc(4096));
 *     ph_mark_system_pop();
 *     ph_mark_frame();
 */
#ifndef PANOHEAP_MARKS_H
#define PANOHEAP_MARKS_H

#include <stddef.h>
#include <stdint.h>

/* These numbers are compiled into games, so they never change. */
enum ph_mark_kind {
    PH_MARK_FRAME = 1,
    PH_MARK_POINT = 2,
    PH_MARK_SYSTEM_PUSH = 3,
    PH_MARK_SYSTEM_POP = 4,
    PH_MARK_NO_ALLOC_BEGIN = 5,
    PH_MARK_NO_ALLOC_END = 6,
    PH_MARK_ARENA_CREATE = 7,
    PH_MARK_ARENA_DESTROY = 8,
    PH_MARK_ARENA_ALLOC = 9,
    PH_MARK_ARENA_FREE = 10,
    PH_MARK_ARENA_REWIND = 11,
    PH_MARK_ARENA_RESET = 12,
    PH_MARK_ARENA_MOVE = 13,
    PH_MARK_ARENA_FAULT = 14
};

enum ph_mark_fault_kind {
    PH_MARK_MISUSE = 1,
    PH_MARK_BAD_FREE = 2, /* of anything but a live block; panoheap finds out if it was freed */
    PH_MARK_OVERRUN = 3,
    PH_MARK_UNDERRUN = 4,
    PH_MARK_WRITE_AFTER_FREE = 5,
    PH_MARK_CORRUPT = 6 /* the allocator's own bookkeeping */
};

/* A bug that an allocator has found. Only `kind` is required. */
typedef struct ph_mark_fault {
    int kind;                /* enum ph_mark_fault_kind */
    const char *name;        /* of the allocator, in case it has no arena; cut at 63 bytes */
    const char *message;     /* cut at 191 bytes */
    const void *address;     /* the first bad byte, or the pointer that was refused */
    const void *block;       /* the start of the block concerned */
    size_t length;           /* from the first damaged byte to the last */
    unsigned char bytes[16]; /* the first of those */
} ph_mark_fault;

typedef void ph_mark_hook(int kind, const char *name, const void *arena, const void *address,
                          uintptr_t value);

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__)) && defined(__GNUC__) &&    \
    !defined(PH_MARKS_OFF)
#define PH_MARK_INLINE static inline __attribute__((always_inline, unused))
#define PH_MARK_RARELY(condition) __builtin_expect(condition, 0)

/* The recorder's entry point, or null. It is read through the GOT by hand, because the linker
 * settles an ordinary weak reference as null in an executable that is not position independent.
 * `record --pid` changes it at any time, so the read must not move out of a loop. */
PH_MARK_INLINE ph_mark_hook *ph_mark_recorder(void)
{
    ph_mark_hook *hook;
#ifdef __aarch64__
    __asm__ __volatile__(".weak panoheap_marks_v1\n\t"
                         "adrp %0, :got:panoheap_marks_v1\n\t"
                         "ldr %0, [%0, :got_lo12:panoheap_marks_v1]"
                         : "=r"(hook));
#else
    __asm__ __volatile__(".weak panoheap_marks_v1\n\t"
                         "{movq panoheap_marks_v1@GOTPCREL(%%rip), %0"
                         "|mov %0, QWORD PTR [rip + panoheap_marks_v1@GOTPCREL]}"
                         : "=r"(hook));
#endif
    return hook;
}
#else
#define PH_MARK_INLINE static inline
#define PH_MARK_RARELY(condition) (condition)

PH_MARK_INLINE ph_mark_hook *ph_mark_recorder(void) { return NULL; }
#endif

/* Nonzero if the recorder is loaded; use it to skip the work of building a name. */
PH_MARK_INLINE int ph_mark_is_recording(void) { return ph_mark_recorder() != NULL; }

PH_MARK_INLINE void ph_mark_send(int kind, const char *name, const void *arena, const void *address,
                                 uintptr_t value)
{
    ph_mark_hook *hook = ph_mark_recorder();
    if (PH_MARK_RARELY(hook != NULL))
        hook(kind, name, arena, address, value);
}

/* Ends a frame. Once a game does this, its presents no longer count as frames. */
PH_MARK_INLINE void ph_mark_frame(void) { ph_mark_send(PH_MARK_FRAME, NULL, NULL, NULL, 0); }

/* Names this moment. --from, --to and --alive-at accept the name. */
PH_MARK_INLINE void ph_mark_point(const char *name)
{
    ph_mark_send(PH_MARK_POINT, name, NULL, NULL, 0);
}

/* Gives this thread's allocations to a system until the matching pop. The innermost push wins. */
PH_MARK_INLINE void ph_mark_system_push(const char *name)
{
    ph_mark_send(PH_MARK_SYSTEM_PUSH, name, NULL, NULL, 0);
}

PH_MARK_INLINE void ph_mark_system_pop(void)
{
    ph_mark_send(PH_MARK_SYSTEM_POP, NULL, NULL, NULL, 0);
}

/* Makes each malloc or new on this thread a fault until the matching end. Scopes nest. */
PH_MARK_INLINE void ph_mark_no_alloc_begin(const char *name)
{
    ph_mark_send(PH_MARK_NO_ALLOC_BEGIN, name, NULL, NULL, 0);
}

PH_MARK_INLINE void ph_mark_no_alloc_end(void)
{
    ph_mark_send(PH_MARK_NO_ALLOC_END, NULL, NULL, NULL, 0);
}

/* Introduces one of the game's own allocators. `arena` is any address that identifies it until it
 * is destroyed. `region` is its memory, or null if that is not one piece. */
PH_MARK_INLINE void ph_mark_arena_create(const void *arena, const char *name, const void *region,
                                         size_t capacity_bytes)
{
    ph_mark_send(PH_MARK_ARENA_CREATE, name, arena, region, capacity_bytes);
}

/* Ends the arena, and with it every block that it still holds. `panoheap leaks` lists those; if
 * they are meant to end with it, call ph_mark_arena_reset first. */
PH_MARK_INLINE void ph_mark_arena_destroy(const void *arena)
{
    ph_mark_send(PH_MARK_ARENA_DESTROY, NULL, arena, NULL, 0);
}

/* Call it after taking the block. A null `block` records a request that did not fit. */
PH_MARK_INLINE void ph_mark_arena_alloc(const void *arena, const void *block, size_t size)
{
    ph_mark_send(PH_MARK_ARENA_ALLOC, NULL, arena, block, size);
}

/* Call it before another thread can be given the block. */
PH_MARK_INLINE void ph_mark_arena_free(const void *arena, const void *block)
{
    ph_mark_send(PH_MARK_ARENA_FREE, NULL, arena, block, 0);
}

/* Frees every block that starts at or above `top`. */
PH_MARK_INLINE void ph_mark_arena_rewind(const void *arena, const void *top)
{
    ph_mark_send(PH_MARK_ARENA_REWIND, NULL, arena, top, 0);
}

/* Frees every block that starts within the `bytes` from `start`. */
PH_MARK_INLINE void ph_mark_arena_release(const void *arena, const void *start, size_t bytes)
{
    if (bytes)
        ph_mark_send(PH_MARK_ARENA_REWIND, NULL, arena, start, bytes);
}

/* Frees every block. */
PH_MARK_INLINE void ph_mark_arena_reset(const void *arena)
{
    ph_mark_send(PH_MARK_ARENA_RESET, NULL, arena, NULL, 0);
}

/* The block keeps its size, stack and age at its new address. */
PH_MARK_INLINE void ph_mark_arena_move(const void *arena, const void *from, const void *to)
{
    ph_mark_send(PH_MARK_ARENA_MOVE, NULL, arena, from, (uintptr_t)to);
}

/* Records a fault with the caller's stack, which fails `panoheap check`. Call it before the block
 * is marked as freed, and before any abort. `arena` may be null. */
PH_MARK_INLINE void ph_mark_arena_fault(const void *arena, const ph_mark_fault *fault)
{
    ph_mark_send(PH_MARK_ARENA_FAULT, NULL, arena, fault, 0);
}

#ifdef __cplusplus
/* Pushes a system for the life of the object. */
struct ph_system_scope {
    explicit ph_system_scope(const char *name) { ph_mark_system_push(name); }
    ~ph_system_scope() { ph_mark_system_pop(); }
    ph_system_scope(const ph_system_scope &) = delete;
    ph_system_scope &operator=(const ph_system_scope &) = delete;
};

/* Forbids allocation for the life of the object. */
struct ph_no_alloc_scope {
    explicit ph_no_alloc_scope(const char *name) { ph_mark_no_alloc_begin(name); }
    ~ph_no_alloc_scope() { ph_mark_no_alloc_end(); }
    ph_no_alloc_scope(const ph_no_alloc_scope &) = delete;
    ph_no_alloc_scope &operator=(const ph_no_alloc_scope &) = delete;
};
#endif

#endif
