/* Mappings. The C library's own, for malloc and thread stacks, do not pass here. */
#include "base/linux.h"
#include "recorder/guard/guard.h"
#include "recorder/loader/lookup.h"
#include "recorder/transport/image.h"

#include <errno.h>
#include <stdarg.h>

static bool is_range(const void *address, size_t size)
{
    return phi_page_down((uintptr_t)address) == (uintptr_t)address &&
           ((uintptr_t)address | size) >> PHI_ADDRESS_BITS == 0;
}

/* Directly before the real call. It is 0 if the call is not timed: malloc's own are part of its
 * time, and until the image has started we do not know which clock to read. */
static uint64_t start_timing(void)
{
    phi_lookup_ensure();
    return phi_this_process.image && !phi_this_thread.in_allocator ? phi_ticks() : 0;
}

static uint64_t ticks_since(uint64_t start) { return start ? phi_ticks() - start : 0; }

static void note_call(const phi_caller *caller, uint64_t ticks, uint64_t refused_bytes)
{
    if (ticks)
        phi_send(
            &(phi_note){PHI_NOTE_MAP_CALL, PHI_VALUES(ticks, refused_bytes), .caller = caller});
}

static void note_unmap(const void *address, size_t size)
{
    if (phi_this_thread.is_internal)
        return;
    phi_recorder.generation++;
    phi_send(&(phi_note){PHI_NOTE_UNMAP, PHI_VALUES((uintptr_t)address, phi_page_up(size))});
}

PHI_EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    uint64_t start = start_timing();
    void *address = phi_next.mmap(hint, size, protection, flags, fd, offset);
    uint64_t ticks = ticks_since(start);
    if (address == MAP_FAILED) {
        note_call(PHI_CALLER(), ticks,
                  flags & MAP_ANONYMOUS && protection && errno == ENOMEM ? size : 0);
    } else if (flags & MAP_ANONYMOUS) {
        if (flags & MAP_FIXED && !phi_this_thread.is_internal)
            phi_recorder.generation++;
        phi_send(&(phi_note){PHI_NOTE_MAP,
                             PHI_VALUES((uintptr_t)address, phi_page_up(size), (uint64_t)protection,
                                        phi_this_thread.in_allocator,
                                        (flags & MAP_TYPE) == MAP_SHARED, ticks),
                             .caller = PHI_CALLER()});
    } else {
        if (flags & MAP_FIXED)
            note_unmap(address, size);
        note_call(PHI_CALLER(), ticks, 0);
    }
    return address;
}

PHI_EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

PHI_EXPORT int munmap(void *address, size_t size)
{
    /* Noted first, as a free is. Only arguments like these make it fail. */
    phi_lookup_ensure();
    if (size && is_range(address, size))
        note_unmap(address, size);
    uint64_t start = start_timing();
    int result = phi_next.munmap(address, size);
    note_call(PHI_CALLER(), ticks_since(start), 0);
    return result;
}

PHI_EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);

    phi_lookup_ensure();
    if (!is_range(old, old_size))
        return phi_next.mremap(old, old_size, size, flags, wanted);

    /* In two halves, as a realloc is: another thread can get the old address before we return. */
    phi_recorder.generation++;
    phi_send(&(phi_note){PHI_NOTE_REMAPPING, PHI_VALUES((uintptr_t)old, phi_page_up(old_size))});
    uint64_t start = start_timing();
    void *address = phi_next.mremap(old, old_size, size, flags, wanted);
    uint64_t ticks = ticks_since(start);
    phi_send(&(phi_note){PHI_NOTE_REMAPPED,
                         PHI_VALUES(address == MAP_FAILED ? 0 : (uintptr_t)address,
                                    phi_page_up(size), phi_this_thread.in_allocator,
                                    (flags & MREMAP_DONTUNMAP) != 0, ticks),
                         .caller = PHI_CALLER()});
    return address;
}

/* What an allocator does to its own pages changes no block, even from a thread of its own. */
static void note_pages(const phi_caller *caller, enum phi_note_kind kind, void *address,
                       size_t size, int how, uint64_t start)
{
    uint64_t ticks = ticks_since(start);
    if (!phi_this_thread.in_allocator &&
        !phi_in_range(phi_startup.allocator, caller->return_address))
        phi_send(&(phi_note){
            kind, PHI_VALUES((uintptr_t)address, phi_page_up(size), (uint64_t)how, ticks),
            .caller = caller});
}

static uint64_t start_protecting(const void *address, size_t size, int protection)
{
    if (phi_guard_is_on())
        phi_guard_before_protect((uintptr_t)address, size, protection);
    return start_timing();
}

PHI_EXPORT int mprotect(void *address, size_t size, int protection)
{
    uint64_t start = start_protecting(address, size, protection);
    int result = phi_next.mprotect(address, size, protection);
    note_pages(PHI_CALLER(), PHI_NOTE_PROTECT, address, result ? 0 : size, protection, start);
    return result;
}

PHI_EXPORT int pkey_mprotect(void *address, size_t size, int protection, int key)
{
    uint64_t start = start_protecting(address, size, protection);
    int result = phi_next.pkey_mprotect(address, size, protection, key);
    note_pages(PHI_CALLER(), PHI_NOTE_PROTECT, address, result ? 0 : size, protection, start);
    return result;
}

PHI_EXPORT int madvise(void *address, size_t size, int advice)
{
    uint64_t start = start_timing();
    int result = phi_next.madvise(address, size, advice);

    /* If the range has holes, the rest of it has still taken the advice. */
    bool has_applied = result == 0 || errno == ENOMEM;
    note_pages(PHI_CALLER(), PHI_NOTE_ADVISE, address, has_applied ? size : 0, advice, start);
    return result;
}
