#include "malloc/library.h"

#include "malloc/system.h"

#include <sys/mman.h>

/* The linker puts the names after the symbols. */
bool phi_library_allow_writes(const phi_object *library, bool allow)
{
    const void *symbols = phi_object_table(library, DT_SYMTAB);
    uintptr_t start = (uintptr_t)symbols, end = (uintptr_t)phi_object_table(library, DT_STRTAB);
    int protection = phi_object_protection(library, start);
    return start < end && protection >= 0 && protection == phi_object_protection(library, end) &&
           phi_system_protect(symbols, end - start, protection | (allow ? PROT_WRITE : 0));
}
