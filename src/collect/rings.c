/* The shared memory: makes it, finds the rings that threads have claimed, and recycles them. */
#include "collect/state.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <unistd.h>

/* With fewer free rings than this, a bank is added before threads have to wait for one. */
enum { SPARE_RINGS = 2 * PHI_BANK_RINGS };

/* NULL with errno set on failure. */
static void *make_segment(size_t bytes, int *segment)
{
    *segment = shmget(IPC_PRIVATE, bytes, 0600 | SHM_NORESERVE);
    if (*segment < 0)
        return NULL;
    void *memory = shmat(*segment, NULL, 0);
    int error = errno;
    shmctl(*segment, IPC_RMID, NULL);
    errno = error;
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, bytes, MADV_DONTDUMP);
    return memory;
}

static bool add_bank(phi_collector *collector)
{
    phi_session *session = collector->session;
    size_t bank = collector->bank_count;
    if (bank == PHI_BANKS_MAX ||
        !(collector->banks[bank] =
              make_segment(PHI_BANK_RINGS * sizeof(phi_ring), &session->bank_segments[bank])))
        return false;
    for (size_t i = 0; i < PHI_BANK_RINGS; i++)
        session->ring_states[bank * PHI_BANK_RINGS + i] = PHI_RING_FREE;
    session->bank_count = ++collector->bank_count;
    return true;
}

int phi_rings_open(phi_collector *collector, phi_error *error)
{
    phi_session *session = collector->session = make_segment(sizeof *session, &collector->segment);
    if (!session || !add_bank(collector))
        return phi_fail(error,
                        "cannot make System V shared memory: %s; see `ipcs -l` and `ulimit -v`",
                        strerror(errno));
    session->magic = PHI_SESSION_MAGIC;
    if (getrandom(&session->token, sizeof session->token, GRND_NONBLOCK) < 0)
        session->token = phi_monotonic_ns();
    snprintf(collector->address, sizeof collector->address, "%d:%" PRIu64, collector->segment,
             session->token);

    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&session->collector_life, &robust);
    pthread_mutex_lock(&session->collector_life);
    return 0;
}

static void remove_source(phi_collector *collector, size_t at)
{
    phi_source *source = collector->sources.items[at];
    collector->sources.items[at] = collector->sources.items[--collector->sources.count];
    collector->sources_by_ring[source->index] = NULL;
    phi_samples_count_ring(source);
    phi_thread_detach(source);
    source->image->rings--;
    free(source->stacks.items);
    free(source);
}

void phi_rings_abandon(phi_collector *collector)
{
    while (collector->sources.count)
        remove_source(collector, 0);
}

void phi_rings_close(phi_collector *collector)
{
    for (size_t bank = 0; bank < collector->bank_count; bank++)
        shmdt(collector->banks[bank]);
    if (collector->session) {
        pthread_mutex_unlock(&collector->session->collector_life);
        shmdt(collector->session);
    }
    free(collector->sources.items);
    free(collector->merging.items);
}

void phi_rings_discover(phi_collector *collector)
{
    for (uint32_t index = 0; index < collector->bank_count * PHI_BANK_RINGS; index++) {
        if (collector->sources_by_ring[index] ||
            collector->session->ring_states[index] != PHI_RING_ACTIVE)
            continue;
        phi_source *source = phi_zalloc(1, sizeof *source);
        source->ring = &collector->banks[index / PHI_BANK_RINGS][index % PHI_BANK_RINGS];
        source->index = index;
        *PHI_PUSH(&source->stacks) = 0;
        source->image = phi_image_for(collector, source->ring->image);
        source->image->rings++;
        *PHI_PUSH(&collector->sources) = collector->sources_by_ring[index] = source;
    }
}

/* Threads free memory until their last instruction, so only the kernel knows when one is done. */
static bool thread_has_ended(phi_source *source)
{
    phi_image *image = source->image;
    if (image->gone_at)
        return true;
    if (!image->is_known || !image->pid)
        return false;
    if (!source->host_tid)
        source->host_tid = image->pid == image->own_pid
                               ? (pid_t)source->ring->tid
                               : phi_foreign_thread(image->pid, (pid_t)source->ring->tid);
    if (source->host_tid <= 0)
        return source->host_tid < 0;
    return tgkill(image->pid, source->host_tid, 0) != 0 && errno == ESRCH;
}

/* The next thread starts at the beginning, so that short threads touch few pages. */
static void recycle(phi_collector *collector, size_t at)
{
    phi_ring *ring = collector->sources.items[at]->ring;
    uint32_t index = collector->sources.items[at]->index;
    remove_source(collector, at);
    ring->head = ring->tail = ring->limit = 0;
    ring->waiting = 0;
    collector->session->ring_states[index] = PHI_RING_FREE;
}

static size_t count_free_rings(const phi_collector *collector)
{
    size_t count = 0;
    for (size_t index = 0; index < (size_t)collector->bank_count * PHI_BANK_RINGS; index++)
        count += collector->session->ring_states[index] == PHI_RING_FREE;
    return count;
}

void phi_rings_tend(phi_collector *collector, bool checks_all)
{
    phi_session *session = collector->session;
    size_t demand = atomic_exchange(&session->ring_demand, 0), wanted = SPARE_RINGS + demand;
    checks_all |= count_free_rings(collector) < wanted;
    for (size_t at = collector->sources.count; at-- > 0;) {
        phi_source *source = collector->sources.items[at];
        if (!source->is_gone && (checks_all || source->image->gone_at))
            source->is_gone = thread_has_ended(source);
        if (source->is_gone && source->position == source->ring->head)
            recycle(collector, at);
    }
    size_t spare = count_free_rings(collector);
    while (spare < wanted && add_bank(collector))
        spare += PHI_BANK_RINGS;
    if (!spare)
        phi_collector_stop(collector, phi_stop_reason(PHI_STOP_NO_RING));
    if (demand) {
        session->ring_supply++;
        phi_futex_wake(&session->ring_supply);
    }
}

size_t phi_rings_users(const phi_collector *collector)
{
    struct shmid_ds segment;
    return shmctl(collector->segment, IPC_STAT, &segment) == 0 ? segment.shm_nattch - 1 : 0;
}
