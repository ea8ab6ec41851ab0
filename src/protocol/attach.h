/* What `record --pid` asks of the recorder, through a call on one of the game's threads. A game may
 * hold the recorder of another release, so nothing here ever changes. */
#ifndef PHI_PROTOCOL_ATTACH_H
#define PHI_PROTOCOL_ATTACH_H

#include <stdint.h>

#define PHI_ATTACH_FUNCTION "panoheap_attach_v1"

enum phi_attach_step {
    PHI_ATTACH_JOIN,  /* hooks every module and names it to the collector, but records nothing */
    PHI_ATTACH_START, /* once the collector has read those modules */
    PHI_ATTACH_LEAVE, /* once the session has stopped */
};

enum phi_attach_answer {
    PHI_ATTACH_DONE,
    PHI_ATTACH_AGAIN, /* not at this moment */
    PHI_ATTACH_IS_PRELOADED,
    PHI_ATTACH_IS_RECORDED,
    PHI_ATTACH_OTHER_BUILD,
    PHI_ATTACH_NO_SESSION,
};

typedef struct {
    uint32_t step;        /* enum phi_attach_step */
    uint32_t least_image; /* the id of the image must be above this */
    uint64_t loader_lock; /* the mutex that dlopen and dlclose hold; the calling thread has it */
    uint64_t is_quiet;    /* no thread is still in a hook of the previous recording */
    char address[48];     /* of the session, as PANOHEAP_SESSION has it */
} phi_attach_request;

/* Returns an enum phi_attach_answer. */
uint64_t panoheap_attach_v1(const phi_attach_request *request);

#endif
