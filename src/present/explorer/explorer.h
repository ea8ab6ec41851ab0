/* The explorer's answers, as JSON on standard output. Their layout serves its page and may change.
 */
#ifndef PHI_PRESENT_EXPLORER_EXPLORER_H
#define PHI_PRESENT_EXPLORER_EXPLORER_H

#include "analysis/advice/advice.h"
#include "analysis/explorer/heaps.h"
#include "analysis/explorer/overview.h"
#include "analysis/explorer/site.h"
#include "analysis/explorer/source.h"

/* Flushes its object, since more follow as the overview grows. `baseline` is a path or NULL. */
void phi_explorer_overview(const phi_overview *overview, const char *baseline);
void phi_explorer_phases(const phi_phases *phases);

/* With `other`, which may be NULL, the sites are those that have more than there, or less. */
void phi_explorer_stacks(const phi_selection *selection, const phi_selection *other,
                         bool shows_less, const char *command);

/* `totals` has one for each phi_selected up to PHI_BLOCKS_GROWN. */
void phi_explorer_totals(const phi_amount *totals, const phi_heap_selections *heaps);

/* The parts of a site's panel. */
void phi_explorer_calls(phi_callstacks *callstacks, uint32_t stack, const char *command);
void phi_explorer_site(const phi_site_history *site);
void phi_explorer_advice(const phi_advice *advice, uint32_t stack);
void phi_explorer_source(const phi_source_lines *source);

/* The `select` command for the scope and the filters; to be freed. */
char *phi_explorer_command(const phi_scope *scope, const phi_selection_desc *desc, bool has_config);

#endif
