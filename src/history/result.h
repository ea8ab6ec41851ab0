/* What `trend` is asked, and what it finds. */
#ifndef PHI_HISTORY_RESULT_H
#define PHI_HISTORY_RESULT_H

#include "history/schema.h"
#include "history/shifts.h"

#define PHI_TREND_TOTAL "total"

typedef struct {
    const char *name;         /* as --metric takes it */
    const char *column;       /* of the tables runs, systems and sites */
    const char *error_column; /* of runs and systems */
    const char *words;
    bool counts_calls; /* and not bytes */
} phi_trend_metric;

typedef struct {
    const char *history, *heap, *by;
    const char *system; /* NULL for all */
    phi_label_pairs where;
    const phi_trend_metric *metric;
    double min_amount, min_share;
    bool trusts_all;  /* judges runs that are not whole, too */
    size_t explained; /* how many of the newest steps get their sites */
    size_t sites;     /* of each step, at most */
} phi_trend_desc;

typedef struct {
    const char *id, *folder;
    const char *label; /* its value of `by` */
    phi_label_pairs labels, caveats;
    const char *program, *selection;
    uint64_t recorded_unix_us, exported_unix_us, frames, sample_bytes;
    bool is_whole, is_attached;
    bool is_judged;
    size_t place; /* in the trend's `line` */
} phi_past_run;

typedef struct {
    uint64_t run; /* an index */
    uint64_t value, error, peak_bytes, peak_error_bytes, allocations;
} phi_reading;

/* A system or the total, over the runs. In a run without a reading it held nothing. */
typedef struct {
    const char *name;
    bool is_declared; /* by the config or the game */
    PHI_VECTOR(phi_reading) readings;
} phi_past_system;

typedef struct {
    const char *function, *guess, *file, *module;
    uint64_t line, depth;
} phi_past_call;

typedef struct {
    const char *id, *system;
    double before, after;
    size_t run; /* one that has its stack */
    PHI_VECTOR(phi_past_call) stack;
} phi_step_site;

enum { PHI_SIDE_RUNS = 5 };

/* Runs, by index, that show the level on one side of a step. */
typedef struct {
    size_t runs[PHI_SIDE_RUNS], count;
} phi_step_side;

typedef struct {
    const phi_past_system *system;
    phi_shift shift; /* its positions are places in the trend's `line` */
    size_t previous; /* the place of the run that it was compared with */
    phi_step_side before, after;
    PHI_VECTOR(phi_step_site) sites;
    bool is_faint;      /* too small and too new to be told from the game's own flicker */
    bool is_regrouping; /* the same memory under another system's name, and so no real step */
} phi_trend_step;

typedef struct {
    const char *kind;
    char *message;
} phi_trend_caveat;

typedef struct {
    phi_trend_desc desc;
    PHI_VECTOR(phi_past_run) runs; /* in the order in which they were recorded */

    /* The same runs by index, with those of one label together, where its first was recorded. */
    size_t *line;

    phi_past_system total;
    PHI_VECTOR(phi_past_system) systems;
    const phi_past_system *subject;   /* the total, or the system that was asked for */
    PHI_VECTOR(phi_trend_step) steps; /* oldest first */
    PHI_VECTOR(phi_trend_caveat) caveats;
    size_t unlabelled_runs, judged_runs;
    bool has_one_label;       /* among the judged runs */
    phi_texts unread_folders; /* of runs that lack their table `runs`, or hide it */
    phi_strings texts;
} phi_trend;

static inline const phi_past_run *phi_trend_run_at(const phi_trend *trend, size_t place)
{
    return &trend->runs.items[trend->line[place]];
}

/* A copy that lasts as long as the trend. */
static inline const char *phi_trend_keep(phi_trend *trend, const char *text)
{
    uint32_t id = phi_strings_intern(&trend->texts, text);
    return trend->texts.texts.items[id];
}

static inline double phi_step_delta(const phi_trend_step *step)
{
    return step->shift.after - step->shift.before;
}

#endif
