/* What the parts of the engine benchmark share. */
#ifndef BENCH_ENGINE_H
#define BENCH_ENGINE_H

#include <stdio.h>
#include <stdlib.h>

#include <panoheap/engine.h>

#include "base/compiler.h"

#define MIB ((size_t)1 << 20)

/* A general allocator, called through pointers as a game would call it through the PLT. */
typedef struct {
    const char *name;
    void *(*alloc)(size_t size);
    void (*free)(void *block);
} rival;

enum { GLIBC, MIMALLOC, RIVALS };
extern rival rivals[RIVALS];

double now_ns(void);
size_t resident_bytes(void);
double median(double *values, size_t count); /* sorts them */
ph_region map_region(size_t bytes, unsigned flags);

/* Memory that a child writes its results to. */
void *map_shared(size_t bytes);

/* Every measurement has a process of its own, so that none inherits another's heap. */
void run_in_child(void (*measure)(void *), void *argument);

static inline uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 33);
}

/* As many sizes in each doubling from `least` up. */
static inline size_t random_size(uint64_t *seed, size_t least, unsigned doublings)
{
    size_t low = least << next_random(seed) % doublings;
    return low + next_random(seed) % low;
}

void bench_speed(void);
void bench_fragmentation(void);
void bench_particles(void);

#endif
