/* A run as phases of loading and play, which take turns and cover every frame. */
#ifndef PHI_QUERY_PHASES_H
#define PHI_QUERY_PHASES_H

#include "query/loads.h"

/* Those of the whole image, whatever the scope's heap, party and range; free(phases.items) releases
 * them. Cost: one replay. */
phi_phases phi_phases_find(const phi_scope *scope);

/* The same without a replay, from what phi_loads_measure gave. */
phi_phases phi_phases_of(const phi_scope *scope, const phi_frame_activity *frames);

/* How many phases have the name, and how many frames those have. */
uint32_t phi_phases_count(const phi_phases *phases, phi_phase_name name);
uint32_t phi_phases_frames(const phi_phases *phases, phi_phase_name name);

/* For phi_scope.counted: by frame, whether it is in a phase of that name. To be freed. */
bool *phi_phases_select(const phi_phases *phases, const phi_scope *scope, phi_phase_name name);

/* "the run has only 2 phases of play; `panoheap phases game.pht` lists them"; to be freed. */
char *phi_phases_explain_absence(const phi_phases *phases, const phi_scope *scope,
                                 phi_phase_name name);

#endif
