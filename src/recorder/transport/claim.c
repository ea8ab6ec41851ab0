#include "recorder/transport/claim.h"

#include "recorder/transport/modules.h"

#include <signal.h>
#include <sys/prctl.h>

enum {
    SENDERS_MAX = 8,           /* of one thread */
    CLAIM_SLEEP_NS = 50000000, /* thousands of threads may be waiting */
    SLEEPS_PER_TRY = 100,      /* then it asks again, in case its demand was written over */
    TRIES_MAX = 10000, /* reached only if no ring can be added, and all free ones are detached */
};

/* Each ring has its sender at the same index, so the two are recycled together. */
static struct {
    void *_Atomic rings, *_Atomic senders;
} groups[PHI_RING_GROUPS];

static _Atomic uint32_t detached_count;

static bool map_senders(size_t group)
{
    size_t bytes = phi_ring_group_size(group) * PHI_SENDER_BYTES;
    void *address = phi_sys_map(bytes, PROT_READ | PROT_WRITE);
    if (!address)
        return false;
    PHI_SYS(madvise, address, bytes, MADV_DONTDUMP);
    PHI_SYS(madvise, address, bytes, MADV_NOHUGEPAGE);
    if (!atomic_compare_exchange_strong(&groups[group].senders, &(void *){NULL}, address))
        PHI_SYS(munmap, address, bytes);
    return true;
}

static enum phi_stop attach(size_t group)
{
    if (groups[group].rings)
        return PHI_STOP_NONE;
    uint64_t segment = phi_sealed_get(&phi_recorder.session->group_segments[group]);
    if (segment > INT_MAX)
        return PHI_STOP_DAMAGED;
    if (!phi_seccomp_allows(PHI_NEED_MORE_RINGS) || (!groups[group].senders && !map_senders(group)))
        return PHI_STOP_NO_RING;
    long address = PHI_SYS(shmat, segment);
    if (phi_sys_failed(address))
        return PHI_STOP_NO_RING;
    PHI_SYS(madvise, address, phi_ring_group_size(group) * sizeof(phi_ring), MADV_DONTDUMP);
    if (!atomic_compare_exchange_strong(&groups[group].rings, &(void *){NULL}, (void *)address))
        PHI_SYS(shmdt, address);
    return PHI_STOP_NONE;
}

void phi_rings_attach_all(phi_sender *sender)
{
    for (size_t group = 0; group < PHI_RING_GROUPS; group++)
        if (!groups[group].rings &&
            (!phi_sender_ask(sender, &(phi_note){PHI_NOTE_RING_GROUP, PHI_VALUES(group)}) ||
             attach(group)))
            return;
}

/* Returns why recording must stop, if it must. Sets `claimed` if the ring was free. */
static enum phi_stop try_to_claim(uint32_t index, phi_sender **claimed)
{
    phi_sealed *shared = &phi_recorder.session->ring_states[index];
    uint64_t state = phi_sealed_get(shared), serial = state / PHI_RING_STATES;
    if (state >= PHI_SEALED_LIMIT)
        return PHI_STOP_DAMAGED;
    if (state % PHI_RING_STATES != PHI_RING_FREE)
        return PHI_STOP_NONE;
    size_t group = phi_ring_group_of(index), within = index - phi_ring_group_start(group);
    enum phi_stop problem = attach(group);
    if (problem)
        return problem;
    phi_sender *sender = (phi_sender *)((char *)groups[group].senders + within * PHI_SENDER_BYTES);
    if ((detached_count && sender->is_detached) ||
        !phi_sealed_change(shared, state, state + PHI_RING_CLAIMED))
        return PHI_STOP_NONE;

    /* If the game has written an old state back, two threads must still not share a sender. */
    if (atomic_exchange(&sender->serial, serial) >= serial)
        return PHI_STOP_DAMAGED;
    sender->index = index;
    phi_ring_start_writing(&sender->ring, (phi_ring *)groups[group].rings + within,
                           &phi_recorder.session->pool, serial);
    *claimed = sender;
    return PHI_STOP_NONE;
}

/* Returns a sender whose ring the collector does not read yet; NULL if recording has stopped. */
static phi_sender *claim(void)
{
    phi_session *session = phi_recorder.session;
    phi_wait_state wait = {0};
    for (unsigned tries = 1;; tries++) {
        uint32_t supply = atomic_load(&session->ring_supply);
        uint64_t count = phi_sealed_get(&session->ring_count);
        enum phi_stop problem = count > PHI_RINGS_MAX ? PHI_STOP_DAMAGED : PHI_STOP_NONE;
        phi_sender *sender = NULL;
        for (uint32_t index = 0; index < count && !problem && !sender; index++)
            problem = try_to_claim(index, &sender);
        if (!problem && !sender && tries == TRIES_MAX)
            problem = PHI_STOP_NO_RING;
        if (problem)
            phi_process_stop(problem);
        if (problem || sender)
            return sender;

        /* The free rings may all be ones that this process has detached. */
        phi_sealed_add(&session->ring_demand, 1 + detached_count);
        for (unsigned i = 0; i < SLEEPS_PER_TRY && session->ring_supply == supply; i++) {
            if (!phi_keep_waiting(&wait))
                return NULL;
            phi_futex_wait(&session->ring_supply, supply, CLAIM_SLEEP_NS);
        }
    }
}

static phi_sender *sender_of(phi_walk *walk)
{
    return (phi_sender *)((char *)walk - offsetof(phi_sender, walk));
}

static void announce_module(phi_walk *walk, phi_object *object)
{
    phi_modules_announce(sender_of(walk), object, object->l_name);
}

static void announce_stack(phi_walk *walk, unsigned number)
{
    phi_sender_write_stack(sender_of(walk), number);
}

static const phi_unwind_part *fetch_table(phi_walk *walk, uintptr_t pc)
{
    phi_sender *sender = sender_of(walk);
    bool is_there = phi_sender_ask(sender, &(phi_note){PHI_NOTE_UNWIND, PHI_VALUES(pc)});
    return is_there ? &sender->ring.ring->unwind_part : NULL;
}

/* Makes the collector read a claimed ring, and leaves the sender open. */
static phi_sender *activate(phi_sender *sender)
{
    static const phi_walk_callbacks callbacks = {announce_module, announce_stack, fetch_table};
    if (!sender)
        return NULL;
    sender->holder = UINTPTR_MAX;
    sender->nested = NULL;
    sender->questions = 0;
    sender->walk.callbacks = &callbacks;
    phi_stacks_touch(&sender->stacks);
    phi_unwind_reset(&sender->stacks, &sender->walk);
    phi_sealed_set(&sender->ring.ring->image, phi_recorder.image + phi_salt(sender->serial));
    phi_sealed_add(&phi_recorder.session->ring_states[sender->index],
                   PHI_RING_ACTIVE - PHI_RING_CLAIMED);
    return sender;
}

static phi_sender *give_to_thread(phi_sender *sender)
{
    if (activate(sender)) {
        phi_this_thread.sender = sender;
        phi_this_thread.image = phi_recorder.image;
    }
    return sender;
}

phi_sender *phi_sender_claim_first(void)
{
    phi_sender *sender = claim();
    if (sender)
        phi_recorder.image = phi_recorder.image_base + (uint32_t)sender->serial;
    return give_to_thread(sender);
}

/* A vfork child runs on its parent's thread, and that is who keeps the ring. After a raw clone the
 * C library has the wrong id for the first thread. */
static long owner_tid(void)
{
    return phi_own_tid() == phi_this_process.pid ? phi_this_process.pid
                                                 : phi_thread_id(pthread_self());
}

void phi_sender_introduce(phi_sender *sender, bool is_nested)
{
    char name[16] = "";
    bool is_start = !phi_this_process.image; /* when the game has had no time for a filter */
    bool may_look = is_start ? phi_seccomp_allows(PHI_NEED_THREAD_NAME)
                             : phi_sender_may(sender, PHI_NEED_THREAD_NAME);
    uint64_t stamp = phi_stamp();
    if (!may_look || PHI_SYS(prctl, PR_GET_NAME, name) != 0)
        stamp = 0;
    size_t group = phi_ring_group_of(sender->index);
    phi_sender_write(sender, &(phi_note){PHI_NOTE_THREAD,
                                         PHI_VALUES(is_nested, stamp, (uint64_t)owner_tid(),
                                                    (uintptr_t)groups[group].senders,
                                                    phi_ring_group_size(group) * PHI_SENDER_BYTES),
                                         .text = name});
    phi_sender_close(sender);
}

/* Whether the hook that holds the sender was left by longjmp, and will never close it. A hook
 * that a signal only interrupted is further out on this stack, or on another stack. */
static bool was_abandoned(const phi_sender *sender, uintptr_t holder)
{
    enum { NEAR_BYTES = 4 << 10, FAR_BYTES = 256 << 10 };
    stack_t alternate = {0};
    if (phi_seccomp_allows(PHI_NEED_SIGNAL_STACK))
        PHI_SYS(sigaltstack, 0, &alternate);
    phi_mem_range range = {(uintptr_t)alternate.ss_sp, alternate.ss_size};
    if (phi_in_range(range, holder) != phi_in_range(range, sender->holder))
        return phi_in_range(range, sender->holder);

    /* SS_AUTODISARM hides an alternate stack, so far-apart addresses prove nothing. */
    return holder - sender->holder < FAR_BYTES &&
           (range.size || holder - sender->holder < NEAR_BYTES);
}

static phi_sender *find_idle_sender(uintptr_t holder)
{
    phi_sender *sender = phi_this_thread.sender;
    for (unsigned depth = 1; sender && sender->holder; depth++) {
        if (was_abandoned(sender, holder)) {
            phi_unwind_reset(&sender->stacks, &sender->walk);
            break;
        }
        if (depth == SENDERS_MAX) {
            phi_sealed_add(&phi_recorder.session->lost_events, 1);
            return NULL;
        }
        if (!sender->nested && (sender->nested = activate(claim())))
            phi_sender_introduce(sender->nested, true);
        sender = sender->nested;
    }
    return sender;
}

phi_sender *phi_sender_take(uintptr_t holder)
{
    phi_sender *sender = phi_this_thread.sender;
    if (phi_thread_has_sender() && !sender->holder) {
        sender->holder = holder;
        return sender;
    }
    uint64_t mask = phi_signals_block();
    if (!phi_thread_has_sender() && (sender = give_to_thread(claim())))
        phi_sender_introduce(sender, false);
    sender = phi_thread_has_sender() ? find_idle_sender(holder) : NULL;
    if (sender)
        sender->holder = holder;
    phi_signals_restore(mask);
    return sender;
}

void phi_rings_disconnect(void)
{
    for (size_t group = 0; group < PHI_RING_GROUPS; group++)
        if (groups[group].rings)
            phi_process_clear_pages(groups[group].rings,
                                    phi_ring_group_size(group) * sizeof(phi_ring));
}

static bool has_open_sender(size_t group)
{
    for (size_t i = 0; groups[group].senders && i < phi_ring_group_size(group); i++)
        if (((phi_sender *)((char *)groups[group].senders + i * PHI_SENDER_BYTES))->holder)
            return true;
    return false;
}

/* Senders stay mapped: a thread guesses its stack from its last one, even of an earlier session. */
void phi_rings_forget(bool is_quiet)
{
    phi_rings_disconnect();
    for (size_t group = 0; group < PHI_RING_GROUPS; group++) {
        if (!is_quiet || has_open_sender(group))
            groups[group].rings = groups[group].senders = NULL;
        if (groups[group].rings)
            PHI_SYS(munmap, groups[group].rings, phi_ring_group_size(group) * sizeof(phi_ring));
        if (groups[group].senders)
            phi_process_clear_pages(groups[group].senders,
                                    phi_ring_group_size(group) * PHI_SENDER_BYTES);
        groups[group].rings = NULL;
    }
}

void phi_senders_before_fork(void)
{
    phi_this_thread.forking_sender = phi_thread_has_sender() ? phi_this_thread.sender : NULL;
}

/* If a signal handler has forked, the hook that it interrupted goes on in the child too, and must
 * not write to its parent's ring. A child that gives up the pool for that has only short rings. */
void phi_senders_after_fork(bool is_child)
{
    for (phi_sender *sender = phi_this_thread.forking_sender; is_child && sender;
         sender = sender->nested) {
        phi_ring_writer *writer = &sender->ring;
        phi_process_clear_pages(writer->ring, sizeof(phi_ring));
        if (sender->holder || phi_this_thread.in_allocator) {
            phi_process_clear_pages(writer->pool->words, sizeof writer->pool->words);
            phi_recorder.has_detached_pool = true;
        } else {
            writer->limit = 0; /* the hook may be just about to open it */
        }
        sender->is_detached = true;
        detached_count++;
    }
    phi_this_thread.forking_sender = NULL;
}
