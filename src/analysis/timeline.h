/* One row of figures for each frame of the range, their total, and the marks. */
#ifndef PHI_ANALYSIS_TIMELINE_H
#define PHI_ANALYSIS_TIMELINE_H

#include "query/query.h"
#include "query/stats.h"

typedef struct {
    uint32_t frame;
    uint64_t start_ns, duration_ns;
    phi_flow flow;
    phi_amount live;        /* at the end */
    uint64_t peak_bytes;    /* at any moment, the first included */
    uint64_t allocator_ns;  /* summed over all threads */
    uint64_t wait_ns;       /* for the profiler */
    uint64_t mapping_ns;    /* in mmap and its kin, outside malloc; summed likewise */
    uint64_t background_ns; /* of `allocator_ns`, on other threads than ended the frame before */
    uint64_t paused_ns;     /* in which no allocation was recorded */
    uint64_t minor_faults, major_faults;
    uint64_t rss_bytes;    /* the highest that is known, or else the last sample before it */
    uint64_t mapped_bytes; /* at the end */
    uint64_t arena_allocations;
    uint64_t end_rss_bytes, rss_gained_bytes; /* the last that is known; the sum of all rises */
    uint64_t kernel_ns;                       /* CPU time; 0 if unknown */
    uint64_t longest_mapping_ns;
    uint32_t mapping_stack; /* of that call */
    phi_frame_variances variances;
} phi_frame_row;

typedef struct {
    char *name;
    uint32_t frame;
    uint64_t time_ns, live_bytes;
    uint64_t error_bytes;
} phi_mark;

enum { PHI_MARKS_KEPT = 10000 };

typedef struct {
    PHI_VECTOR(phi_frame_row) rows; /* without shutdown */
    phi_frame_row shutdown;         /* its `frame` is 0 if the range has none */
    phi_frame_row total;            /* its `frame` is that of the peak */
    PHI_VECTOR(phi_mark) marks;     /* the first PHI_MARKS_KEPT */
    uint64_t mark_count;

    const phi_scope *scope;
    phi_frame_row now;
    uint64_t time_ns, minor_faults, major_faults, rss_bytes, mapped_bytes; /* the latest known */
    uint64_t high_water_bytes, rss_level_bytes, kernel_us;
    uint32_t frame_thread; /* that ended the last frame; 0 if unknown */
    bool begun;

    uint64_t sample_bytes; /* 0 unless the heap is sampled */
    phi_variances variances;
    phi_growth_frames growth_frames;
} phi_timeline;

void phi_timeline_init(phi_timeline *timeline, phi_query *query);

/* Reads one figure of a row. */
typedef uint64_t phi_figure(const phi_frame_row *row);

phi_figure phi_row_duration, phi_row_allocations, phi_row_allocated_bytes, phi_row_peak_bytes,
    phi_row_allocator_ns, phi_row_faults;

typedef struct {
    uint64_t median, p99, worst;
    double mean;
    uint32_t worst_frame; /* 0 if there is no steady frame */
} phi_spread;

/* How a figure is spread over the steady frames. */
phi_spread phi_timeline_spread(const phi_timeline *timeline, phi_figure *figure);

/* The positions of the rows, highest figure first; to be freed. */
uint32_t *phi_timeline_rank(const phi_timeline *timeline, phi_figure *figure);

#endif
