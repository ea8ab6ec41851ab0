/* What the collector is asked to record, and what it adds up. */
#ifndef PHI_COLLECT_GAME_TYPES_H
#define PHI_COLLECT_GAME_TYPES_H

#include "patch/request.h"
#include "protocol/session.h"
#include "trace/trace.h"

/* When snapshots of resident memory are taken. WAIT also holds the game at each mark. */
enum phi_account_mode { PHI_ACCOUNT_AUTO, PHI_ACCOUNT_WAIT, PHI_ACCOUNT_OFF };

/* Zero means the default. The strings must last as long as the collector. */
typedef struct {
    const char *path;
    phi_recording recording; /* the collector fills in the time and the pids */
    uint8_t unwinder;        /* enum phi_unwinder */
    enum phi_account_mode account;
    phi_guard_settings guard;
    const char *guard_site;
    bool records_lua, records_gpu;
    const char *hooked_names[PHI_NAMED_HEAPS_MAX]; /* by number; NULL if that is unused */
    phi_patch_requests patches;
    bool patches_frame_function; /* rather than watch it with a breakpoint */
    bool patches_libraries;      /* the system's too */
    bool avoid_tsc;
    bool times_all; /* even the calls that a thread cache serves */
    bool start_paused;
    bool is_watched; /* somebody follows the trace, so write it often */
    uint64_t file_bytes_max;
    uint64_t checkpoint_events;
    const char *const *symbol_folders;
    size_t symbol_folder_count;
    const char *const *scan_points; /* frame numbers and names of marks */
    size_t scan_point_count;
    bool is_detached; /* the game does not descend from us */
    bool is_attached; /* it was running before, and goes on afterwards */
} phi_collector_desc;

/* Of one image, for the closing summary. */
typedef struct {
    uint64_t peak_bytes, live_bytes, live_blocks;
    bool uses_arenas, missed_last_sweep, missed_last_scan;
} phi_totals;

#endif
