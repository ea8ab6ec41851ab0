/* A 32-bit program cannot load the recorder, and its loader would say so. Yet it must pass the
 * recorder on, since it may be a launcher. So its LD_PRELOAD names a folder for each $PLATFORM,
 * where it finds an empty library, and a 64-bit program finds ours. */
#ifndef PHI_RECORDER_PROCESS_OTHER_PLATFORM_H
#define PHI_RECORDER_PROCESS_OTHER_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>

#define PHI_PLATFORMS_FOLDER "panoheap-platforms/"

/* The memory that the environment for this program needs; 0 if it can stay as it is. */
size_t phi_other_platform_bytes(char *const *environment, const char *program, bool searches_path);
char **phi_other_platform_adapt(char *const *environment, void *memory);

/* Gives our own LD_PRELOAD its plain paths again, which any launcher understands. */
void phi_other_platform_settle(void);

#endif
