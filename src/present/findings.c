#include "present/findings.h"

#include "present/fault_text.h"
#include "present/view.h"
#include "util/text.h"

#include <stdlib.h>

/* Takes over `text`, which may be NULL. */
static char *printable(char *text)
{
    char *safe = phi_text_printable(text ? text : "");
    free(text);
    return safe;
}

static void add(phi_findings *findings, phi_finding finding)
{
    char **texts[] = {&finding.subject, &finding.test, &finding.limit, &finding.measured,
                      &finding.sentence};
    for (size_t i = 0; i < PHI_COUNT(texts); i++)
        *texts[i] = printable(*texts[i]);
    if (!finding.stacks)
        finding.stacks = phi_strdup("");
    *PHI_PUSH(&findings->list) = finding;
    findings->counts[finding.outcome]++;
    findings->outcome = PHI_MAX(findings->outcome, finding.outcome);
}

void phi_findings_add_obstacle(phi_findings *findings, const char *subject, const char *test,
                               const char *sentence)
{
    add(findings, (phi_finding){PHI_UNJUDGED, phi_strdup(subject), phi_strdup(test),
                                .sentence = phi_strdup(sentence)});
}

static void add_length(phi_findings *findings, const phi_scope *scope, const char *shortfall)
{
    uint32_t frames = phi_scope_frames_run(scope);
    add(findings,
        (phi_finding){.outcome = shortfall ? PHI_UNJUDGED : PHI_PASSED,
                      .subject = phi_strdup("run"),
                      .test = phi_strdup("min_frames"),
                      .limit = phi_strdup(phi_show_count(scope->config->min_frames).text),
                      .measured = phi_strdup(phi_show_count(frames).text),
                      .sentence = shortfall ? phi_strdup(shortfall)
                                            : phi_format("lasted for %s",
                                                         phi_show_frames(scope, 1, frames).text)});
}

static void add_caveat(phi_findings *findings, const phi_caveat *caveat)
{
    const char *subject = "trace", *test = "whole";
    if (caveat->kind == PHI_CAVEAT_PAUSED) {
        test = "not paused";
    } else if (caveat->kind == PHI_CAVEAT_FAULTS_ELSEWHERE) {
        subject = "heap";
        test = "later faults";
    } else if (caveat->effect == PHI_EFFECT_UNCHECKED) {
        subject = caveat->kind == PHI_CAVEAT_SCAN_NOT_RUN ? "scan" : "guards";
        test = "ran";
    } else if (caveat->effect == PHI_EFFECT_CUT_SHORT) {
        subject = "run";
        test = "ended well";
    }
    phi_findings_add_obstacle(findings, subject, test, caveat->message);
}

static phi_shown show_figure(const phi_verdict *verdict, uint64_t value)
{
    if (verdict->kind == PHI_LIMIT_CALL_TIME)
        return phi_show_time(value);
    return verdict->order == PHI_BY_BYTES ? phi_show_bytes(value) : phi_show_count(value);
}

static phi_shown show_measured(const phi_verdict *verdict)
{
    phi_shown figure = show_figure(verdict, verdict->measured);
    return verdict->error
               ? phi_show("%s ± %s", figure.text, show_figure(verdict, verdict->error).text)
               : figure;
}

static phi_shown show_increase(const phi_verdict *verdict)
{
    return phi_show_growth(verdict->baseline, verdict->measured);
}

static char *describe_measurement(const phi_scope *scope, const phi_verdict *verdict)
{
    phi_shown measured = show_measured(verdict);
    phi_shown frame = phi_show_frame(scope, verdict->frame);
    phi_steady steady =
        verdict->subject.stats ? verdict->subject.stats->steady : phi_scope_steady(scope);
    switch (verdict->kind) {
    case PHI_LIMIT_RSS:
        return phi_format("had %s resident in %s", measured.text, frame.text);
    case PHI_LIMIT_MAPPED_BYTES:
        if (!verdict->measured)
            return phi_strdup("mapped nothing");
        return phi_format("had %s mapped in %s", measured.text, frame.text);
    case PHI_LIMIT_MAPPED_GROWTH:
        return phi_format("mapped %s more over %s", measured.text,
                          phi_show_frames(scope, steady.first, steady.last).text);
    case PHI_LIMIT_BYTES:
        return phi_format("peaked at %s in %s", measured.text, frame.text);
    case PHI_LIMIT_ALLOCATIONS_PER_FRAME:
        if (!verdict->measured)
            return phi_format("allocated nothing in %s",
                              phi_show_frames(scope, steady.first, steady.last).text);
        return phi_format("made %s allocation%s in %s", measured.text,
                          phi_plural(verdict->measured), frame.text);
    case PHI_LIMIT_GROWTH:
        return phi_format("grew by %s over %s", measured.text,
                          phi_show_frames(scope, steady.first, steady.last).text);
    case PHI_LIMIT_LOST:
        return phi_format("lost %s", verdict->measured ? measured.text : "nothing");
    case PHI_LIMIT_FAILED_ALLOCATIONS:
        if (!verdict->measured)
            return phi_strdup("refused no request");
        return phi_format("refused %s request%s (the first, of %s, in %s)", measured.text,
                          phi_plural(verdict->measured), phi_show_bytes(verdict->call.size).text,
                          frame.text);
    case PHI_LIMIT_CALL_TIME:
        if (!verdict->measured)
            return phi_format("made no call in %s",
                              phi_show_frames(scope, steady.first, steady.last).text);
        return phi_format("took %s for one %s of %s in %s", measured.text,
                          phi_call_name(verdict->call.call),
                          phi_show_bytes(verdict->call.size).text, frame.text);
    default:
        if (verdict->order == PHI_BY_BLOCKS)
            return phi_format("made %s allocations against the baseline's %s (%s)", measured.text,
                              show_figure(verdict, verdict->baseline).text,
                              show_increase(verdict).text);
        return phi_format("peaked at %s in %s against the baseline's %s (%s)", measured.text,
                          frame.text, show_figure(verdict, verdict->baseline).text,
                          show_increase(verdict).text);
    }
}

static char *describe_extent(const phi_scope *scope, const phi_verdict *verdict)
{
    phi_shown first = phi_show_frame(scope, verdict->first_frame),
              times = phi_show_count(verdict->times);
    bool was_over_before = verdict->first_frame && verdict->first_frame != verdict->frame;
    if (verdict->kind == PHI_LIMIT_RSS)
        return phi_format(
            "%s%s; `panoheap account` splits it up%s",
            was_over_before ? "; it first went over in " : "", was_over_before ? first.text : "",
            verdict->sites.count ? ", and these held the most when the heap and the mappings peaked"
                                 : "");
    if (phi_limit_base(verdict->kind) == PHI_LIMIT_BYTES && was_over_before)
        return phi_format("; it first went over in %s", first.text);
    if (verdict->kind == PHI_LIMIT_ALLOCATIONS_PER_FRAME && verdict->times > 1)
        return phi_format("; %s frames were over, starting with %s", times.text, first.text);
    if (verdict->kind == PHI_LIMIT_CALL_TIME && verdict->times > 1)
        return phi_format("; %s calls were over", times.text);
    return phi_strdup("");
}

static char *describe_verdict(const phi_scope *scope, const phi_verdict *verdict, const char *limit)
{
    if (verdict->reason)
        return phi_strdup(verdict->reason);
    char *measurement = describe_measurement(scope, verdict);
    phi_phase_name phase = verdict->budget->limits[verdict->kind].phase;
    if (phase.kind)
        phi_append(&measurement, " (counting only %s)", phi_phase_name_show(phase).text);
    if (verdict->outcome == PHI_PASSED)
        return measurement;
    PHI_AUTO char *extent = describe_extent(scope, verdict);
    char *sentence =
        phi_format("%s, which is %s over the limit of %s%s", measurement,
                   show_figure(verdict, verdict->measured - verdict->allowed).text, limit, extent);
    free(measurement);
    return sentence;
}

static char *describe_sites(const phi_scope *scope, const phi_verdict *verdict, size_t top,
                            size_t depth)
{
    char *text = phi_strdup("");
    for (size_t i = 0; i < PHI_MIN(verdict->sites.count, top); i++) {
        const phi_site *site = &verdict->sites.items[i];
        PHI_AUTO char *stack = phi_stack_text(scope->callstacks, site->stack, depth, 8);
        phi_append(
            &text, "    %s%s\n%s",
            verdict->kind == PHI_LIMIT_INCREASE || phi_limit_base(verdict->kind) == PHI_LIMIT_GROWTH
                ? "+"
                : "",
            phi_show_estimated_amount(
                site->amount, phi_error_bytes(verdict->subject.stats->sample_bytes, site->variance),
                verdict->order == PHI_BY_BYTES ? "block" : "call")
                .text,
            stack);
    }
    if (verdict->sites.count > top)
        phi_append(&text, "    and %s more\n", phi_show_count(verdict->sites.count - top).text);
    return text;
}

void phi_findings_add_verdict(phi_findings *findings, const phi_scope *scope,
                              const phi_verdict *verdict, size_t top, size_t depth)
{
    const phi_budget *budget = verdict->budget;
    bool has_limit = verdict->kind < PHI_LIMITS, is_increase = verdict->kind == PHI_LIMIT_INCREASE;
    phi_shown limit = has_limit ? phi_limit_show(verdict->kind, budget->limits[verdict->kind].value)
                                : (phi_shown){""};
    phi_shown measured = is_increase ? show_increase(verdict) : show_measured(verdict);
    const char *part = verdict->order == PHI_BY_BYTES ? " (peak)" : " (calls)";
    add(findings,
        (phi_finding){
            .outcome = verdict->outcome,
            .subject = budget->kind == PHI_BUDGET_TOTAL
                           ? phi_strdup(budget->name)
                           : phi_format("%s %s", phi_budget_word(budget->kind), budget->name),
            .test = phi_format("%s%s", has_limit ? phi_limit_key(verdict->kind) : "matches",
                               is_increase ? part : ""),
            .limit = phi_strdup(limit.text),
            .measured = phi_strdup(verdict->reason && !verdict->error ? "" : measured.text),
            .sentence = describe_verdict(scope, verdict, limit.text),
            .stacks = describe_sites(scope, verdict, top, depth),
            .verdict = verdict});
}

static void add_faults(phi_findings *findings, const phi_faults *faults, size_t top, size_t depth)
{
    const phi_scope *scope = faults->scope;
    char *stacks = phi_strdup("");
    for (size_t i = 0; i < PHI_MIN(faults->list.count, top); i++) {
        PHI_AUTO char *headline = phi_fault_headline(scope, &faults->list.items[i]);
        PHI_AUTO char *details = phi_fault_details(scope, &faults->list.items[i], depth, 6);
        phi_append(&stacks, "    %s\n%s", headline, details);
    }
    bool is_game = (int)scope->replay.process == phi_trace_game(scope->trace);
    const phi_process *process = phi_scope_process(scope);
    phi_shown count = phi_show_count(faults->count);
    add(findings,
        (phi_finding){.outcome = faults->count ? PHI_FAILED : PHI_PASSED,
                      .subject = is_game ? phi_strdup("heap")
                                         : phi_format("%s (pid %u)", process->name, process->pid),
                      .test = phi_strdup("faults"),
                      .limit = phi_strdup("0"),
                      .measured = phi_strdup(count.text),
                      .sentence = phi_format(
                          "had %s fault%s%s", count.text, phi_plural(faults->count),
                          faults->list.count > top ? "; `panoheap faults` lists them all" : ""),
                      .stacks = stacks});
}

static void add_lack_of_limits(phi_findings *findings, const phi_scope *scope)
{
    const char *config = scope->config->path;
    PHI_AUTO char *operands = phi_scope_operands(scope);
    PHI_AUTO char *sentence = phi_format(
        "%s %s; start with: panoheap init %s > panoheap.ini", config ? config : "there is",
        config ? "sets no limit" : "no --config, and no panoheap.ini here", operands);
    phi_findings_add_obstacle(findings, "config", "has limits", sentence);
}

phi_findings phi_findings_of_check(const phi_check *check, size_t top, size_t depth)
{
    const phi_scope *scope = check->query.scope;
    phi_findings findings = {0};
    for (size_t i = 0; i < check->query.caveats.count; i++)
        if (check->query.caveats.items[i].effect == PHI_EFFECT_STATED)
            *PHI_PUSH(&findings.notes) = phi_text_printable(check->query.caveats.items[i].message);
    for (size_t i = 0; i < check->items.count; i++) {
        const phi_check_item *item = &check->items.items[i];
        if (item->kind == PHI_CHECK_CAVEAT)
            add_caveat(&findings, item->caveat);
        else if (item->kind == PHI_CHECK_LENGTH)
            add_length(&findings, scope, item->caveat ? item->caveat->message : NULL);
        else if (item->kind == PHI_CHECK_HAS_LIMITS)
            add_lack_of_limits(&findings, scope);
        else if (item->kind == PHI_CHECK_FAULTS)
            add_faults(&findings, item->faults, top, depth);
        else
            phi_findings_add_verdict(&findings, scope, item->verdict, top, depth);
    }
    PHI_ASSERT(findings.outcome == check->outcome);
    return findings;
}

static char *describe_so_far(const phi_verdict *verdict, const char *when)
{
    phi_shown measured = show_measured(verdict);
    const char *plural = phi_plural(verdict->measured);
    switch (verdict->kind) {
    case PHI_LIMIT_RSS:
        return phi_format("had %s resident in %s", measured.text, when);
    case PHI_LIMIT_MAPPED_BYTES:
        return phi_format("had %s mapped in %s", measured.text, when);
    case PHI_LIMIT_MAPPED_GROWTH:
        return phi_format("has mapped %s more up to %s", measured.text, when);
    case PHI_LIMIT_BYTES:
        return phi_format("reached %s in %s", measured.text, when);
    case PHI_LIMIT_ALLOCATIONS_PER_FRAME:
        return phi_format("made %s allocation%s in %s", measured.text, plural, when);
    case PHI_LIMIT_GROWTH:
        return phi_format("has grown by %s up to %s", measured.text, when);
    case PHI_LIMIT_FAILED_ALLOCATIONS:
        return phi_format("refused %s request%s, first in %s", measured.text, plural, when);
    default:
        return phi_format("took %s for one %s in %s", measured.text,
                          phi_call_name(verdict->call.call), when);
    }
}

char *phi_verdict_warning(const phi_scope *scope, const phi_verdict *verdict)
{
    bool lacks_frames = scope->replay.frame_source == PHI_FRAMES_TIME &&
                        scope->trace->recording.frame_source != PHI_FRAMES_TIME;
    PHI_AUTO char *what =
        describe_so_far(verdict, lacks_frames ? "start-up, or a run without frames"
                                              : phi_show_frame(scope, verdict->frame).text);
    return phi_format("over budget: %s %s (%s = %s)", verdict->budget->name, what,
                      phi_limit_key(verdict->kind),
                      phi_limit_show(verdict->kind, verdict->allowed).text);
}

char *phi_findings_conclusion(const phi_findings *findings)
{
    const size_t *counts = findings->counts;
    size_t all = findings->list.count - counts[PHI_SKIPPED];
    char *text =
        findings->outcome == PHI_UNJUDGED ? phi_format("COULD NOT JUDGE %zu of %zu check%s",
                                                       counts[PHI_UNJUDGED], all, phi_plural(all))
        : findings->outcome == PHI_FAILED
            ? phi_format("FAILED %zu of %zu check%s", counts[PHI_FAILED], all, phi_plural(all))
            : phi_format("PASSED %zu check%s", all, phi_plural(all));
    if (findings->outcome == PHI_UNJUDGED && counts[PHI_FAILED])
        phi_append(&text, "; %zu failed", counts[PHI_FAILED]);
    if (counts[PHI_SKIPPED])
        phi_append(&text, "; %zu skipped%s", counts[PHI_SKIPPED],
                   all ? "" : ", so nothing was checked");
    return text;
}

void phi_findings_fini(phi_findings *findings)
{
    for (size_t i = 0; i < findings->list.count; i++) {
        const phi_finding *finding = &findings->list.items[i];
        char *texts[] = {finding->subject,  finding->test,     finding->limit,
                         finding->measured, finding->sentence, finding->stacks};
        for (size_t j = 0; j < PHI_COUNT(texts); j++)
            free(texts[j]);
    }
    phi_texts_fini(&findings->notes);
    free(findings->list.items);
}
