#include "analysis/budgets/starter_run.h"

#include "config/spelling.h"
#include "query/describe.h"
#include "util/text.h"

#include <inttypes.h>
#include <stdio.h>

void phi_starter_run_init(phi_starter_run *run, phi_query *query)
{
    phi_breakdown_init(&run->breakdown, query);
    phi_heap_stats_init(&run->mappings, query, &phi_mapped_kind);
    phi_heap_stats_init(&run->heaps[0], query, &phi_hooked_kind);
    phi_heap_stats_init(&run->heaps[1], query, &phi_script_kind);
    phi_heap_stats_init(&run->heaps[2], query, &phi_gpu_kind);
    phi_rss_peak_init(&run->rss, query, UINT64_MAX);
}

bool phi_starter_is_whole_game(const phi_scope *scope)
{
    return phi_heap_is_malloc(&scope->heap) && !scope->has_party;
}

uint64_t phi_starter_rss(const phi_starter_run *run)
{
    const phi_scope *scope = run->breakdown.scope;
    if (!phi_starter_is_whole_game(scope) || scope->trace->recording.guard)
        return 0;
    phi_rss_peak reached = run->rss;
    reached.limit_bytes = reached.least_bytes + reached.least_bytes / 50;
    PHI_AUTO char *doubt = phi_rss_peak_doubt(&reached);
    return doubt ? 0 : reached.least_bytes;
}

const phi_category *phi_starter_mapped(const phi_starter_run *run)
{
    return phi_starter_is_whole_game(run->breakdown.scope)
               ? phi_stats_category(&run->mappings.stats, PHI_MAPPED)
               : NULL;
}

phi_shown phi_starter_spell_bytes(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    phi_shown spelt;
    size_t unit = 0;
    while (unit + 1 < PHI_COUNT(units) && bytes >> 10 * (unit + 2))
        unit++;
    uint64_t factor = 1ull << 10 * (unit + 1), whole = bytes / factor;
    uint64_t scale = whole >= 100 ? 1 : whole >= 10 ? 10 : 100;
    uint64_t steps = (uint64_t)(((__uint128_t)bytes * scale + factor - 1) / factor);
    if (bytes < 1024)
        snprintf(spelt.text, sizeof spelt.text, "%" PRIu64, bytes);
    else
        snprintf(spelt.text, sizeof spelt.text, "%.10g %s", (double)steps / (double)scale,
                 units[unit]);
    return spelt;
}

/* Returns false after refusing a value that no config can hold. */
static bool put_settings(char **text, phi_query *query, const char *key, const phi_texts *values)
{
    for (size_t i = 0; i < values->count; i++) {
        PHI_AUTO char *line = phi_config_spell_key(key, values->items[i]);
        if (!line)
            return !phi_fail(&query->refusal, "%s = %s cannot be written to a config; rename it",
                             key, values->items[i]);
        phi_append(text, "%s\n", line);
    }
    return true;
}

void phi_starter_put_settings(char **text, phi_query *query)
{
    const phi_config *config = query->scope->config;
    if (!phi_starter_is_whole_game(query->scope)) {
        PHI_AUTO char *options = phi_scope_options(query->scope);
        phi_append(text, "; The total and the systems are those of a part: check with%s\n",
                   options);
    }
    if (query->scope->trace->recording.sample_bytes)
        phi_append(text, "; Sampled: limits on malloc and lua also leave room for the error, and "
                         "none is on calls.\n");
    phi_append(text, "\n[panoheap]\nwarmup = %-31u ; %s\n", config->warmup,
               "frames exempt from per-frame, growth and time limits");
    phi_append(text, "%-40s ; %s\n", "guesses = yes",
               "names may be those inferred for stripped code");
    if (config->min_frames)
        phi_append(text, "min_frames = %u\n", config->min_frames);
    if (put_settings(text, query, "skip", &config->skips))
        put_settings(text, query, "suppressions", &config->suppressions);
    for (int party = 0; party < PHI_PARTIES; party++)
        put_settings(text, query, phi_party_name(party), &config->modules_of[party]);
    if (!config->default_suppressions)
        phi_append(text, "default_suppressions = no\n");
}
