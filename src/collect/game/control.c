#include "collect/game/control.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/shm.h>

static uid_t segment_owner = (uid_t)-1;

void phi_segments_give_to(uid_t user) { segment_owner = user; }

void *phi_segment_make(size_t bytes, int *segment)
{
    *segment = shmget(IPC_PRIVATE, bytes, 0600 | SHM_NORESERVE);
    if (*segment < 0)
        return NULL;
    void *memory = shmat(*segment, NULL, 0);
    int error = errno;
    struct shmid_ds facts;
    if (segment_owner != (uid_t)-1 && shmctl(*segment, IPC_STAT, &facts) == 0) {
        facts.shm_perm.uid = segment_owner;
        shmctl(*segment, IPC_SET, &facts);
    }
    shmctl(*segment, IPC_RMID, NULL);
    errno = error;
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, bytes, MADV_DONTDUMP);
    return memory;
}

bool phi_control_open(phi_control *control)
{
    phi_session *session = control->session = phi_segment_make(sizeof *session, &control->segment);
    if (!session)
        return false;
    phi_sealed *counts[] = {&session->stop,
                            &session->heartbeat,
                            &session->last_stamp,
                            &session->lost_events,
                            &session->stacks_compared,
                            &session->stacks_differing,
                            &session->guard.unguarded_frees,
                            &session->guard.paged_blocks};
    for (size_t i = 0; i < PHI_COUNT(counts); i++)
        phi_sealed_set(counts[i], 0);
    return true;
}

void phi_control_publish(phi_control *control)
{
    phi_session_header *header = &control->header;
    header->version = PHI_PROTOCOL_VERSION;
    header->magic = PHI_SESSION_MAGIC;
    header->layout = PHI_SESSION_LAYOUT;
    if (getrandom(&header->token, sizeof header->token, GRND_NONBLOCK) < 0)
        header->token = phi_monotonic_ns();
    header->checksum = phi_session_checksum(header);
    memcpy(&control->session->header, header, sizeof *header);
    snprintf(control->address, sizeof control->address, "%d:%" PRIu64, control->segment,
             header->token);
}

void phi_control_close(phi_control *control)
{
    if (control->session)
        shmdt(control->session);
}

bool phi_control_is_in_use(const phi_control *control)
{
    struct shmid_ds segment;
    return shmctl(control->segment, IPC_STAT, &segment) == 0 && segment.shm_nattch > 1;
}

void phi_control_pause(phi_control *control, bool is_paused)
{
    control->session->paused = is_paused ? PHI_PAUSED : 0;
    control->is_paused = is_paused;
    control->was_paused |= is_paused;
    control->paused_since_us = control->clock.event_us;
}

void phi_control_stop_quietly(phi_control *control, const char *reason)
{
    phi_session_stop(control->session, PHI_STOP_BY_COLLECTOR, control->clock.now.stamp);
    if (!control->has_stopped)
        phi_fail(&control->stop_reason, "%s", reason);
    control->has_stopped = true;
}

void phi_control_stop(phi_control *control, const char *reason)
{
    bool is_first = !control->has_stopped;
    phi_control_stop_quietly(control, reason);
    if (is_first)
        phi_say("recording stopped because %s; the game runs on, and the trace is incomplete",
                reason);
}

void phi_control_note_damage(phi_control *control)
{
    phi_control_stop(control, phi_stop_reason(PHI_STOP_DAMAGED));
}

uint64_t phi_control_count(phi_control *control, const phi_sealed *count)
{
    uint64_t value = phi_sealed_get(count);
    if (value < PHI_SEALED_LIMIT)
        return value;
    phi_control_note_damage(control);
    return 0;
}

void phi_control_compare(phi_control *control, const void *shared, const void *own, size_t bytes)
{
    if (memcmp(shared, own, bytes) != 0)
        phi_control_note_damage(control);
}

void phi_control_check(phi_control *control)
{
    const phi_session *session = control->session;
    const phi_sealed *counts[] = {
        &session->heartbeat,        &session->lost_events,           &session->stacks_compared,
        &session->stacks_differing, &session->guard.unguarded_frees, &session->guard.paged_blocks};
    for (size_t i = 0; i < PHI_COUNT(counts); i++)
        phi_control_count(control, counts[i]);
    phi_control_compare(control, &session->header, &control->header, sizeof session->header);
}
