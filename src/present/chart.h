/* The frames at a glance: a few figures, each as a line of bars with its spread. */
#ifndef PHI_PRESENT_CHART_H
#define PHI_PRESENT_CHART_H

#include "analysis/timeline.h"

/* Prints nothing if there are too few steady frames to say anything. */
void phi_print_chart(const phi_scope *scope, const phi_timeline *timeline);

/* A table of rows, given by their positions, or in order if `positions` is NULL. */
void phi_print_rows(const phi_timeline *timeline, const phi_frame_row *rows,
                    const uint32_t *positions, size_t count);

#endif
