#include "present/answers/answers.h"
#include "present/fault_text.h"
#include "present/findings.h"
#include "present/view.h"
#include "query/describe.h"
#include "util/text.h"
#include <string.h>

enum { USUAL_SITES = 3 };

static void write_verdict(phi_json *json, const phi_check *all, const phi_view *view,
                          const phi_verdict *verdict)
{
    phi_json_string(json, "section", phi_budget_word(verdict->budget->kind));
    phi_json_string(json, "name", verdict->budget->name);
    if (verdict->kind == PHI_LIMITS)
        return;
    const phi_limit *limit = &verdict->budget->limits[verdict->kind];
    phi_json_uint(json, "line", limit->line);
    phi_json_string(json, "phase", phi_phase_name_show(limit->phase).text);
    if (verdict->kind == PHI_LIMIT_INCREASE)
        phi_json_real(json, "limit_percent", (double)limit->value / 10000);
    bool has_figure = !verdict->reason || verdict->error;
    if (verdict->kind != PHI_LIMIT_INCREASE || has_figure)
        phi_json_uint(json, "limit", verdict->allowed);
    if (!has_figure)
        return;
    if (verdict->kind == PHI_LIMIT_INCREASE)
        phi_json_uint(json, "baseline", verdict->baseline);
    phi_json_uint(json, "measured", verdict->measured);
    phi_json_error(json, verdict->order == PHI_BY_BYTES ? "error_bytes" : "allocations_error",
                   verdict->error);
    phi_json_uint(json, "excess", phi_excess(verdict->measured, verdict->allowed));
    phi_json_uint(json, "frame", verdict->frame);
    phi_json_uint(json, "first_frame", verdict->first_frame);
    phi_json_uint(json, "times", verdict->times);
    phi_site_list list = phi_list_sites(all->query.scope, view, &verdict->sites, 0);
    list.sample_bytes = verdict->subject.stats->sample_bytes;
    list.counts_calls = verdict->order == PHI_BY_BLOCKS;
    phi_json_sites(json, "sites", &list);
}

static void write_findings(const phi_check *all, const phi_view *view, const phi_findings *findings)
{
    phi_json json = phi_json_start(&all->query);
    phi_json_string(&json, "config", all->query.scope->config->path);
    phi_json_string(&json, "outcome", phi_outcome_name(PHI_MAX(findings->outcome, PHI_PASSED)));
    phi_json_bool(&json, "passed", findings->outcome <= PHI_PASSED);
    phi_json_array(&json, "checks");
    for (size_t i = 0; i < findings->list.count; i++) {
        const phi_finding *finding = &findings->list.items[i];
        phi_json_object(&json, NULL);
        phi_json_string(&json, "subject", finding->subject);
        phi_json_string(&json, "check", finding->test);
        phi_json_string(&json, "outcome", phi_outcome_name(finding->outcome));
        phi_json_string(&json, "message", finding->sentence);
        if (finding->verdict)
            write_verdict(&json, all, view, finding->verdict);
        phi_json_end(&json);
    }
    phi_json_end(&json);
    phi_json_faults(&json, all->query.scope, &all->faults, view->top);
    phi_json_end(&json);
}

static const enum phi_style outcome_styles[PHI_OUTCOMES] = {PHI_DIM, PHI_GREEN, PHI_RED,
                                                            PHI_YELLOW};

static void print_details(const phi_check *all, const phi_view *view, const phi_finding *finding)
{
    const phi_verdict *verdict = finding->verdict;
    putchar('\n');
    if (verdict)
        phi_print(stdout, PHI_DIM, "%s:%u: ", all->query.scope->config->path,
                  verdict->reason ? verdict->budget->line
                                  : verdict->budget->limits[verdict->kind].line);
    phi_line(outcome_styles[finding->outcome], "%s%s %s", finding->subject,
             finding->outcome == PHI_FAILED ? "" : ":", finding->sentence);
    if (!verdict) {
        fputs(finding->stacks, stdout);
        return;
    }
    phi_site_list list = phi_list_sites(all->query.scope, view, &verdict->sites, USUAL_SITES);
    list.order = verdict->order;
    list.sample_bytes = verdict->subject.stats ? verdict->subject.stats->sample_bytes : 0;
    list.counts_calls = verdict->order == PHI_BY_BLOCKS;
    phi_print_sites(&list);
}

static void print_findings(const phi_check *all, const phi_view *view, const phi_findings *findings)
{
    static const char *const labels[PHI_OUTCOMES] = {"skip", "ok", "FAIL", "????"};
    phi_print_subject(all->query.scope);
    phi_print_caveats(&all->query, PHI_EFFECT_STATED);
    if (all->query.scope->config->path)
        phi_line(PHI_DIM, "Limits are from %s, with a warm-up of %u.",
                 all->query.scope->config->path, all->query.scope->config->warmup);
    putchar('\n');
    phi_table table = phi_table_start("<|~what|<check|>limit|>measured|<in");
    for (size_t i = 0; i < findings->list.count; i++) {
        const phi_finding *finding = &findings->list.items[i];
        const phi_verdict *verdict = finding->verdict;
        bool has_frame = verdict && !verdict->reason && verdict->frame && verdict->measured &&
                         phi_limit_base(verdict->kind) != PHI_LIMIT_GROWTH;
        phi_table_styled(&table, outcome_styles[finding->outcome], "%s", labels[finding->outcome]);
        PHI_CELLS(&table, finding->subject, finding->test, finding->limit);
        phi_table_styled(&table, finding->outcome == PHI_FAILED ? PHI_RED : PHI_PLAIN, "%s",
                         finding->measured);
        phi_table_cell(&table, "%s",
                       has_frame ? phi_show_frame(all->query.scope, verdict->frame).text : "");
    }
    phi_table_print(&table);

    for (size_t i = 0; i < findings->list.count; i++) {
        const phi_finding *finding = &findings->list.items[i], *before = i ? finding - 1 : NULL;
        bool repeats = before && !strcmp(before->subject, finding->subject) &&
                       !strcmp(before->sentence, finding->sentence);
        if (finding->outcome != PHI_PASSED && !repeats)
            print_details(all, view, finding);
    }
    PHI_AUTO char *conclusion = phi_findings_conclusion(findings);
    putchar('\n');
    phi_line(outcome_styles[PHI_MAX(findings->outcome, PHI_PASSED)], "%s", conclusion);
}

phi_findings phi_check_findings(const phi_check *check, const phi_view *view)
{
    return phi_findings_of_check(check, phi_view_rows(view, USUAL_SITES), view->depth);
}

void phi_present_check(const phi_check *all, const phi_findings *findings, const phi_view *view)
{
    if (view->json)
        write_findings(all, view, findings);
    else
        print_findings(all, view, findings);
}
