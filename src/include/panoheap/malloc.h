/* Controls libpanoheap-malloc.so, the drop-in malloc. A game runs on it without this header; use it
 * to give memory back at a moment of your choosing, or to watch the reserve.
 *
 *     ph_malloc_trim(4 << 20);             // in each frame of a loading screen
 *
 *     if (ph_malloc_stats().growths)
 *         puts("PANOHEAP_MALLOC_RESERVE is too small");
 *
 * Link with -lpanoheap-malloc. A game that is only sometimes preloaded with it can find these
 * functions with dlsym(RTLD_DEFAULT, ...). */
#ifndef PANOHEAP_MALLOC_H
#define PANOHEAP_MALLOC_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    size_t reserve_bytes; /* made resident at start, and never given back */
    size_t mapped_bytes;  /* address space: the reserve and all growth */
    size_t
        held_bytes; /* the reserve, and the used 64 KiB units beyond it that are not given back */
    size_t used_bytes;     /* taken by large blocks and by threads' heaps, with their free room */
    size_t reach_bytes;    /* the smallest reserve that would have held every block where it was */
    size_t returned_bytes; /* given back so far */
    size_t growths;        /* times that it mapped memory beyond the reserve */
    size_t system_calls;   /* made for memory since start-up ended */
} ph_malloc_counts;

/* Cost: one bit read for each 64 KiB mapped, no system call.  Threads: any. */
ph_malloc_counts ph_malloc_stats(void);

/* Gives back at most `budget_bytes` of the free memory beyond the reserve, and returns how much.
 * It works in pieces of 64 KiB, so a smaller budget does nothing.
 * Cost: linear in the budget, with system calls.  Threads: any. */
size_t ph_malloc_trim(size_t budget_bytes);

#ifdef __cplusplus
}
#endif

#endif
