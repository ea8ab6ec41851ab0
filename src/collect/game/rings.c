#include "collect/game/rings.h"

#include "base/page.h"

#include <errno.h>
#include <signal.h>
#include <sys/shm.h>

/* With fewer free rings than this, more are added before threads have to wait for one. */
enum { SPARE_RINGS = 16 };

static phi_ring *ring_at(const phi_rings *rings, size_t index)
{
    size_t group = phi_ring_group_of(index);
    return &rings->groups[group][index - phi_ring_group_start(group)];
}

bool phi_rings_make_group(phi_rings *rings, size_t group)
{
    for (size_t next; (next = rings->group_count) <= group; rings->group_count++) {
        if (next == PHI_RING_GROUPS ||
            !(rings->groups[next] = phi_segment_make(phi_ring_group_size(next) * sizeof(phi_ring),
                                                     &rings->group_segments[next])))
            return false;
        phi_sealed_set(&rings->control->session->group_segments[next],
                       (uint64_t)rings->group_segments[next]);
    }
    return true;
}

/* Makes a ring free to claim. It restarts in its first segment, so short threads touch few pages.
 */
static void offer(phi_rings *rings, size_t index)
{
    uint64_t serial = rings->slots[index].serial = ++rings->latest_serial;
    phi_ring_reset(ring_at(rings, index), serial);
    phi_sealed_set(&rings->control->session->ring_states[index],
                   serial * PHI_RING_STATES + PHI_RING_FREE);
}

static bool add_ring(phi_rings *rings)
{
    if (!phi_rings_make_group(rings, phi_ring_group_of(rings->count)))
        return false;
    offer(rings, rings->count++);
    phi_sealed_add(&rings->control->session->ring_count, 1);
    return true;
}

bool phi_rings_open(phi_rings *rings, phi_images *images)
{
    rings->images = images;
    rings->control = images->control;
    rings->evicts_segments = phi_gains_by_evicting();
    phi_segment_pool_init(&rings->control->session->pool);
    phi_sealed_set(&rings->control->session->ring_demand, 0);
    phi_sealed_set(&rings->control->session->ring_count, 0);
    while (rings->count < PHI_FIRST_GROUP_RINGS)
        if (!add_ring(rings))
            return false;
    return true;
}

/* Returns by how much that raises the count. */
static uint64_t raise_pages(phi_map *pages_by_place, uint64_t place, uint64_t pages)
{
    uint64_t *counted = phi_map_put(pages_by_place, place), before = *counted;
    *counted = PHI_MAX(before, pages);
    return *counted - before;
}

/* Counts the pages of the current segment, up to the word `end`. */
static void count_segment(const phi_active_ring *ring, uint64_t end)
{
    const phi_ring_reader *reader = &ring->reader;
    uint64_t pages = phi_page_up(end * sizeof(uint64_t)) / phi_page_bytes();
    bool has_header = !reader->segment_number;
    ring->image->touched_pages +=
        raise_pages(&ring->image->ring_pages, (uintptr_t)reader->segment, has_header + pages);
}

bool phi_rings_follow_wrap(const phi_rings *rings, phi_active_ring *ring)
{
    enum { LINE_WORDS = 8 };
    uint64_t end = ring->reader.position % PHI_SEGMENT_WORDS + PHI_WRAP_WORDS;
    for (uint64_t at = 0; rings->evicts_segments && at < end; at += LINE_WORDS)
        phi_evict_line(ring->reader.segment + at);
    count_segment(ring, end);
    return phi_ring_follow_wrap(&ring->reader);
}

/* They lie in four runs, each of which takes at least one page of any size. */
static uint64_t fixed_sender_pages(void)
{
    enum { RUNS = 4 };
    return RUNS + (uint64_t)(PHI_SENDER_FIXED_PAGES - RUNS) * PHI_MIN_PAGE_BYTES / phi_page_bytes();
}

static void count_pages(const phi_active_ring *ring)
{
    phi_image *image = ring->image;
    count_segment(ring, ring->reader.position % PHI_SEGMENT_WORDS);
    uint64_t private_pages =
        fixed_sender_pages() + PHI_SENDER_BYTES_PER_STACK * ring->stacks.count / phi_page_bytes();
    uint64_t added = raise_pages(&image->private_pages, ring->index, private_pages);
    image->private_memory.pages += added;
    image->touched_pages += added;
}

void phi_rings_count_pages(const phi_rings *rings, const phi_image *image)
{
    for (size_t i = 0; i < rings->active.count; i++)
        if (rings->active.items[i]->image == image)
            count_pages(rings->active.items[i]);
}

static void deactivate(phi_rings *rings, size_t at)
{
    phi_active_ring *ring = rings->active.items[at];
    rings->active.items[at] = rings->active.items[--rings->active.count];
    rings->slots[ring->index].active = NULL;
    count_pages(ring);
    phi_threads_detach(&ring->image->threads, ring->thread);
    ring->image->rings--;
    free(ring->stacks.items);
    free(ring);
}

void phi_rings_abandon(phi_rings *rings)
{
    while (rings->active.count)
        deactivate(rings, 0);
}

void phi_rings_close(phi_rings *rings)
{
    for (size_t group = 0; group < rings->group_count; group++)
        shmdt(rings->groups[group]);
    free(rings->active.items);
}

void phi_rings_check(const phi_rings *rings)
{
    const phi_session *session = rings->control->session;
    bool is_intact = phi_sealed_get(&session->ring_count) == rings->count &&
                     session->ring_supply == rings->supply;
    for (size_t group = 0; group < rings->group_count; group++)
        is_intact &= phi_sealed_get(&session->group_segments[group]) ==
                     (uint64_t)rings->group_segments[group];
    if (!is_intact)
        phi_control_note_damage(rings->control);
}

/* An enum phi_ring_state, unless it is damaged. */
static uint64_t state_of(const phi_rings *rings, size_t index)
{
    return phi_sealed_get(&rings->control->session->ring_states[index]) -
           rings->slots[index].serial * PHI_RING_STATES;
}

static bool activate(phi_rings *rings, uint32_t index)
{
    phi_ring *shared = ring_at(rings, index);
    uint64_t serial = rings->slots[index].serial;
    uint64_t image = phi_sealed_get(&shared->image) - phi_salt(serial);
    if (image > UINT32_MAX)
        return false;
    phi_active_ring *ring = phi_zalloc(1, sizeof *ring);
    phi_ring_start_reading(&ring->reader, shared, &rings->control->session->pool, serial);
    ring->index = index;
    *PHI_PUSH(&ring->stacks) = 0;
    ring->image = phi_images_find_or_add(rings->images, (uint32_t)image);
    ring->image->rings++;
    *PHI_PUSH(&rings->active) = rings->slots[index].active = ring;
    return true;
}

void phi_rings_discover(phi_rings *rings)
{
    for (uint32_t index = 0; index < rings->count; index++) {
        if (rings->slots[index].active)
            continue;
        uint64_t state = state_of(rings, index);
        if (state >= PHI_RING_STATES || (state == PHI_RING_ACTIVE && !activate(rings, index)))
            phi_control_note_damage(rings->control);
    }
}

/* Threads free memory until their last instruction, so only the kernel knows when one is done. */
static bool thread_has_ended(phi_active_ring *ring)
{
    phi_image *image = ring->image;
    if (image->gone_at)
        return true;
    if (!ring->thread || !image->pid)
        return false;
    if (!ring->host_tid)
        ring->host_tid = phi_image_host_tid(image, (pid_t)ring->thread->tid);
    if (ring->host_tid <= 0)
        return ring->host_tid < 0;
    return tgkill(image->pid, ring->host_tid, 0) != 0 && errno == ESRCH;
}

static void recycle_if_drained(phi_rings *rings, size_t at)
{
    phi_active_ring *ring = rings->active.items[at];
    uint32_t index = ring->index;
    if (!phi_ring_read_head(&ring->reader)) {
        phi_control_note_damage(rings->control);
    } else if (ring->reader.position == ring->reader.head) {
        rings->slots[index].previous_end = ring->reader.head;
        phi_ring_leave_segment(&ring->reader);
        deactivate(rings, at);
        offer(rings, index);
    }
}

void phi_rings_check_free(const phi_rings *rings)
{
    for (size_t index = 0; index < rings->count; index++) {
        if (rings->slots[index].active || !rings->slots[index].previous_end)
            continue;
        uint64_t head = phi_unseal(ring_at(rings, index)->head);
        if (head - rings->slots[index].previous_end <= PHI_RING_WORDS)
            phi_control_stop(rings->control, phi_stop_reason(PHI_STOP_RING_LOST));
    }
}

static size_t count_free_rings(const phi_rings *rings)
{
    size_t count = 0;
    for (size_t index = 0; index < rings->count; index++)
        count += !rings->slots[index].active && state_of(rings, index) == PHI_RING_FREE;
    return count;
}

void phi_rings_recycle(phi_rings *rings, bool checks_all)
{
    phi_session *session = rings->control->session;
    uint64_t demand = phi_control_count(rings->control, &session->ring_demand);
    if (demand)
        phi_sealed_add(&session->ring_demand, -demand);
    if (checks_all)
        phi_rings_check_free(rings);
    size_t wanted = SPARE_RINGS + demand;
    checks_all |= count_free_rings(rings) < wanted;
    for (size_t at = rings->active.count; at-- > 0;) {
        phi_active_ring *ring = rings->active.items[at];
        if (!ring->is_gone && (checks_all || ring->image->gone_at))
            ring->is_gone = thread_has_ended(ring);
        if (ring->is_gone)
            recycle_if_drained(rings, at);
    }
    size_t spare = count_free_rings(rings);
    while (spare < wanted && add_ring(rings))
        spare++;
    if (!spare)
        phi_control_stop(rings->control, phi_stop_reason(PHI_STOP_NO_RING));
    if (demand) {
        if (atomic_fetch_add(&session->ring_supply, 1) != rings->supply++)
            phi_control_note_damage(rings->control);
        phi_futex_wake(&session->ring_supply);
    }
}
