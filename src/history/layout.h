/* Where a run's files are: schema=1/heap=malloc/day=2026-03-01/run=ID/TABLE.parquet.
 * No label is part of a path. */
#ifndef PHI_HISTORY_LAYOUT_H
#define PHI_HISTORY_LAYOUT_H

#include "history/engine.h"
#include "history/schema.h"

/* Both are relative to the history, and to be freed. Letter case does not tell heaps apart. */
char *phi_layout_heap(const char *heap);
char *phi_layout_run(const phi_run_tables *tables);

/* The ID in a run's folder; not a copy. */
const char *phi_layout_id(const char *folder);

/* Returns -1 with `error` filled if the history cannot be listed, or has a newer schema. */
int phi_layout_check(phi_engine *engine, const char *history, phi_error *error);

/* Adds the folders of the heap's runs; to `unread`, those in which no table `runs` can be seen.
 * Returns -1 with `error` filled if there is no run. */
int phi_layout_list(phi_engine *engine, const char *history, const char *heap, phi_texts *folders,
                    phi_texts *unread, phi_error *error);

#endif
