#include "analysis/compare.h"

#include "attribute/wrappers.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Tells the calls of one run in terms that the other run shares. */
typedef struct {
    const phi_scope *scope;
    const phi_trace *other; /* NULL if it may be any */
    phi_map identities;     /* by call site */
    phi_map functions;      /* the identities of all calls in its stacks; 1 for a wrapper's */
} run_names;

enum { IGNORED = 1, IS_WORDS = 4 }; /* no other identity is below 2 */

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

static uint64_t offset_in_function(const phi_trace *trace, const phi_call_site *call)
{
    uint64_t start = trace->locations.items[call->location].function_start;
    return start ? call->offset - start : 0;
}

static uint64_t find_identity(const run_names *run, const phi_call_site *call)
{
    if (phi_module_is_runtime(call->module) || phi_text_starts(call->qualified, "std::") ||
        phi_text_starts(call->qualified, "__gnu_cxx::"))
        return IGNORED;
    if (call->named || call->cut)
        return hash_text(call->qualified, 0) | 2 | IS_WORDS;
    if (run->other && phi_trace_has_build(run->other, call->module->build_id))
        return hash_text(call->module->build_id, call->offset) | 2 | IS_WORDS;
    if (call->guess_kind)
        return hash_text(call->guess, 1) | 2 | IS_WORDS;
    return (phi_hash(offset_in_function(run->scope->trace, call)) | 2) & ~(uint64_t)IS_WORDS;
}

static uint64_t identity_of(run_names *run, const phi_call_site *call)
{
    uint64_t *identity = phi_map_put(&run->identities, (uintptr_t)call);
    return *identity ? *identity : (*identity = find_identity(run, call));
}

static void list_functions(run_names *run, const phi_stats *stats)
{
    for (size_t i = 0; stats && i < stats->sites.count; i++) {
        phi_callstack path = phi_callstack_of(run->scope->callstacks, stats->sites.items[i].stack);
        for (size_t j = 0; j < path.count; j++)
            *phi_map_put(&run->functions, identity_of(run, path.calls[j])) |=
                j < path.wrappers && !path.calls[j]->guess_kind;
    }
}

enum likeness {
    SAME_CALLS,   /* with each unnamed call at the same offset in its function */
    SAME_GUESSES, /* whatever the offsets, and the calls that have neither name nor guess */
    SAME_SHARED,  /* the same, without the functions that the other run lacks */
};

/* What is a wrapper in either run is left out. */
static uint64_t identify_stack(run_names names[PHI_RUNS], int side, uint32_t stack,
                               enum likeness how)
{
    const phi_scope *scope = names[side].scope;
    phi_callstack path = phi_callstack_of(scope->callstacks, stack);
    uint64_t all = 0, of_words = 0, last = 0;
    bool has_guess = false;
    for (size_t i = path.wrappers; i < path.count; i++) {
        const phi_call_site *call = path.calls[i];
        uint64_t part = identity_of(&names[side], call);
        const uint64_t *wraps_there = phi_map_find(&names[!side].functions, part);
        if (part == IGNORED ||
            (wraps_there ? *wraps_there && !all && (part & IS_WORDS) : how == SAME_SHARED))
            continue;
        uint64_t exact = part + (call->guess_kind ? offset_in_function(scope->trace, call) : 0);
        all = XXH3_64bits_withSeed(&exact, sizeof exact, all);
        if ((part & IS_WORDS) && (part != last || !call->guess_kind))
            of_words = XXH3_64bits_withSeed(&part, sizeof part, of_words);
        last = part & IS_WORDS ? part : last;
        has_guess |= call->guess_kind;
    }
    uint64_t identity = has_guess && how != SAME_CALLS ? of_words : all;

    /* A resource stays the same one when its size or format changes. */
    const phi_resource *what = phi_callstacks_resource(scope->callstacks, stack);
    return what && identity ? hash_text(what->label, identity + what->kind) : identity;
}

uint64_t *phi_lasting_identities(const phi_scope *scope, const phi_stats *stats)
{
    run_names names[PHI_RUNS] = {{.scope = scope}};
    uint64_t *identities = phi_zalloc(stats->sites.count + 1, sizeof *identities);
    for (size_t i = 0; i < stats->sites.count; i++)
        identities[i] = identify_stack(names, 0, stats->sites.items[i].stack, SAME_GUESSES);
    phi_map_fini(&names[0].identities);
    return identities;
}

static void add_run(phi_changes *changes, phi_map *positions, const phi_compared runs[PHI_RUNS],
                    run_names names[PHI_RUNS], int side, bool own_peaks)
{
    const phi_stats *stats = runs[side].subject.stats;
    uint32_t category = runs[side].subject.category;
    for (size_t i = 0; stats && i < stats->sites.count; i++) {
        const phi_site_stats *entry = &stats->sites.items[i];
        if (category != PHI_TOTAL && entry->category != category)
            continue;
        uint64_t number =
            phi_map_number(positions, identify_stack(names, side, entry->stack, SAME_CALLS));
        if (number > changes->count)
            *PHI_PUSH(changes) = (phi_change){0};
        PHI_ASSERT(changes->items);
        __auto_type site = &changes->items[number - 1].in[side];
        /* The busiest of the matching stacks stands for them all. */
        if (!site->exists || entry->allocated.bytes > site->allocated.bytes) {
            site->exists = true;
            site->stack = entry->stack;
            site->category = entry->category;
        }
        phi_amount_add(&site->peak, phi_stats_measure(stats, own_peaks ? entry->category : category,
                                                      entry, PHI_AT_PEAK));
        phi_amount_add(&site->allocated, entry->allocated);
        phi_amount_add(&site->live, entry->live);
        site->peak_variance +=
            phi_stats_variance(stats, own_peaks ? entry->category : category, entry, PHI_AT_PEAK);
        site->allocated_variance += phi_stats_variance(stats, category, entry, PHI_ALLOCATED);
        site->live_variance += phi_stats_variance(stats, category, entry, PHI_LIVE);
    }
}

/* An edit moves the calls inside a function, so the sites that are left match by their guesses. */
static void join_by_guesses(phi_changes *changes, run_names names[PHI_RUNS])
{
    phi_map first = {0};
    for (size_t i = 0; i < changes->count; i++) {
        phi_change *change = &changes->items[i];
        int side = change->in[PHI_NEW].exists;
        if (change->in[!side].exists)
            continue;
        uint64_t *twin =
            phi_map_put(&first, identify_stack(names, side, change->in[side].stack, SAME_GUESSES));
        if (!*twin) {
            *twin = i + 1;
            continue;
        }
        __auto_type sum = &changes->items[*twin - 1].in[side];
        if (sum->exists) {
            phi_amount_add(&sum->peak, change->in[side].peak);
            phi_amount_add(&sum->allocated, change->in[side].allocated);
            phi_amount_add(&sum->live, change->in[side].live);
            sum->peak_variance += change->in[side].peak_variance;
            sum->allocated_variance += change->in[side].allocated_variance;
            sum->live_variance += change->in[side].live_variance;
        } else {
            *sum = change->in[side];
        }
        *change = (phi_change){0};
    }
    phi_map_fini(&first);
}

/* A function that was added to a stack or taken from it, such as a wrapper that was not recognised,
 * makes one site look gone and another new. They are one if they made the same calls. */
static void join_moved_sites(phi_changes *changes, run_names names[PHI_RUNS])
{
    phi_map gone = {0};
    for (int side = 0; side < PHI_RUNS; side++) {
        for (size_t i = 0; i < changes->count; i++) {
            phi_change *change = &changes->items[i];
            if (!change->in[side].exists || change->in[!side].exists)
                continue;
            uint64_t key = XXH3_64bits_withSeed(
                &change->in[side].allocated, sizeof(phi_amount),
                identify_stack(names, side, change->in[side].stack, SAME_SHARED));
            uint64_t *twin = phi_map_put(&gone, key);
            if (side == PHI_OLD) {
                *twin = i + 1;
            } else if (*twin) {
                change->in[PHI_OLD] = changes->items[*twin - 1].in[PHI_OLD];
                changes->items[*twin - 1] = (phi_change){0};
                *twin = 0;
            }
        }
    }
    phi_map_fini(&gone);
}

static uint64_t distance(uint64_t a, uint64_t b) { return a > b ? a - b : b - a; }

static uint64_t peak_distance(const phi_change *change)
{
    return distance(change->in[PHI_OLD].peak.bytes, change->in[PHI_NEW].peak.bytes);
}

static uint64_t call_distance(const phi_change *change)
{
    return distance(change->in[PHI_OLD].allocated.blocks, change->in[PHI_NEW].allocated.blocks);
}

/* Whether the bytes of one measure are higher in run `side` than chance explains. */
static bool is_higher(const phi_change *change, int side, enum phi_measure measure)
{
    uint64_t bytes[PHI_RUNS];
    double variances[PHI_RUNS];
    for (int run = 0; run < PHI_RUNS; run++) {
        __auto_type in = &change->in[run];
        bytes[run] = (measure == PHI_AT_PEAK ? in->peak
                      : measure == PHI_LIVE  ? in->live
                                             : in->allocated)
                         .bytes;
        variances[run] = measure == PHI_AT_PEAK ? in->peak_variance
                         : measure == PHI_LIVE  ? in->live_variance
                                                : in->allocated_variance;
    }
    return phi_excess(bytes[side], bytes[!side]) >
           phi_error_of_both(phi_chance_bytes(variances[side]),
                             phi_error_bytes(change->in[!side].sample_bytes, variances[!side]));
}

static bool is_sampled(const phi_change *change)
{
    return change->in[PHI_OLD].sample_bytes || change->in[PHI_NEW].sample_bytes;
}

static bool has_changed(const phi_change *change)
{
    if (!is_sampled(change))
        return peak_distance(change) || call_distance(change) ||
               change->in[PHI_OLD].allocated.bytes != change->in[PHI_NEW].allocated.bytes ||
               change->in[PHI_OLD].live.bytes != change->in[PHI_NEW].live.bytes;
    for (int side = 0; side < PHI_RUNS; side++)
        if (is_higher(change, side, PHI_AT_PEAK) || is_higher(change, side, PHI_ALLOCATED) ||
            is_higher(change, side, PHI_LIVE))
            return true;
    return false;
}

static int compare_changes(const void *left, const void *right)
{
    const phi_change *a = left, *b = right;
    int order = phi_descending(peak_distance(a), peak_distance(b))
                    ?: phi_descending(call_distance(a), call_distance(b));
    return order ?: phi_descending(b->in[PHI_NEW].stack, a->in[PHI_NEW].stack);
}

phi_changes phi_compare_sites(const phi_compared runs[PHI_RUNS], bool own_peaks)
{
    phi_changes changes = {0};
    phi_map positions = {0};
    run_names names[PHI_RUNS];
    for (int side = 0; side < PHI_RUNS; side++) {
        names[side] = (run_names){runs[side].scope, .other = runs[!side].scope->trace};
        list_functions(&names[side], runs[side].subject.stats);
    }
    for (int side = 0; side < PHI_RUNS; side++)
        add_run(&changes, &positions, runs, names, side, own_peaks);
    join_by_guesses(&changes, names);
    join_moved_sites(&changes, names);
    for (int side = 0; side < PHI_RUNS; side++) {
        phi_map_fini(&names[side].identities);
        phi_map_fini(&names[side].functions);
    }
    phi_map_fini(&positions);

    size_t kept = 0;
    for (size_t i = 0; i < changes.count; i++) {
        phi_change *change = &changes.items[i];
        for (int side = 0; side < PHI_RUNS; side++)
            change->in[side].sample_bytes = runs[side].subject.stats
                                                ? runs[side].subject.stats->sample_bytes
                                                : phi_scope_sample_bytes(runs[side].scope);
        if (has_changed(change))
            changes.items[kept++] = *change;
    }
    changes.count = kept;
    if (kept)
        qsort(changes.items, kept, sizeof *changes.items, compare_changes);
    return changes;
}

phi_sites phi_changes_excess(const phi_changes *changes, int side, enum phi_order order)
{
    phi_sites sites = {0};
    for (size_t i = 0; i < changes->count; i++) {
        __auto_type own = &changes->items[i].in[side];
        __auto_type other = &changes->items[i].in[!side];
        phi_amount more = order == PHI_BY_BYTES ? own->peak : own->allocated;
        phi_amount less = order == PHI_BY_BYTES ? other->peak : other->allocated;
        phi_amount excess = {phi_excess(more.bytes, less.bytes),
                             phi_excess(more.blocks, less.blocks)};
        const phi_change *change = &changes->items[i];
        bool is_sure = !is_sampled(change) ||
                       is_higher(change, side, order == PHI_BY_BYTES ? PHI_AT_PEAK : PHI_ALLOCATED);
        double variance = order == PHI_BY_BYTES
                              ? own->peak_variance + other->peak_variance
                              : own->allocated_variance + other->allocated_variance;
        if (phi_amount_by(excess, order) && is_sure)
            *PHI_PUSH(&sites) = (phi_site){excess, own->stack, own->category, .variance = variance};
    }
    phi_sites_rank(&sites, order);
    return sites;
}

/* Stats in which each site has allocated its amount, and held it at the peak. */
static void fill_stats(phi_stats *stats, const phi_scope *scope, const phi_sites *sites)
{
    phi_stats_init(stats, scope);
    stats->sample_bytes = phi_scope_sample_bytes(scope);
    for (size_t i = 0; stats->sample_bytes && i < sites->count; i++)
        *PHI_PUSH(&stats->site_variances) = (phi_site_variances){
            .allocated = sites->items[i].variance, .total_peak.held = sites->items[i].variance};
    for (const phi_site *site = sites->items; site < sites->items + sites->count; site++)
        *PHI_PUSH(&stats->sites) = (phi_site_stats){.category = site->category,
                                                    .total_peak = {.held = site->amount},
                                                    .stack = site->stack,
                                                    .allocated = site->amount};
}

void phi_compare_lists(const phi_scope *const scopes[PHI_RUNS],
                       const phi_sites *const lists[PHI_RUNS], enum phi_order order,
                       phi_sites excess[PHI_RUNS])
{
    phi_stats stats[PHI_RUNS];
    phi_compared runs[PHI_RUNS];
    for (int side = 0; side < PHI_RUNS; side++) {
        fill_stats(&stats[side], scopes[side], lists[side]);
        runs[side] = (phi_compared){scopes[side], {&stats[side], .category = PHI_TOTAL}};
    }
    PHI_AUTO phi_changes changes = phi_compare_sites(runs, false);
    for (int side = 0; side < PHI_RUNS; side++) {
        excess[side] = phi_changes_excess(&changes, side, order);
        phi_stats_fini(&stats[side]);
    }
}
