#include "malloc/library.h"

#include "malloc/system.h"

#include <sys/mman.h>

int phi_library_protection(const phi_object *library, uintptr_t offset)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)library->l_addr;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(library->l_addr + header->e_phoff);
    for (const Elf64_Phdr *s = segments; s < segments + header->e_phnum; s++)
        if (s->p_type == PT_LOAD && offset - s->p_vaddr < s->p_memsz)
            return PROT_READ | (s->p_flags & PF_W ? PROT_WRITE : 0) |
                   (s->p_flags & PF_X ? PROT_EXEC : 0);
    return -1;
}

/* The linker puts the names after the symbols. */
bool phi_library_allow_writes(const phi_object *library, bool allow)
{
    const void *symbols = phi_object_table(library, DT_SYMTAB);
    uintptr_t start = (uintptr_t)symbols, end = (uintptr_t)phi_object_table(library, DT_STRTAB);
    int protection = phi_library_protection(library, start - library->l_addr);
    return start < end && protection >= 0 &&
           protection == phi_library_protection(library, end - library->l_addr) &&
           phi_system_protect(symbols, end - start, protection | (allow ? PROT_WRITE : 0));
}
