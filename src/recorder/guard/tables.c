/* The guards' own mappings, which the collector leaves out of the game's resident memory. */
#include "recorder/guard/block.h"

/* They are made before anything can be sent. */
static phi_mem_range early[4];
static _Atomic size_t early_count;

void *phi_guard_map_table(size_t bytes)
{
    void *start = phi_sys_map(bytes, PROT_READ | PROT_WRITE);
    PHI_ASSERT(early_count < PHI_COUNT(early));
    if (start) {
        early[early_count] = (phi_mem_range){(uintptr_t)start, bytes};
        early_count++;
    }
    return start;
}

static void announce(phi_mem_range table)
{
    phi_send(&(phi_note){PHI_NOTE_OWN_MEMORY, PHI_VALUES(table.start, table.size)});
}

void phi_guard_announce_tables(phi_mem_range added)
{
    for (size_t count = atomic_exchange(&early_count, 0); count-- > 0;)
        announce(early[count]);
    if (added.size)
        announce(added);
}
