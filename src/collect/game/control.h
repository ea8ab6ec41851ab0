/* Controls the session: makes and checks the memory that we share with the game, keeps the clock,
 * and pauses or stops the recording. */
#ifndef PHI_COLLECT_GAME_CONTROL_H
#define PHI_COLLECT_GAME_CONTROL_H

#include "collect/game/clock.h"
#include "util/message.h"

typedef struct {
    phi_session *session;
    int segment;
    char address[48];          /* the value of PANOHEAP_SESSION */
    phi_session_header header; /* our own copy, since the game can write over the session's */
    phi_clock clock;

    bool is_paused, was_paused;
    uint64_t paused_since_us;
    bool has_stopped;
    phi_error stop_reason;
} phi_control;

/* Makes System V shared memory, which vanishes with its last user. NULL with errno set on failure.
 */
void *phi_segment_make(size_t bytes, int *segment);

/* False with errno set on failure. */
/* Lets this user attach the segments that are made from now on. */
void phi_segments_give_to(uid_t user);

bool phi_control_open(phi_control *control);

/* Lets processes join. Call it once the settings in `header` are final. */
void phi_control_publish(phi_control *control);
void phi_control_close(phi_control *control);

/* Whether any other process has the session attached. */
bool phi_control_is_in_use(const phi_control *control);

void phi_control_pause(phi_control *control, bool is_paused);

/* End the recording. The first reason is kept for the trace, and printed unless it is quiet. */
void phi_control_stop(phi_control *control, const char *reason);
void phi_control_stop_quietly(phi_control *control, const char *reason);

/* Ends the recording because the game has written over the shared memory. */
void phi_control_note_damage(phi_control *control);

/* Look for such damage: in the header and all counts; in one count, which is returned; or in memory
 * of which we have a copy. */
void phi_control_check(phi_control *control);
uint64_t phi_control_count(phi_control *control, const phi_sealed *count);
void phi_control_compare(phi_control *control, const void *shared, const void *own, size_t bytes);

#endif
