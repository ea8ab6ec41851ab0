/* Anonymous mappings. The C library's own, for malloc and thread stacks, do not pass here. */
#include "preload/lane.h"
#include "preload/scope.h"

#include <stdarg.h>

static uint64_t whole_pages(size_t size) { return (size + PHI_PAGE - 1) & -(uint64_t)PHI_PAGE; }

static bool is_range(const void *address, size_t size)
{
    return (uintptr_t)address % PHI_PAGE == 0 && ((uintptr_t)address | size) >> 47 == 0;
}

static void note_unmap(const void *address, size_t size)
{
    if (phi_thread.is_internal)
        return;
    phi_recorder.generation++;
    phi_send(&(phi_note){PHI_NOTE_UNMAP, PHI_VALUES((uintptr_t)address, whole_pages(size))});
}

PHI_EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    phi_scope_ensure();
    void *address = phi_next.mmap(hint, size, protection, flags, fd, offset);
    if (address == MAP_FAILED)
        return address;
    if (flags & MAP_ANONYMOUS) {
        if (flags & MAP_FIXED && !phi_thread.is_internal)
            phi_recorder.generation++;
        phi_send(&(phi_note){PHI_NOTE_MAP,
                             PHI_VALUES((uintptr_t)address, whole_pages(size), (uint64_t)protection,
                                        phi_thread.in_allocator),
                             .caller = PHI_CALLER()});
    } else if (flags & MAP_FIXED) {
        note_unmap(address, size);
    }
    return address;
}

PHI_EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

PHI_EXPORT int munmap(void *address, size_t size)
{
    /* Noted first, as a free is. Only arguments like these make it fail. */
    phi_scope_ensure();
    if (size && is_range(address, size))
        note_unmap(address, size);
    return phi_next.munmap(address, size);
}

PHI_EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);

    phi_scope_ensure();
    if (!is_range(old, old_size))
        return phi_next.mremap(old, old_size, size, flags, wanted);

    /* In two halves, as a realloc is: another thread can get the old address before we return. */
    uint64_t given_up = flags & MREMAP_DONTUNMAP ? 0 : whole_pages(old_size);
    phi_recorder.generation++;
    phi_send(&(phi_note){PHI_NOTE_REMAPPING, PHI_VALUES((uintptr_t)old, given_up)});
    void *address = phi_next.mremap(old, old_size, size, flags, wanted);
    bool has_failed = address == MAP_FAILED;
    phi_send(
        &(phi_note){PHI_NOTE_REMAPPED,
                    PHI_VALUES((uintptr_t)(has_failed ? old : address),
                               has_failed ? given_up : whole_pages(size), phi_thread.in_allocator),
                    .caller = PHI_CALLER()});
    return address;
}
