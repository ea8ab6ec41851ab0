#include "alloc/recent.h"

/* These give the 952 blocks in all that heap.h promises. */
enum { LIST_BLOCKS = 24, LIST_BYTES = 7 << 10 };

void phi_recent_init(phi_recent *recent, size_t heap_bytes)
{
    *recent = (phi_recent){0};
    size_t list_bytes = PHI_MIN(heap_bytes / 8 / PHI_RECENT_LISTS, (size_t)LIST_BYTES);
    for (size_t list = PHI_TLSF_MIN_BLOCK / PHI_TLSF_ALIGN; list < PHI_RECENT_LISTS; list++)
        recent->room[list] =
            (uint8_t)PHI_MIN(list_bytes / (list * PHI_TLSF_ALIGN), (size_t)LIST_BLOCKS);
}

bool phi_recent_flush(phi_recent *recent, phi_tlsf *heap)
{
    bool had_any = false;
    for (size_t list = 0; list < PHI_RECENT_LISTS; list++)
        for (void *block; (block = phi_recent_take(recent, list * PHI_TLSF_ALIGN)); had_any = true)
            phi_tlsf_free(heap, block);
    return had_any;
}

const void *phi_recent_check(const phi_recent *recent, const phi_tlsf *heap, size_t *bytes)
{
    *bytes = 0;
    for (size_t list = 0; list < PHI_RECENT_LISTS; list++) {
        size_t word = list * PHI_TLSF_ALIGN | PHI_TLSF_MARKED, left = LIST_BLOCKS;
        for (phi_tlsf_block *const *link = &recent->lists[list]; *link; link = &(*link)->next) {
            if (!left-- || !phi_tlsf_holds(heap, *link) ||
                ((*link)->word & ~(size_t)PHI_TLSF_AFTER_FREE) != word)
                return link;
            *bytes += list * PHI_TLSF_ALIGN;
        }
    }
    return NULL;
}
