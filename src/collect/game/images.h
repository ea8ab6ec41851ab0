/* The process images that are being recorded. An image is one program in one process: it begins
 * with fork or exec, and ends with exit or exec. The trace calls it a process. */
#ifndef PHI_COLLECT_GAME_IMAGES_H
#define PHI_COLLECT_GAME_IMAGES_H

#include "collect/game/code_map.h"
#include "collect/game/control.h"
#include "collect/game/pid_namespace.h"
#include "collect/game/threads.h"
#include "collect/game/types.h"
#include "collect/writer/stream.h"
#include "scan/index.h"

/* The recorder's private memory in a process, which a forked child inherits. */
typedef struct {
    phi_extent groups[PHI_RING_GROUPS];
    uint64_t pages; /* that are resident */
} phi_private_memory;

typedef struct {
    phi_control *control;
    uint32_t id; /* as the game numbers images */
    unsigned rings;
    char *command, *quoted_command;
    uint64_t gone_at; /* the stamp at which it was found to have ended, or 0 */

    bool is_known;  /* its IMAGE note has come; nothing below is valid before */
    uint32_t index; /* in the trace's processes */
    phi_pid own;    /* as it sees itself */
    pid_t pid;      /* as we see it, which differs in a container; 0 if we cannot */
    int pidfd;
    uint64_t filters_at_start; /* how many seccomp filters it had when the recorder started */

    bool is_forked;
    bool has_frames;               /* from presents or from marks.h */
    const phi_recording *sampling; /* NULL if every call is recorded */
    bool has_gap;                  /* it allocated while recording was paused, or may have */
    bool is_in_exec;  /* it has called exec, which has neither failed nor been seen to succeed */
    bool is_replaced; /* by the next image of its process */
    bool had_last_sweep, had_last_scan; /* or else a caveat says why that failed */
    uint64_t frozen_from, frozen_until; /* the stamps around its latest scan */

    /* The recorder's own pages, which samples leave out. */
    phi_private_memory private_memory;
    phi_map ring_pages, private_pages; /* the most that it has touched, by segment and by ring */
    uint64_t touched_pages;            /* the sum of both */
    uint64_t inherited_pages;          /* resident since a fork, so without a page fault */

    phi_game_threads threads;
    phi_code_map code;
    phi_stream stream;
} phi_image;

typedef struct {
    const phi_collector_desc *desc;
    phi_control *control;
    phi_tables *tables;
    uint64_t pid_namespace; /* ours */
    bool have_been_frozen;  /* for a scan */

    PHI_VECTOR(phi_image *) open;
    phi_map index_by_id;           /* of every image so far, plus 1 */
    phi_map index_by_pid;          /* of each process's latest image, plus 1 */
    PHI_VECTOR(phi_totals) totals; /* by index */
    PHI_VECTOR(phi_private_memory)
    at_last_fork; /* by index; a child may join after its parent ends */
} phi_images;

/* The address of a vector's entry, which is added as zero if need be. A source of events keeps its
 * state of each image so, by the image's index. */
#define PHI_ENTRY_AT(vector, index)                                                                \
    ({                                                                                             \
        while ((vector)->count <= (index))                                                         \
            *PHI_PUSH(vector) = (__typeof__(*(vector)->items)){0};                                 \
        &(vector)->items[index];                                                                   \
    })

/* The open image with this id: NULL, or else a new one, if there is none. */
phi_image *phi_images_find(const phi_images *images, uint64_t id);
phi_image *phi_images_find_or_add(phi_images *images, uint32_t id);

/* The index of a process's latest image, or -1; and that image, or NULL unless it is open. */
int64_t phi_images_latest(phi_images *images, phi_pid id);
phi_image *phi_images_at(const phi_images *images, int64_t index);
void phi_images_forget_pid(phi_images *images, phi_pid id);

/* Adds a process to the trace, and returns its index. `pid` is as we see it, or 0. */
uint32_t phi_images_define(phi_images *images, phi_process process, phi_pid own, pid_t pid);

void phi_images_fini(phi_images *images);

/* Take the text of a COMMAND note, and then the values and text of an IMAGE note. */
void phi_image_set_command(phi_image *image, const char *text);
void phi_image_introduce(phi_images *images, phi_image *image, const uint64_t *values,
                         const char *path);

void phi_image_set_gone(phi_image *image);

/* Writes an event that is no allocator call, at the time of the latest. */
void phi_image_write(phi_image *image, phi_event *event);

/* Writes that recording has been paused until now. */
void phi_image_write_gap(phi_image *image);

/* Writes the last events of a known image, and completes its totals. */
void phi_image_finish(phi_images *images, phi_image *image);
void phi_image_free(phi_image *image);

/* Our id for one of its threads; -1 if there is no such thread. */
pid_t phi_image_host_tid(const phi_image *image, pid_t own_tid);

static inline phi_process *phi_image_process(const phi_image *image)
{
    return &image->stream.tables->processes.items[image->index];
}

/* Blocks from before a fork or during a pause are not in its table. */
static inline bool phi_image_may_lack_blocks(const phi_image *image)
{
    return image->has_gap || image->is_forked;
}

#endif
