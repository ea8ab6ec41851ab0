/* Puts the drop-in malloc's core under threads.c, through the linker's --wrap. ThreadSanitizer
 * keeps the real malloc, and the usual part of the address space, for itself. */
#include "malloc/pool.h"
#include "malloc/release.h"
#include "malloc/thread.h"

#include <pthread.h>
#include <unistd.h>

void *__wrap_phi_system_unused_address(unsigned attempt) { return (void *)((attempt + 1ul) << 36); }
void *__wrap_malloc(size_t size) { return phi_malloc(size); }
void __wrap_free(void *block) { phi_free(block); }
void *__wrap_realloc(void *block, size_t size) { return phi_realloc(block, size); }

/* The background thread's work, hundreds of times as often, on a thread that the sanitizer knows.
 * The lock keeps it out of the final count. */
static pthread_mutex_t working = PTHREAD_MUTEX_INITIALIZER;

static void *work(void *unused)
{
    for (unsigned period = 0;; period++) {
        pthread_mutex_lock(&working);
        phi_release_surplus(period % 2 ? PHI_WAKING_HURRIED : PHI_WAKING_TIMED);
        pthread_mutex_unlock(&working);
        usleep(2000);
    }
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    pthread_t thread;
    phi_space_start();
    if (phi_the_space.settings.background)
        pthread_create(&thread, NULL, work, NULL);
}

ph_malloc_counts ph_malloc_stats(void)
{
    pthread_mutex_lock(&working);
    ph_malloc_counts counts = phi_pool_counts();
    pthread_mutex_unlock(&working);
    return counts;
}

size_t ph_malloc_trim(size_t budget_bytes)
{
    phi_malloc_tidy(SIZE_MAX);
    return phi_pool_trim(budget_bytes / PHI_UNIT_BYTES, false);
}

int __wrap_malloc_trim(size_t pad)
{
    pthread_mutex_lock(&working);
    size_t trimmed = ph_malloc_trim(SIZE_MAX - pad);
    pthread_mutex_unlock(&working);
    return trimmed > 0;
}
