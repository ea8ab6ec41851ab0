#include "analysis/frame_causes.h"

/* A slow frame takes half as long again as a usual one, and at least this much longer. */
enum { NOTICEABLE_NS = 2000000 };

/* Memory is the cause if it explains this fraction of the extra time. Less than half, since the
 * code that uses the memory and our hooks take time too. */
enum { CAUSE_DIVISOR = 3 };

/* Kernel time is counted in ticks, so it says nothing about a few faults. */
enum { MANY_FAULTS_NS = 1000000, DEAREST_FAULT_FACTOR = 32 };

const char *phi_cause_name(enum phi_cause cause)
{
    static const char *const names[] = {"allocator", "page_faults", "mapping",
                                        "profiler",  "other",       "unknown"};
    return names[cause];
}

static uint64_t own_allocator_ns(const phi_frame_row *row)
{
    return row->allocator_ns - row->background_ns;
}
static uint64_t background_ns(const phi_frame_row *row) { return row->background_ns; }
static uint64_t mapping_ns(const phi_frame_row *row) { return row->mapping_ns; }
static uint64_t kernel_ns(const phi_frame_row *row) { return row->kernel_ns; }
static uint64_t minor_faults(const phi_frame_row *row) { return row->minor_faults; }

phi_usual_frame phi_usual_frame_of(const phi_timeline *timeline)
{
    const phi_scope *scope = timeline->scope;
    uint64_t duration_ns = phi_timeline_spread(timeline, phi_row_duration).median;
    return (phi_usual_frame){
        .scope = scope,
        .can_judge = scope->replay.frame_source != PHI_FRAMES_TIME &&
                     phi_heap_is_malloc(&scope->heap) && !scope->has_party,
        .duration_ns = duration_ns,
        .slow_ns = duration_ns + PHI_MAX(duration_ns / 2, (uint64_t)NOTICEABLE_NS),
        .own_allocator_ns = phi_timeline_spread(timeline, own_allocator_ns).median,
        .background_ns = phi_timeline_spread(timeline, background_ns).median,
        .mapping_ns = phi_timeline_spread(timeline, mapping_ns).median,
        .minor_faults = phi_timeline_spread(timeline, minor_faults).median,
        .kernel_ns = phi_timeline_spread(timeline, kernel_ns).median,
        .minor_fault_ns = scope->trace->recording.page_fault_ns ?: PHI_MINOR_FAULT_NS};
}

bool phi_frame_is_slow(const phi_usual_frame *usual, const phi_frame_row *row)
{
    phi_steady steady = phi_scope_steady(usual->scope);
    return usual->can_judge && row->duration_ns > usual->slow_ns && row->frame >= steady.first &&
           row->frame <= steady.last;
}

/* A huge page is one fault, so RSS that the faults do not explain is taken to be of those. */
static uint64_t faults_ns_by_count(const phi_usual_frame *usual, const phi_frame_row *row)
{
    uint64_t huge_bytes = phi_excess(
        row->rss_gained_bytes, phi_row_faults(row) * usual->scope->trace->recording.page_bytes);
    uint64_t huge_mib = PHI_MIN(huge_bytes >> 20, 2 * row->minor_faults);
    return row->minor_faults * usual->minor_fault_ns + row->major_faults * PHI_MAJOR_FAULT_NS +
           huge_mib * PHI_HUGE_PAGES_NS_PER_MIB;
}

/* A fault costs many times more if the kernel, or the host of a virtual machine, must first find
 * the memory. That shows as kernel time. */
static uint64_t estimate_faults_ns(const phi_usual_frame *usual, const phi_frame_row *row)
{
    uint64_t counted_ns = faults_ns_by_count(usual, row);
    uint64_t extra_ns = phi_excess(counted_ns, usual->minor_faults * usual->minor_fault_ns);
    uint64_t unexplained_ns =
        phi_excess(row->kernel_ns, usual->kernel_ns + row->mapping_ns + row->allocator_ns);
    if (extra_ns < MANY_FAULTS_NS)
        return counted_ns;
    return PHI_MAX(counted_ns, PHI_MIN(unexplained_ns, DEAREST_FAULT_FACTOR * extra_ns));
}

bool phi_explains_frame(const phi_usual_frame *usual, const phi_frame_row *row, uint64_t extra_ns)
{
    return extra_ns > phi_excess(row->duration_ns, usual->duration_ns) / CAUSE_DIVISOR;
}

static enum phi_cause judge(const phi_usual_frame *usual, const phi_frame_row *row,
                            const uint64_t *ns)
{
    /* Other threads work for as long as the frame lasts, whatever holds it up. */
    uint64_t expected_ns = (uint64_t)((__uint128_t)usual->background_ns * row->duration_ns /
                                      PHI_MAX(usual->duration_ns, 1));
    const uint64_t extra_ns[PHI_CAUSE_OTHER] = {
        phi_excess(own_allocator_ns(row), usual->own_allocator_ns) +
            phi_excess(row->background_ns, expected_ns),
        phi_excess(ns[PHI_CAUSE_PAGE_FAULTS], usual->minor_faults * usual->minor_fault_ns),
        phi_excess(row->mapping_ns, usual->mapping_ns), row->wait_ns};
    enum phi_cause largest = 0;
    uint64_t explained_ns = 0;
    for (enum phi_cause cause = 0; cause < PHI_CAUSE_OTHER; cause++) {
        explained_ns += extra_ns[cause];
        largest = extra_ns[cause] > extra_ns[largest] ? cause : largest;
    }
    if (phi_explains_frame(usual, row, explained_ns))
        return largest;
    return row->paused_ns || phi_scope_sample_bytes(usual->scope) ? PHI_CAUSE_UNKNOWN
                                                                  : PHI_CAUSE_OTHER;
}

phi_frame_causes phi_frame_causes_of(const phi_usual_frame *usual, const phi_frame_row *row)
{
    /* Faults inside a timed call are in its time already, so the estimate gets only what is left.
     */
    uint64_t left_ns =
        phi_excess(row->duration_ns, row->allocator_ns + row->mapping_ns + row->wait_ns);
    uint64_t faults_ns = PHI_MIN(estimate_faults_ns(usual, row), left_ns);
    phi_frame_causes causes = {
        .ns = {row->allocator_ns, faults_ns, row->mapping_ns, row->wait_ns, left_ns - faults_ns}};
    causes.cause = judge(usual, row, causes.ns);
    return causes;
}
