#include "recorder/transport/sender.h"

/* A sleeper is woken when it can go on, so these only bound how late it finds the collector gone.
 * Thousands of threads that all looked often would leave the collector no time. */
enum { SLEEP_NS = 10000000, SLEEP_NS_A_RING = 500000, SLEEP_NS_MAX = 500000000 };

enum { URGENT_WORDS = 32 * PHI_SEGMENT_WORDS }; /* a longer backlog wakes the collector */

/* Stops recording because the ring makes no sense, and returns false. A detached ring is all zeros,
 * which is no sign of damage. */
static bool give_up(const phi_sender *sender)
{
    uint64_t state = phi_sealed_get(&phi_recorder.session->ring_states[sender->index]);
    bool was_recycled = state < PHI_SEALED_LIMIT && state / PHI_RING_STATES > sender->serial;
    if (!sender->is_detached)
        phi_process_stop(was_recycled ? PHI_STOP_RING_LOST : PHI_STOP_DAMAGED);
    return false;
}

static bool wait_for_tail(phi_sender *sender, uint64_t wanted)
{
    phi_ring_writer *writer = &sender->ring;
    uint64_t rings =
        PHI_MIN(phi_sealed_get(&phi_recorder.session->ring_count), (uint64_t)PHI_RINGS_MAX);
    long sleep_ns = PHI_MIN(SLEEP_NS + (long)rings * SLEEP_NS_A_RING, (long)SLEEP_NS_MAX);
    for (phi_wait_state wait = {.sleep_ns = (uint64_t)sleep_ns};;) {
        if (!phi_ring_read_tail(writer))
            return give_up(sender);
        if (writer->tail >= wanted)
            return true;
        if (!phi_keep_waiting(&wait))
            return false;
        phi_ring_sleep(writer->ring, &writer->ring->tail, phi_seal(writer->tail), wanted, sleep_ns);
    }
}

static void note_wait(phi_sender *sender, uint64_t since)
{
    phi_sender_write(sender, &(phi_note){PHI_NOTE_WAIT, PHI_VALUES(phi_ticks() - since)});
}

bool phi_sender_ensure_room(phi_sender *sender)
{
    phi_ring_writer *writer = &sender->ring;
    if (phi_ring_has_room(writer))
        return true;
    if (!phi_session_goes_on())
        return false;
    if (!phi_ring_read_tail(writer))
        return give_up(sender);
    bool may_borrow = !phi_recorder.has_detached_pool;
    if (phi_ring_make_room(writer, may_borrow)) {
        if (writer->position - writer->tail > URGENT_WORDS)
            phi_session_ring_doorbell(phi_recorder.session);
        return true;
    }
    uint64_t since = phi_ticks();
    do {
        if (!wait_for_tail(sender, phi_ring_tail_for_room(writer)))
            return false;
    } while (!phi_ring_make_room(writer, may_borrow));
    note_wait(sender, since);
    return phi_ring_has_room(writer);
}

void phi_sender_wait_for_collector(phi_sender *sender)
{
    uint64_t since = phi_ticks();
    if (wait_for_tail(sender, sender->ring.position))
        note_wait(sender, since);
}

bool phi_sender_ask(phi_sender *sender, const phi_note *note)
{
    phi_ring *ring = sender->ring.ring;

    /* Signals are blocked, or a handler that calls longjmp could leave a question counted but not
     * sent. */
    uint64_t since = phi_ticks(), mask = phi_signals_block(), asked = ++sender->questions;
    phi_sender_write(sender, note);
    phi_signals_restore(mask);
    for (phi_wait_state wait = {0};;) {
        uint64_t word = atomic_load(&ring->answer.word);
        uint64_t answer = phi_sealed_value(&ring->answer, word);

        /* The tail shows if the ring was recycled, and then no answer will come. */
        if (answer / 2 > asked || !phi_ring_read_tail(&sender->ring))
            return give_up(sender);
        if (answer / 2 == asked) {
            note_wait(sender, since);
            return answer % 2;
        }
        if (!phi_keep_waiting(&wait))
            return false;
        phi_ring_sleep(ring, &ring->answer.word, word, UINT64_MAX, SLEEP_NS);
    }
}

bool phi_sender_may(phi_sender *sender, enum phi_need need)
{
    static _Atomic uint32_t asked, answered; /* a bit for each need */
    if ((answered | phi_seccomp.forbidden) >> need & 1)
        return phi_seccomp_allows(need);

    /* Thousands of threads may start at once. One waits, and the others do without meanwhile. */
    if (atomic_fetch_or(&asked, 1u << need) >> need & 1)
        return false;
    const phi_note question = {PHI_NOTE_FILTERS,
                               PHI_VALUES(phi_seccomp.filters_read, (uint64_t)phi_own_tid())};
    if (!phi_sender_ask(sender, &question))
        phi_seccomp.forbidden |= (1u << PHI_NEEDS) - (1u << PHI_NEED_FAULT_COUNTS);
    answered |= 1u << need;
    return phi_seccomp_allows(need);
}

/* A record on its way into a ring. Its check is summed from our own copy of each word. */
typedef struct {
    uint64_t *start, *end;
    uint64_t check;
} draft;

static draft begin_record(const phi_sender *sender)
{
    uint64_t *start = phi_ring_record(&sender->ring);
    return (draft){start, start + PHI_WORD_VALUES, sender->ring.position};
}

static void put_word(draft *record, uint64_t word)
{
    *record->end++ = word;
    record->check += word;
}

static void end_record(phi_sender *sender, draft *record, uint64_t head, uint64_t stamp,
                       uint64_t shape)
{
    PHI_ASSERT(record->end - record->start < PHI_RECORD_WORDS_MAX);
    record->start[PHI_WORD_HEAD] = head;
    record->start[PHI_WORD_STAMP] = stamp;
    record->start[PHI_WORD_SHAPE] = shape;
    *record->end++ = record->check + head + stamp + shape;
    phi_ring_publish(&sender->ring,
                     sender->ring.position + (uint64_t)(record->end - record->start));
    phi_sender_ensure_room(sender);
}

/* Returns how many words it took. */
static unsigned put_text(phi_sender *sender, draft *record, const phi_note *note)
{
    size_t length = 0, most = note->text_max ? note->text_max : PHI_NOTE_TEXT_MAX - 1;
    bool has_folder = note->is_path && note->text[0] != '/' &&
                      phi_seccomp_allows(PHI_NEED_GETCWD) &&
                      PHI_SYS(getcwd, sender->folder, sizeof sender->folder) > 0;
    const char *parts[] = {has_folder ? sender->folder : "", has_folder ? "/" : "", note->text};
    uint64_t word = 0;
    for (size_t i = 0; i < PHI_COUNT(parts); i++) {
        for (const char *at = parts[i]; *at && length < most; at++) {
            word |= (uint64_t)(unsigned char)*at << 8 * (length % 8);
            if (++length % 8 == 0) {
                put_word(record, word);
                word = 0;
            }
        }
    }
    put_word(record, word);
    return (unsigned)(length / 8 + 1);
}

void phi_sender_write(phi_sender *sender, const phi_note *note)
{
    PHI_ASSERT(sender->holder && note->count <= PHI_NOTE_VALUES_MAX &&
               note->text_max < PHI_NOTE_TEXT_MAX);

    /* Unwinding comes first, since it may write records itself. */
    uint64_t stack = note->caller ? phi_sender_unwind(sender, note->caller) : 0;
    if (!phi_ring_has_room(&sender->ring))
        return;
    draft record = begin_record(sender);
    for (unsigned i = 0; i < note->count; i++)
        put_word(&record, note->values[i]);
    unsigned text_words = note->text ? put_text(sender, &record, note) : 0;
    end_record(sender, &record, PHI_RECORD_NOTE | stack << PHI_HEAD_STACK, phi_stamp(),
               phi_shape(note->kind, note->count, text_words));
}

void phi_sender_write_stack(phi_sender *sender, unsigned number)
{
    const phi_walk *walk = &sender->walk;
    if (!phi_ring_has_room(&sender->ring))
        return;
    draft record = begin_record(sender);
    for (unsigned i = 0, depth = walk->depth; i < depth; i++)
        put_word(&record, walk->return_addresses[i]);
    end_record(sender, &record, PHI_RECORD_STACK | number << PHI_HEAD_STACK, 0,
               phi_shape(walk->is_cut, walk->depth, 0));
}
