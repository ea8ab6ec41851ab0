#include "alloc/common.h"

#include <errno.h>
#include <string.h>

_Static_assert(PH_DEFAULT_ALIGN == _Alignof(max_align_t), "the default suits every type");

void phi_copy_name(char name[PH_NAME_BYTES], const char *from)
{
    size_t length = strnlen(from, PH_NAME_BYTES - 1);
    /* Never cut a UTF-8 character in two. */
    while (length && (from[length] & 0xc0) == 0x80)
        length--;
    memcpy(name, from, length);
    name[length] = '\0';
}

int phi_allocator_prepare(ph_allocator *allocator, const ph_allocator_desc *desc)
{
    bool debug = desc->debug || (desc->context && desc->context->debug);
    *allocator = (ph_allocator){.debug = debug,
                                .watched = debug || ph_mark_is_recording(),
                                .arena = allocator,
                                .context = desc->context,
                                .region = desc->region};
    phi_copy_name(allocator->name, desc->name && *desc->name ? desc->name : "unnamed");

    /* With every address in the lower half, adding a size or an alignment to one cannot wrap. */
    uintptr_t base = (uintptr_t)desc->region.base;
    return base && base <= PTRDIFF_MAX && desc->region.bytes <= PTRDIFF_MAX - base ? 0 : -EINVAL;
}

uint64_t phi_frame_of(const ph_allocator *allocator)
{
    return allocator->context ? ph_context_frame(allocator->context) : allocator->own_frame;
}

void *phi_note_new_peak(ph_allocator *allocator, void *block)
{
    phi_note_usage(allocator, allocator->stats.used_bytes);
    return block;
}

bool phi_fault_at(const ph_allocator *allocator, ph_report_kind kind, const void *address,
                  const char *message)
{
    ph_mark_fault fault = {(int)kind, allocator->name, message, .address = address};
    phi_deliver(allocator->context, allocator->arena, &fault);
    return false;
}

bool phi_fault_in_block(const ph_allocator *allocator, ph_report_kind kind, const void *block,
                        const char *message)
{
    ph_mark_fault fault = {(int)kind, allocator->name, message, .address = block, .block = block};
    phi_deliver(allocator->context, allocator->arena, &fault);
    return false;
}

bool phi_block_holds(const ph_allocator *allocator, const void *block, size_t held_bytes,
                     size_t bytes)
{
    return bytes <= held_bytes || phi_fault_in_block(allocator, PH_FAULT_MISUSE, block,
                                                     "the old size is larger than the block");
}

void *phi_out_of_room(ph_allocator *allocator, size_t size)
{
    if (allocator->is_trying)
        return NULL;
    allocator->stats.failures++;
    ph_mark_arena_alloc(allocator->arena, NULL, size);
    return NULL;
}

size_t phi_end_window(ph_allocator *allocator, uint64_t *allocations)
{
    ph_stats stats = ph_allocator_stats(allocator);
    size_t peak_bytes = PHI_MAX(allocator->recent_peak_bytes, stats.used_bytes);
    *allocations = stats.allocations - allocator->allocations_judged;
    allocator->allocations_judged = stats.allocations;
    allocator->recent_peak_bytes = 0;
    return peak_bytes;
}
