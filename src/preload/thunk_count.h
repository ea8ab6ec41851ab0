/* Shared by entry.S and thunks.c. */
#ifndef PHI_PRELOAD_THUNK_COUNT_H
#define PHI_PRELOAD_THUNK_COUNT_H

#define PHI_THUNKS 1024
#define PHI_THUNK_BYTES 16

#endif
