/* Findings as JUnit XML for a CI server, and as Markdown for a pull request. */
#include "present/findings.h"
#include "present/markup.h"
#include "util/text.h"

static void put_attribute(FILE *out, const char *name, const char *text)
{
    fprintf(out, " %s=\"", name);
    phi_put_xml(out, text, "\"");
}

static void put_counts(FILE *out, const phi_findings *findings)
{
    fprintf(out, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\" time=\"0\">\n",
            findings->list.count, findings->counts[PHI_FAILED], findings->counts[PHI_UNJUDGED],
            findings->counts[PHI_SKIPPED]);
}

static void put_case(FILE *out, const phi_finding *finding)
{
    static const char *const elements[PHI_OUTCOMES] = {"skipped", "system-out", "failure", "error"};
    PHI_AUTO char *name = phi_format("%s: %s", finding->subject, finding->test);
    fputs("    <testcase", out);
    put_attribute(out, "classname", finding->subject);
    put_attribute(out, "name", name);
    fprintf(out, " time=\"0\">\n      <%s", elements[finding->outcome]);
    if (finding->outcome != PHI_PASSED)
        put_attribute(out, "message", finding->sentence);
    putc('>', out);
    PHI_AUTO char *body = phi_format("%s: %s\n%s", name, finding->sentence, finding->stacks);
    phi_put_xml(out, body, "");
    fprintf(out, "</%s>\n    </testcase>\n", elements[finding->outcome]);
}

static void put_notes(FILE *out, const phi_findings *findings)
{
    if (!findings->notes.count)
        return;
    fputs("    <system-out>", out);
    for (size_t i = 0; i < findings->notes.count; i++) {
        fputs("Note: ", out);
        phi_put_xml(out, findings->notes.items[i], ".\n");
    }
    fputs("</system-out>\n", out);
}

void phi_write_junit(FILE *out, const phi_findings *findings, const char *trace)
{
    PHI_AUTO char *name = phi_text_printable(trace);
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"panoheap\"", out);
    put_counts(out, findings);
    fputs("  <testsuite", out);
    put_attribute(out, "name", name);
    put_counts(out, findings);
    for (size_t i = 0; i < findings->list.count; i++)
        put_case(out, &findings->list.items[i]);
    put_notes(out, findings);
    fputs("  </testsuite>\n</testsuites>\n", out);
}

void phi_write_markdown(FILE *out, const phi_findings *findings, const char *trace)
{
    static const char *const results[PHI_OUTCOMES] = {"skipped", "✅ passed", "❌ **failed**",
                                                      "⚠️ **not judged**"};
    PHI_AUTO char *conclusion = phi_findings_conclusion(findings),
                  *name = phi_text_printable(trace);
    fprintf(out, "## Memory budgets: %s\n\nTrace: ", conclusion);
    phi_put_markdown(out, name, "\n\n");
    for (size_t i = 0; i < findings->notes.count; i++) {
        fputs("> **Note:** ", out);
        phi_put_markdown(out, findings->notes.items[i], ".\n\n");
    }
    fputs("| Result | What | Check | Limit | Measured |\n|---|---|---|--:|--:|\n", out);
    for (int outcome = PHI_OUTCOMES - 1; outcome >= 0; outcome--) {
        for (size_t i = 0; i < findings->list.count; i++) {
            const phi_finding *finding = &findings->list.items[i];
            if ((int)finding->outcome != outcome)
                continue;
            fprintf(out, "| %s | ", results[outcome]);
            phi_put_markdown(out, finding->subject, " | ");
            phi_put_markdown(out, finding->test, " | ");
            phi_put_markdown(out, finding->limit, " | ");
            phi_put_markdown(out, finding->measured, " |\n");
        }
    }

    for (size_t i = 0; i < findings->list.count; i++) {
        const phi_finding *finding = &findings->list.items[i];
        if (finding->outcome == PHI_PASSED)
            continue;
        fputs("\n### ", out);
        phi_put_markdown(out, finding->subject, ": ");
        phi_put_markdown(out, finding->test, "\n\n");
        phi_put_markdown(out, finding->sentence, "\n");
        /* Every line is indented by four or more, so no name can close the fence. */
        if (*finding->stacks)
            fprintf(out, "\n```text\n%s```\n", finding->stacks);
    }
}
