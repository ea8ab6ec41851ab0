/* What a game's allocators share: the frame number, the debug switch and the fault handler.
 *
 * The library has no global state, so this lives in a struct that the host owns. It is optional:
 * with a null context, faults go to the default handler and only frame allocators know the frame.
 * A context filled with zeros is ready for use.
 *
 *     ph_context context = PH_DEFAULTS;
 *     context.debug = true;
 *     assert(ph_context_frame(&context) == 1);
 *     ph_context_end_frame(&context);
 *     assert(ph_context_frame(&context) == 2);
 */
#ifndef PANOHEAP_CONTEXT_H
#define PANOHEAP_CONTEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Names are copied, and cut to fit this many bytes with their terminator. */
#define PH_NAME_BYTES 48

/* Initialises a context or a descriptor with zeros, without a warning in either C or C++. */
/* clang-format off */
#ifdef __cplusplus
#define PH_DEFAULTS {}
#else
#define PH_DEFAULTS {0}
#endif
/* clang-format on */

typedef enum ph_report_kind {
    /* Faults. Under `panoheap record` each is in the trace before the handler runs. If the handler
     * returns, a call that was misused does nothing; one that only found damage goes on. */
    PH_FAULT_MISUSE = 1,
    PH_FAULT_BAD_FREE,
    PH_FAULT_OVERRUN,
    PH_FAULT_UNDERRUN,
    PH_FAULT_WRITE_AFTER_FREE,
    PH_FAULT_CORRUPT,
    /* Warnings. */
    PH_WARNING_HIGH_WATER,
    PH_WARNING_OVER_BUDGET
} ph_report_kind;

/* Its strings last until the handler returns. */
typedef struct ph_report {
    ph_report_kind kind;
    const char *name;    /* of the allocator or system */
    const void *address; /* the first bad byte, or the pointer refused; may be null */
    uint64_t frame;      /* 0 if unknown */
    const char *message;
} ph_report;

/* Runs on the thread that found the problem. It must not call the allocator that it names. */
typedef void ph_report_handler(const ph_report *report, void *user);

typedef struct ph_context {
    bool debug;                 /* debug mode for every allocator made from now on */
    ph_report_handler *handler; /* null for ph_report_print; keep it in code that is not reloaded */
    void *user;

    /* Private. */
    uint64_t frames_ended;
    uint64_t reloads;
} ph_context;

/* The default handler: prints one line on standard error, and aborts if it is a fault. */
void ph_report_print(const ph_report *report, void *user);

/* The current frame, counting from 1 as panoheap does; 0 for a null context.
 * Cost: O(1).  Threads: any. */
uint64_t ph_context_frame(const ph_context *context);

/* Starts the next frame, and tells the recorder as ph_mark_frame does. Call it last in a frame.
 * Cost: O(1).  Threads: any. */
void ph_context_end_frame(ph_context *context);

/* Call it when game code is unloaded. The library keeps function pointers in two places, a pool's
 * hooks and the module registry. From now on it refuses to call them until they are bound again.
 * Cost: O(1).  Threads: while no other thread uses the library. */
void ph_context_code_unloaded(ph_context *context);

#ifdef __cplusplus
}
#endif

#endif
