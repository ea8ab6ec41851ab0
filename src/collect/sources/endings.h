/* How each process ended, and which programs were started but never joined the recording. One of
 * those may be the game, so the trace must list them. */
#ifndef PHI_COLLECT_SOURCES_ENDINGS_H
#define PHI_COLLECT_SOURCES_ENDINGS_H

#include "collect/game/images.h"

#define PHI_CHECKED_ENDINGS                                                                        \
    "; the game must end by exit or exec of the C library, SIGTERM or SIGINT"
#define PHI_NO_LAST_SWEEP                                                                          \
    "the guards' last sweep never ran, so damage may be unseen" PHI_CHECKED_ENDINGS
#define PHI_NO_LAST_SCAN "the scan at the end never ran, so leaks may be unseen" PHI_CHECKED_ENDINGS

typedef struct {
    phi_images *images;
    PHI_VECTOR(struct phi_image_ending) by_image;
    PHI_VECTOR(struct phi_child) children; /* of vfork or posix_spawn, which have not joined */
    phi_map expected;                      /* the pids of processes that are starting a program */
    bool has_steam;                        /* one of its programs was started */
} phi_endings;

/* The image has joined, so it is no longer a child that we wait for. */
void phi_endings_join(phi_endings *endings, const phi_image *image);

/* The image says that it, or its child `pid`, has been starting a program since that stamp. */
void phi_endings_exec(phi_endings *endings, phi_image *image, pid_t pid, uint64_t since,
                      const char *path);
void phi_endings_exec_failed(phi_endings *endings, phi_image *image, pid_t pid);

void phi_endings_exit(const phi_image *image, int status);
void phi_endings_reaped(phi_endings *endings, phi_pid id, int wait_status);

/* Whether a process that is starting a program is still alive, and so may yet join. */
bool phi_endings_expect_more(phi_endings *endings);

/* Writes how the image ended, if it has. */
void phi_endings_close_image(phi_endings *endings, const phi_image *image);

/* Once all images are closed: writes the children that never joined, and releases everything. */
void phi_endings_finish(phi_endings *endings);

#endif
