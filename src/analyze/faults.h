/* The faults in the range: corruption, and allocations where the game forbade them. */
#ifndef PHI_ANALYZE_FAULTS_H
#define PHI_ANALYZE_FAULTS_H

#include "analyze/pass.h"
#include "base/strings.h"

/* Forbidden allocations from one stack in one scope make one entry, which describes the first. */
typedef struct {
    phi_event event; /* its text lasts until fini */
    uint64_t count;
    uint32_t last_frame;
} phi_fault;

enum { PHI_FAULTS_KEPT = 10000 };

typedef struct {
    PHI_VECTOR(phi_fault) list; /* in order of time; the first PHI_FAULTS_KEPT */
    uint64_t count;             /* of all, repeats included */
    uint64_t unlisted;

    bool begun;
    phi_strings texts;
    phi_map forbidden;
} phi_faults;

phi_consumer phi_faults_init(phi_faults *faults);
void phi_faults_fini(phi_faults *faults);

/* "overrun", "double-free", "forbidden-allocation" and so on. */
const char *phi_fault_name(uint64_t kind);

#endif
