#include "malloc/large.h"

#include "malloc/pool.h"
#include "malloc/sparse.h"

size_t phi_large_units_for(size_t size, size_t align)
{
    return phi_units_for(size) + (align ? (align - 1) / PHI_UNIT_BYTES : 0);
}

void *phi_large_make(char *run, size_t size, size_t align)
{
    size_t before = align ? (-(uintptr_t)run & (align - 1)) / PHI_UNIT_BYTES : 0;
    size_t units = phi_units_for(size), after = phi_large_units_for(size, align) - before - units;
    char *block = run + before * PHI_UNIT_BYTES;
    if (before)
        phi_pool_give(run, before);
    if (after)
        phi_pool_give(block + units * PHI_UNIT_BYTES, after);
    phi_run_of(block)->count = (uint32_t)units;
    return block;
}

static size_t forget(void *block)
{
    size_t units = phi_run_of(block)->count;
    phi_run_of(block)->count = 0;
    return units;
}

void phi_large_free(void *block) { phi_pool_give(block, forget(block)); }

bool phi_large_resize(void *block, size_t size)
{
    phi_unit_run *entry = phi_run_of(block);
    size_t has = entry->count, needs = phi_units_for(size);
    if (size <= PHI_UNIT_BYTES / 2 || (needs > has && !phi_pool_lengthen(block, has, needs - has)))
        return false;
    if (needs > has) {
        entry->count = (uint32_t)needs;
    } else if (needs < has - has / 4) {
        entry->count = (uint32_t)needs;
        phi_pool_give((char *)block + needs * PHI_UNIT_BYTES, has - needs);
    }
    return true;
}

void phi_large_move(void *to, void *from, size_t bytes)
{
    size_t units = forget(from), moved = phi_pool_move(to, from, phi_units_for(bytes));
    size_t done = moved * PHI_UNIT_BYTES;
    if (done < bytes)
        phi_sparse_copy((char *)to + done, (char *)from + done, bytes - done);
    if (moved < units)
        phi_pool_give((char *)from + done, units - moved);
}
