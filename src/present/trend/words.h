/* What all outputs of a trend say in the same words. Each text is printable, and to be freed. */
#ifndef PHI_PRESENT_TREND_WORDS_H
#define PHI_PRESENT_TREND_WORDS_H

#include "history/result.h"
#include "util/units.h"

phi_shown phi_trend_show(const phi_trend *trend, double amount);
phi_shown phi_trend_show_change(const phi_trend *trend, double before, double after);

/* A long label has its middle left out. */
char *phi_trend_label_at(const phi_trend *trend, size_t place);

/* "Peak bytes of the heap malloc in 200 runs, from commit abc to def". */
char *phi_trend_title(const phi_trend *trend);

/* "2 steps and 1 drift", or "no step or drift". */
char *phi_trend_conclusion(const phi_trend *trend);

/* "audio stepped up at commit abc: +1.25 MiB (+5.0%), from 25.0 MiB to 26.3 MiB". */
char *phi_step_sentence(const phi_trend *trend, const phi_trend_step *step);

/* What the reader should know of how sure it is; "" if nothing. */
char *phi_step_remark(const phi_trend *trend, const phi_trend_step *step);

char *phi_past_call_name(const phi_past_call *call);
char *phi_past_call_source(const phi_past_call *call);

/* The index of the oldest step that is shown, if `top` are. */
static inline size_t phi_trend_first_shown(const phi_trend *trend, size_t top)
{
    return trend->steps.count - PHI_MIN(trend->steps.count, top);
}

typedef PHI_VECTOR(const phi_past_system *) phi_drawn_systems;

/* The subject, and the systems of the steps that are shown. free(systems.items) releases them. */
phi_drawn_systems phi_trend_drawn(const phi_trend *trend, size_t top);

/* A line of bars from the lowest to the highest judged run, and its figures. */
typedef struct {
    char *bars;
    double first, last, low, high;
} phi_trend_line;

phi_trend_line phi_trend_sparkline(const phi_trend *trend, const phi_past_system *system);

#endif
