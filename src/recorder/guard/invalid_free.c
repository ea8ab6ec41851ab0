/* Judges a pointer that is being freed, but is no live block of ours. */
#include "base/environment.h"
#include "recorder/guard/pages.h"
#include "recorder/guard/shadow.h"

#include <sys/auxv.h>

#define STACK_BYTES_MAX ((uintptr_t)64 << 20)

static bool is_readable_down_to(uintptr_t bottom, uintptr_t top)
{
    while (top > bottom && phi_sys_can_read(top))
        top -= PHI_MIN_PAGE_BYTES;
    return top <= bottom;
}

/* The program's name is at its top. An emulator may have the heap close by, on either side. */
static bool is_on_main_stack(uintptr_t address)
{
    uintptr_t start = (uintptr_t)__libc_stack_end;
    return address > start - STACK_BYTES_MAX && address < phi_page_up(getauxval(AT_EXECFN) + 1) &&
           is_readable_down_to(address, start);
}

/* A thread's descriptor is at the top of its stack. On a fiber, other memory lies between that and
 * us, but so does the inaccessible page at the bottom of the thread's stack. */
static bool is_on_a_stack(uintptr_t address)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0), top = (uintptr_t)pthread_self();
    return is_on_main_stack(address) ||
           (address >= here && address <= top && top - here <= STACK_BYTES_MAX &&
            !is_on_main_stack(here) && is_readable_down_to(here, top));
}

/* An allocator that wraps another may serve its first calls from a static array. */
static bool is_static(uintptr_t address)
{
    const phi_object *object = phi_object_at(address);
    return object && !phi_in_range(phi_startup.allocator, address);
}

/* The C library keeps a block's size just before it, and would abort on these. */
static bool is_no_libc_block(uintptr_t address)
{
    if (address % 16 || !phi_sys_can_read(address - sizeof(size_t)))
        return true;
    size_t size = ((const size_t *)address)[-1] & ~(size_t)7;
    return size < 32 || size % 16 || !phi_sys_can_read(address + size - 17);
}

static bool is_no_heap(uintptr_t address, bool is_for_libc)
{
    return address % 8 || phi_in_range(phi_pages, address) || !phi_sys_can_read(address) ||
           is_static(address) || is_on_a_stack(address) ||
           (is_for_libc && is_no_libc_block(address));
}

void phi_count_unguarded_free(void)
{
    phi_sealed_add(&phi_recorder.session->guard.unguarded_frees, 1);
}

bool phi_refuse_invalid_free(uintptr_t address, bool is_for_libc)
{
    phi_guarded block;
    phi_guard_fault fault = {
        .kind = PHI_FAULT_INVALID_FREE, .found_by = PHI_FOUND_BY_CALL, .address = address};
    if (phi_pages_around(address, &block) || phi_shadow_around(address, &block)) {
        fault.offset = (int64_t)(address - block.start);
        if (!fault.offset)
            fault.kind = PHI_FAULT_DOUBLE_FREE;
        phi_damage_report(&fault, &block, PHI_CALLER());
        phi_damage_abort_if_asked();
        return true;
    }
    if (is_no_heap(address, is_for_libc)) {
        phi_damage_report(&fault, NULL, PHI_CALLER());
        phi_damage_abort_if_asked();
        return true;
    }
    phi_count_unguarded_free();
    return false;
}
