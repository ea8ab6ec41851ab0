#include "analysis/budgets/sampled.h"

#include "analysis/budgets/subjects.h"
#include "util/text.h"
#include "util/units.h"

/* A live warning looks at growth after every frame, so chance gets many tries. */
enum { LIVE_GROWTH_FACTOR = 2 };

static phi_errors errors_of(phi_subject subject)
{
    return subject.stats ? phi_stats_errors(subject.stats, phi_subject_category(subject))
                         : (phi_errors){0};
}

static bool needs_every_call(enum phi_limit_kind kind)
{
    return kind == PHI_LIMIT_ALLOCATIONS_PER_FRAME || kind == PHI_LIMIT_CALL_TIME ||
           kind == PHI_LIMIT_LOST;
}

/* The baseline's error grows with the allowance. */
static uint64_t error_of_increase(const phi_verdict *verdict, phi_errors new, phi_errors old)
{
    bool is_peak = verdict->order == PHI_BY_BYTES;
    double factor = 1 + (double)verdict->budget->limits[PHI_LIMIT_INCREASE].value / 1e6;
    double scaled = factor * (double)(is_peak ? old.peak_bytes : old.allocations);
    return phi_error_of_both(is_peak ? new.peak_bytes : new.allocations,
                             (uint64_t)PHI_MIN(scaled, 0x1p62));
}

void phi_verdict_allow_for_sampling(phi_verdict *verdict, phi_subject old)
{
    const phi_category *category = phi_subject_category(verdict->subject);
    phi_errors errors = errors_of(verdict->subject);
    uint64_t shrunk = 0; /* which `measured` cannot show */
    if (verdict->subject.stats->sample_bytes && needs_every_call(verdict->kind)) {
        verdict->outcome = PHI_UNJUDGED;
    } else if (verdict->kind == PHI_LIMIT_FAILED_ALLOCATIONS && verdict->outcome == PHI_PASSED) {
        if (verdict->subject.stats->sample_bytes &&
            phi_subject_heaps(verdict->subject)->kind == &phi_malloc_kind)
            verdict->outcome = PHI_UNJUDGED;
    } else if (verdict->kind == PHI_LIMIT_BYTES) {
        verdict->error = errors.peak_bytes;
    } else if (verdict->kind == PHI_LIMIT_GROWTH) {
        verdict->error = errors.growth_bytes * (verdict->is_so_far ? LIVE_GROWTH_FACTOR : 1);
        shrunk =
            verdict->is_so_far ? 0 : phi_excess(category->settled_bytes, category->final_bytes);
    } else if (verdict->kind == PHI_LIMIT_INCREASE) {
        verdict->error = error_of_increase(verdict, errors, errors_of(old));
    }
    bool is_broken = phi_excess(verdict->measured, verdict->error) > verdict->allowed;
    bool is_kept = phi_excess(verdict->measured + verdict->error, shrunk) <= verdict->allowed;
    if (verdict->error && !is_broken && !is_kept)
        verdict->outcome = PHI_UNJUDGED;
}

char *phi_verdict_explain_sampling(const phi_verdict *verdict)
{
    if (!verdict->error)
        return phi_format("a sampled trace cannot tell %s; judge this limit on a recording "
                          "without --sample",
                          verdict->kind == PHI_LIMIT_CALL_TIME ? "the slowest call"
                          : verdict->kind == PHI_LIMIT_FAILED_ALLOCATIONS
                              ? "whether a small request failed"
                          : verdict->kind == PHI_LIMIT_LOST ? "which blocks are lost"
                                                            : "the calls of a single frame");
    phi_shown (*show)(uint64_t) = verdict->order == PHI_BY_BYTES ? phi_show_bytes : phi_show_count;
    return phi_format("the estimate of %s ± %s may be on either side of %s; record with a "
                      "smaller --sample, or without",
                      show(verdict->measured).text, show(verdict->error).text,
                      show(verdict->allowed).text);
}

/* A section goes to an arena only if the tag or group of that name never had a block. */
static bool may_have_missed_system(const phi_breakdown *breakdown, const phi_budget *budget)
{
    return breakdown->stats.sample_bytes && phi_section_subject(breakdown, budget).is_arena;
}

static bool has_matched(const phi_breakdown *breakdown, const phi_budget *budget)
{
    return phi_section_has_matched(breakdown, budget, phi_section_subject(breakdown, budget));
}

/* Whether blocks that no sample fell on are enough to break the limit. */
static bool is_within_reach(const phi_verdict *verdict, uint64_t sample_bytes,
                            const phi_breakdown *baseline)
{
    if (verdict->kind == PHI_LIMIT_INCREASE)
        return baseline && (baseline->stats.sample_bytes || has_matched(baseline, verdict->budget));
    return needs_every_call(verdict->kind) ||
           ((verdict->kind == PHI_LIMIT_BYTES || verdict->kind == PHI_LIMIT_GROWTH) &&
            verdict->allowed < phi_error_bytes(sample_bytes, 0));
}

const char *phi_verdict_explain_unsampled_system(const phi_verdict *verdict,
                                                 const phi_breakdown *breakdown,
                                                 const phi_breakdown *baseline)
{
    const phi_budget *budget = verdict->budget;
    uint64_t sample_bytes = breakdown->stats.sample_bytes;
    if (budget->kind != PHI_BUDGET_SYSTEM || !is_within_reach(verdict, sample_bytes, baseline))
        return NULL;
    if (may_have_missed_system(breakdown, budget) ||
        (verdict->kind == PHI_LIMIT_INCREASE && may_have_missed_system(baseline, budget)))
        return "this is an arena, but a system of the same name may have had no sample; write "
               "[arena NAME] for the arena, or record without --sample";
    if (sample_bytes && !has_matched(breakdown, budget))
        return "it had no sample, and may still have broken this limit; record with a smaller "
               "--sample, or without";
    return NULL;
}
