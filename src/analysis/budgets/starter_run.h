/* What `init` measures in one run, and the lines that it writes alike for one run and for several.
 */
#ifndef PHI_ANALYSIS_BUDGETS_STARTER_RUN_H
#define PHI_ANALYSIS_BUDGETS_STARTER_RUN_H

#include "analysis/budgets/overlap.h"
#include "analysis/budgets/rss_peak.h"
#include "query/breakdown.h"

enum { PHI_MAPPED_SLACK = 1 << 20, PHI_RSS_SLACK = 2 << 20 }; /* the least room for these limits */

typedef struct {
    phi_breakdown breakdown;
    phi_heap_stats mappings;
    phi_heap_stats heaps[3]; /* of the kinds whose heaps each get a section */
    phi_rss_peak rss;
    phi_overlap overlap; /* only if it is one of several runs */
} phi_starter_run;

void phi_starter_run_init(phi_starter_run *run, phi_query *query);

/* Whether the scope is all of malloc, and not one party or another heap. */
bool phi_starter_is_whole_game(const phi_scope *scope);

/* The limit for what a single run used. */
static inline uint64_t phi_starter_headroom(uint64_t used) { return used + (3 * used + 9) / 10; }

/* More room for an estimate: this run's may be too low, and `check` adds the next one's error. */
static inline uint64_t phi_starter_error_room(uint64_t error_bytes) { return 2 * error_bytes; }

/* After the pass: the peak of RSS, or 0; and the mappings, or NULL. Those stand for a figure that
 * `check` could not judge, or that is not about the scope's part of the game. */
uint64_t phi_starter_rss(const phi_starter_run *run);
const phi_category *phi_starter_mapped(const phi_starter_run *run);

/* Rounded up to three digits, and never to a form such as 1.500, which a config may not hold. */
phi_shown phi_starter_spell_bytes(uint64_t bytes);

/* Appends [panoheap], with the settings of the scope's config; or refuses the query. */
void phi_starter_put_settings(char **text, phi_query *query);

#endif
