/* Machine code as the tools read it from a file. */
#ifndef PHI_ARCH_CODE_H
#define PHI_ARCH_CODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
} phi_machine_code;

typedef struct {
    void *context;

    /* The whole function that holds an address; without bytes if there is none. */
    phi_machine_code (*function_at)(void *context, uint64_t address);

    /* The whole segment, likewise. */
    phi_machine_code (*segment_at)(void *context, uint64_t address);

    /* Whether the CFA is known to be a register, by DWARF's number, plus an offset. */
    bool (*cfa_at)(void *context, uint64_t address, unsigned *base, int64_t *offset);
} phi_code_source;

#endif
