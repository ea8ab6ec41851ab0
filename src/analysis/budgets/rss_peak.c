#include "analysis/budgets/rss_peak.h"

#include "query/describe.h"

static void feed(void *self, const phi_event *event)
{
    phi_rss_peak *peak = self;
    peak->time_ns = PHI_MAX(peak->time_ns, event->time_ns);
    if (event->kind != PHI_EVENT_SAMPLE)
        return;
    bool has_risen = event->as.sample.high_water_bytes > peak->high_water_bytes;
    uint64_t bytes = phi_sample_peak_bytes(event, &peak->high_water_bytes);
    if (peak->may_be_stale && event->as.sample.cause == PHI_SAMPLE_PERIODIC) {
        peak->may_be_stale = false;
        if (!has_risen)
            return;
    }
    if (bytes > peak->least_bytes) {
        peak->least_bytes = bytes;
        peak->frame = event->frame;
    }
    if (bytes > peak->limit_bytes && !peak->first_frame_over)
        peak->first_frame_over = event->frame;
}

static void begin(void *self)
{
    phi_rss_peak *peak = self;
    peak->least_bytes = peak->frame = peak->first_frame_over = 0;
    peak->may_be_stale = peak->scope->from.frame > 1 || peak->scope->from.mark;
}

void phi_rss_peak_init(phi_rss_peak *peak, phi_query *query, uint64_t limit_bytes)
{
    *peak = (phi_rss_peak){.scope = query->scope, .limit_bytes = limit_bytes};
    phi_query_add(query, (phi_consumer){peak, .ignores_calls = true, .gets_heap_events = true,
                                        .feed = feed, .begin = begin});
}

/* The first high-water mark that was read after the range had ended; 0 if there is none. */
static uint64_t mark_after_range(const phi_rss_peak *peak)
{
    const phi_scope *scope = peak->scope;
    bool is_to_the_end = !scope->to.mark && scope->to.frame > scope->frames;
    phi_replay_desc desc = scope->replay;
    desc.ignores_calls = true;
    phi_replay *replay = phi_replay_open(scope->trace, &desc);
    uint64_t bytes = 0;
    bool is_past = false;
    for (const phi_event *event; !bytes && (event = phi_replay_next(replay));) {
        if (event->kind != PHI_EVENT_SAMPLE)
            continue;
        uint64_t cause = event->as.sample.cause;
        bool is_late = !is_to_the_end && event->time_ns >= peak->time_ns;
        if (cause == PHI_SAMPLE_AT_END || (is_late && (cause == PHI_SAMPLE_AT_FRAME || is_past)))
            bytes = event->as.sample.high_water_bytes ?: event->as.sample.most_rss_bytes;
        /* A periodic sample is read a little before its place, but after the place of the last. */
        is_past |= is_late && cause == PHI_SAMPLE_PERIODIC;
    }
    phi_replay_close(replay);
    return bytes;
}

char *phi_rss_peak_doubt(const phi_rss_peak *peak)
{
    uint64_t most_bytes = mark_after_range(peak);
    if (most_bytes > peak->limit_bytes && peak->high_water_bytes <= peak->limit_bytes)
        return phi_format("RSS reached %s after the range's last reading, or in a child of a game "
                          "that was killed; let the game exit, and judge the whole run",
                          phi_show_bytes(most_bytes).text);
    if (most_bytes > peak->limit_bytes)
        return phi_format("RSS reached %s outside the range, which hides a short peak inside it, "
                          "where samples show %s; judge the whole run",
                          phi_show_bytes(most_bytes).text, phi_show_bytes(peak->least_bytes).text);
    if (most_bytes)
        return NULL;
    if (peak->high_water_bytes)
        return phi_format("the peak of RSS was not read after the game's last moments, since it "
                          "%s; let it exit, or end the range earlier with --to",
                          phi_show_ending(phi_scope_process(peak->scope)).text);
    return phi_strdup(
        peak->least_bytes
            ? "the trace has only samples of RSS, which can miss a short peak; record it again "
              "with this release"
            : "RSS was not measured; record where the game's files in /proc can be read");
}
