/* Reads the runs of a history that a trend is about, and their systems. */
#ifndef PHI_HISTORY_RUNS_H
#define PHI_HISTORY_RUNS_H

#include "history/engine.h"
#include "history/result.h"

/* Fills `runs`, `line`, `total`, `systems` and `subject`. Returns 0, or -1 with `error` filled. */
int phi_trend_read(phi_trend *trend, phi_engine *engine, phi_error *error);

/* A reading for each run, by its index; to be freed. */
phi_reading *phi_readings_by_run(const phi_trend *trend, const phi_past_system *system);

#endif
