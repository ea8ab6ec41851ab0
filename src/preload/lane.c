#include "preload/lane.h"

#include "preload/scope.h"
#include "preload/unwind.h"

#include <signal.h>
#include <string.h>

enum {
    LANES_MAX = 8,
    SLEEP_NS = 10000000,
    STALL_NS = 2000000000,
    CLAIM_SLEEP_NS = 5 * SLEEP_NS, /* thousands of threads may be waiting */
};

__thread struct phi_thread phi_thread = {.image = UINT32_MAX};

/* The tail of a private copy: there is never anything to wait for. */
#define TAIL_OF_COPY UINT64_MAX

static phi_ring *_Atomic banks[PHI_BANKS_MAX];

typedef struct {
    uint64_t heartbeat, checked_ns, still_ns;
} patience;

/* Whether the collector is worth waiting for. If not, recording has been stopped. */
static bool keep_waiting(patience *state)
{
    phi_session *session = phi_recorder.session;
    if (atomic_load(&session->stop)) {
        phi_process_stop(PHI_STOP_NONE);
        return false;
    }
    if (phi_session_collector_died(session)) {
        phi_process_stop(PHI_STOP_COLLECTOR_DIED);
        return false;
    }
    /* A long gap means that we were stopped too, as by Ctrl-Z, and does not count. */
    uint64_t now_ns = phi_clock_ns(), heartbeat = atomic_load(&session->heartbeat);
    state->still_ns += PHI_MIN(now_ns - state->checked_ns, 5u * SLEEP_NS);
    if (heartbeat != state->heartbeat)
        state->still_ns = 0;
    state->heartbeat = heartbeat;
    state->checked_ns = now_ns;
    if (state->still_ns >= STALL_NS) {
        phi_process_stop(PHI_STOP_STALLED);
        return false;
    }
    phi_session_ring_doorbell(session);
    return true;
}

static bool wait_for_tail(phi_ring *ring, uint64_t wanted)
{
    patience state = {0};
    for (uint64_t tail; (tail = atomic_load(&ring->tail)) < wanted;) {
        if (!keep_waiting(&state))
            return false;
        phi_ring_sleep(ring, tail, SLEEP_NS);
    }
    return true;
}

static void note_wait(phi_lane *lane, uint64_t since)
{
    phi_lane_write(lane, &(phi_note){PHI_NOTE_WAIT, PHI_VALUES(phi_ticks() - since)});
}

/* False if recording has stopped. */
static bool ensure_room(phi_lane *lane)
{
    phi_ring *ring = phi_lane_ring(lane);
    if (phi_ring_has_room(ring))
        return true;
    if (atomic_load(&phi_recorder.session->stop)) {
        phi_process_stop(PHI_STOP_NONE);
        return false;
    }
    if (phi_ring_make_room(ring)) {
        if (phi_ring_head(ring) - atomic_load(&ring->tail) > PHI_RING_WORDS / 4)
            phi_session_ring_doorbell(phi_recorder.session);
        return true;
    }
    uint64_t since = phi_ticks();
    if (!wait_for_tail(ring,
                       phi_ring_head(ring) - PHI_RING_WORDS + 4 * (uint64_t)PHI_SEGMENT_WORDS) ||
        !phi_ring_make_room(ring))
        return false;
    note_wait(lane, since);
    return phi_ring_has_room(ring);
}

void phi_lane_wait_for_collector(phi_lane *lane)
{
    uint64_t since = phi_ticks();
    if (wait_for_tail(phi_lane_ring(lane), phi_ring_head(phi_lane_ring(lane))))
        note_wait(lane, since);
}

void phi_lane_ask(phi_lane *lane, const phi_note *note)
{
    phi_ring *ring = phi_lane_ring(lane);
    uint32_t answers = atomic_load(&ring->answers);
    uint64_t since = phi_ticks();
    phi_lane_write(lane, note);
    for (patience state = {0}; atomic_load(&ring->answers) == answers;) {
        if (!keep_waiting(&state))
            return;
        phi_futex_wait(&ring->answers, answers, SLEEP_NS);
    }
    note_wait(lane, since);
}

static phi_ring *attach_ring(size_t index)
{
    phi_ring *_Atomic *slot = &banks[index / PHI_BANK_RINGS];
    phi_ring *bank = atomic_load(slot);
    if (!bank || bank[index % PHI_BANK_RINGS].tail == TAIL_OF_COPY) {
        long address = PHI_SYS(shmat, phi_recorder.session->bank_segments[index / PHI_BANK_RINGS]);
        if (phi_sys_failed(address))
            return NULL;
        PHI_SYS(madvise, address, PHI_BANK_RINGS * sizeof *bank, MADV_DONTDUMP);
        if (atomic_compare_exchange_strong(slot, &bank, (phi_ring *)address))
            bank = (phi_ring *)address;
        else
            PHI_SYS(shmdt, address);
    }
    return &bank[index % PHI_BANK_RINGS];
}

static long find_free_ring(void)
{
    phi_session *session = phi_recorder.session;
    for (patience state = {0};;) {
        uint32_t supply = atomic_load(&session->ring_supply);
        size_t count = PHI_BANK_RINGS * (size_t)atomic_load(&session->bank_count);
        for (size_t i = 0; i < count; i++) {
            uint8_t expected = PHI_RING_FREE;
            if (atomic_load_explicit(&session->ring_states[i], memory_order_relaxed) == expected &&
                atomic_compare_exchange_strong(&session->ring_states[i], &expected,
                                               PHI_RING_CLAIMED))
                return (long)i;
        }
        atomic_fetch_add(&session->ring_demand, 1);
        while (atomic_load(&session->ring_supply) == supply) {
            if (!keep_waiting(&state))
                return -1;
            phi_futex_wait(&session->ring_supply, supply, CLAIM_SLEEP_NS);
        }
    }
}

/* A vfork child runs on its parent's thread, and that is who keeps the ring. */
static uint32_t owner_tid(void)
{
    bool is_vfork_child = PHI_SYS(getpid) != phi_process.pid;
    return (uint32_t)(is_vfork_child ? phi_thread_id(pthread_self()) : PHI_SYS(gettid));
}

static phi_lane *claim(uint32_t image)
{
    long index = find_free_ring();
    if (index < 0)
        return NULL;
    phi_ring *ring = attach_ring((size_t)index);
    if (!ring) {
        phi_process_stop(PHI_STOP_NO_RING);
        return NULL;
    }
    phi_lane *lane = (phi_lane *)ring->private_state;
    lane->writer = UINTPTR_MAX;
    lane->nested = NULL;
    phi_stacks_touch(&lane->stacks);
    phi_unwind_reset(lane);
    ring->image = image;
    ring->tid = owner_tid();
    phi_ring_start(ring);
    atomic_store(&phi_recorder.session->ring_states[index], PHI_RING_ACTIVE);
    return lane;
}

phi_lane *phi_lane_claim_first(uint32_t image)
{
    phi_lane *lane = claim(image);
    if (lane) {
        phi_thread.lane = lane;
        phi_thread.image = image;
    }
    return lane;
}

void phi_lane_introduce(phi_lane *lane, bool is_nested)
{
    char name[16] = "";
    uint64_t stamp = phi_stamp();
    PHI_SYS(prctl, PR_GET_NAME, name);
    phi_lane_write(lane, &(phi_note){PHI_NOTE_THREAD, PHI_VALUES(is_nested, stamp), .text = name});
    phi_lane_close(lane);
}

/* A hook that a signal interrupted is further out on this stack, or on another stack. One that is
 * neither was left by longjmp and will never finish. */
static bool was_abandoned(const phi_lane *lane, uintptr_t writer)
{
    stack_t alternate = {0};
    PHI_SYS(sigaltstack, 0, &alternate);
    phi_range range = {(uintptr_t)alternate.ss_sp, alternate.ss_size};
    if (phi_range_has(range, writer) != phi_range_has(range, lane->writer))
        return phi_range_has(range, lane->writer);

    /* SS_AUTODISARM hides an alternate stack, so far-apart addresses prove nothing. */
    return writer - lane->writer < (256u << 10) && (range.size || writer - lane->writer < 4096);
}

static phi_lane *find_idle_lane(uintptr_t writer)
{
    phi_lane *lane = phi_thread.lane;
    for (unsigned depth = 1; lane && lane->writer; depth++) {
        if (was_abandoned(lane, writer)) {
            phi_unwind_reset(lane);
            break;
        }
        if (depth == LANES_MAX) {
            atomic_fetch_add(&phi_recorder.session->lost_events, 1);
            return NULL;
        }
        if (!lane->nested && (lane->nested = claim(phi_thread.image)))
            phi_lane_introduce(lane->nested, true);
        lane = lane->nested;
    }
    return lane;
}

phi_lane *phi_lane_open_slow(uintptr_t writer)
{
    if (phi_thread.is_internal || !phi_process_start())
        return NULL;
    phi_lane *lane = phi_thread.lane;
    if (phi_thread_has_lane() && !lane->writer) {
        lane->writer = writer;
    } else {
        uint64_t mask = phi_signals_block();
        if (!phi_thread_has_lane() && (lane = phi_lane_claim_first(phi_recorder.image)))
            phi_lane_introduce(lane, false);
        lane = phi_thread_has_lane() ? find_idle_lane(writer) : NULL;
        if (lane)
            lane->writer = writer;
        phi_signals_restore(mask);
    }
    atomic_signal_fence(memory_order_seq_cst);
    if (lane && !ensure_room(lane)) {
        phi_lane_close(lane);
        return NULL;
    }
    return lane;
}

void phi_lanes_before_fork(void)
{
    long memory = phi_thread_has_lane()
                      ? PHI_SYS(mmap, 0, LANES_MAX * sizeof(phi_ring), PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                      : -1;
    phi_ring *copy = phi_thread.copies = phi_sys_failed(memory) ? NULL : (phi_ring *)memory;
    for (phi_lane *lane = phi_thread.lane; copy && lane; lane = lane->nested, copy++) {
        size_t lane_bytes = lane->writer
                                ? offsetof(phi_lane, stacks) + phi_stacks_bytes(&lane->stacks)
                                : offsetof(phi_lane, walk);
        memcpy(copy, phi_lane_ring(lane), offsetof(phi_ring, private_state) + lane_bytes);
        copy->tail = TAIL_OF_COPY;
    }
}

void phi_lanes_after_fork(bool is_child)
{
    phi_ring *copies = phi_thread.copies, *copy = copies;
    phi_thread.copies = NULL;
    if (!copies)
        return;

    /* The shared lanes are the parent's again, so only the copies tell where the next one is. */
    for (phi_lane *lane = phi_thread.lane; is_child && lane && !phi_thread_has_lane(); copy++) {
        phi_ring *ring = phi_lane_ring(lane);
        lane = ((phi_lane *)copy->private_state)->nested;
        PHI_SYS(mremap, copy, sizeof *copy, sizeof *copy, MREMAP_MAYMOVE | MREMAP_FIXED, ring);
    }
    PHI_SYS(munmap, copy, (size_t)(copies + LANES_MAX - copy) * sizeof *copy);
}

static unsigned put_text(char *out, const phi_note *note)
{
    size_t length = 0, most = note->text_max ? note->text_max : PHI_NOTE_TEXT_MAX - 1;
    if (note->is_path && note->text[0] != '/') {
        long size = PHI_SYS(getcwd, out, most / 2);
        if (size > 0) {
            length = (size_t)size;
            out[length - 1] = '/';
        }
    }
    size_t added = strnlen(note->text, most - length);
    memcpy(out + length, note->text, added);
    out[length + added] = '\0';
    return (unsigned)((length + added) / 8 + 1);
}

void phi_lane_write(phi_lane *lane, const phi_note *note)
{
    /* Unwinding comes first, since it may write records itself. */
    uint64_t stack = note->caller ? phi_unwind(lane, note->caller) : 0;
    phi_ring *ring = phi_lane_ring(lane);
    if (!phi_ring_has_room(ring))
        return;

    uint64_t position = phi_ring_head(ring), *record = phi_ring_record(ring, position);
    uint64_t *end = record + PHI_WORD_VALUES;
    for (unsigned i = 0; i < note->count; i++)
        *end++ = note->values[i];
    unsigned text_words = note->text ? put_text((char *)end, note) : 0;
    record[PHI_WORD_HEAD] = PHI_RECORD_NOTE | stack << PHI_HEAD_STACK;
    record[PHI_WORD_SHAPE] = phi_shape(note->kind, note->count, text_words);
    record[PHI_WORD_STAMP] = phi_stamp();
    phi_ring_publish(ring, position + (uint64_t)(end - record) + text_words);
    ensure_room(lane);
}

void phi_lane_write_stack(phi_lane *lane, unsigned number)
{
    const phi_walk *walk = &lane->walk;
    phi_ring *ring = phi_lane_ring(lane);
    if (!phi_ring_has_room(ring))
        return;
    uint64_t position = phi_ring_head(ring), *record = phi_ring_record(ring, position);
    record[PHI_WORD_HEAD] = PHI_RECORD_STACK | number << PHI_HEAD_STACK;
    record[PHI_WORD_STAMP] = 0;
    record[PHI_WORD_SHAPE] = phi_shape(walk->is_cut, walk->depth, 0);
    memcpy(record + PHI_WORD_VALUES, walk->return_addresses, walk->depth * sizeof *record);
    phi_ring_publish(ring, position + PHI_WORD_VALUES + walk->depth);
    ensure_room(lane);
}

void phi_send(const phi_note *note)
{
    phi_lane *lane = phi_thread.is_internal ? NULL : phi_lane_open(__builtin_frame_address(0));
    if (lane) {
        phi_lane_write(lane, note);
        phi_lane_close(lane);
    }
}
