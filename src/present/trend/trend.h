/* A trend for the terminal, as JSON, as Markdown for a CI job's summary, and as an SVG chart. */
#ifndef PHI_PRESENT_TREND_TREND_H
#define PHI_PRESENT_TREND_TREND_H

#include "history/result.h"

#include <stdio.h>

typedef struct {
    size_t top;   /* how many of the newest steps are shown; JSON has all */
    size_t depth; /* calls of each stack */
} phi_trend_view;

void phi_print_trend(const phi_trend *trend, const phi_trend_view *view);
void phi_print_trend_json(const phi_trend *trend);
void phi_write_trend_markdown(FILE *out, const phi_trend *trend, const phi_trend_view *view);
void phi_write_trend_chart(FILE *out, const phi_trend *trend, const phi_trend_view *view);

#endif
