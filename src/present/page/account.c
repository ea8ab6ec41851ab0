/* Resident memory by kind: over the chart's columns, and in full at its peak. */
#include "present/account_text.h"
#include "present/page/page.h"
#include "present/view.h"

enum { PARTS = 30, SITES = 20 };

static uint64_t mismatch(const phi_split_totals *totals, uint64_t rss_bytes)
{
    return phi_excess(totals->rss_bytes, rss_bytes) + phi_excess(rss_bytes, totals->rss_bytes);
}

/* By column: its highest snapshot. Without one, it is the latest before it, unless the next is much
 * closer to the column's RSS. NULL before the first. */
static const phi_split_totals **choose_by_column(const phi_panorama *run)
{
    const phi_downsample *chart = &run->downsample;
    const phi_split_totals **chosen = phi_zalloc(chart->columns.count, sizeof(void *));
    const phi_split_totals *latest = NULL, *next = run->account.history.items;
    const phi_split_totals *end = next + run->account.history.count;
    for (size_t column = 0; column < chart->columns.count; column++) {
        uint64_t end_frame = chart->first_frame + (column + 1) * chart->width;
        uint64_t rss_bytes = chart->columns.items[column].worst.rss_bytes;
        const phi_split_totals *highest = NULL;
        for (; next < end && next->frame < end_frame; latest = next++)
            highest = !highest || next->rss_bytes > highest->rss_bytes ? next : highest;
        bool is_stale = latest && next < end && rss_bytes &&
                        mismatch(latest, rss_bytes) > mismatch(next, rss_bytes) + rss_bytes / 50;
        chosen[column] = highest ? highest : is_stale ? next : latest;
    }
    return chosen;
}

static void write_kind(phi_page_writer *report, enum phi_part_kind kind,
                       const phi_split_totals **by_column)
{
    phi_json *json = report->json;
    const phi_split *split = &report->run->account.chosen;
    phi_json_object(json, NULL);
    phi_json_string(json, "kind", phi_part_kind_name(kind));
    phi_json_string(json, "name", phi_part_kind_title(kind));
    phi_json_uint(json, "resident_bytes", split->totals.by_kind[kind]);
    phi_json_error(json, "error_bytes", phi_part_kind_error(report->scope, split, kind));
    phi_json_owned(json, "detail", phi_part_kind_detail(report->scope, split, kind));
    phi_json_owned(json, "next", phi_part_kind_next_step(report->scope, split, kind));
    phi_json_array(json, "bytes");
    for (size_t i = 0; i < report->run->downsample.columns.count; i++)
        phi_json_uint(json, NULL, by_column[i] ? by_column[i]->by_kind[kind] : 0);
    phi_json_end(json);
    phi_json_end(json);
}

static void write_named_parts(phi_page_writer *report)
{
    phi_json *json = report->json;
    const phi_split *split = &report->run->account.chosen;
    phi_json_array(json, "parts");
    for (size_t i = 0, listed = 0; i < split->parts.count && listed < PARTS; i++) {
        const phi_part *part = &split->parts.items[i];
        if (part->kind < PHI_PART_STACK)
            continue;
        listed++;
        phi_json_object(json, NULL);
        phi_json_string(json, "kind", phi_part_kind_name(part->kind));
        phi_json_owned(json, "name", phi_part_name(report->scope, part));
        phi_json_uint(json, "resident_bytes", part->resident_bytes);
        phi_json_end(json);
    }
    phi_json_end(json);
}

void phi_page_account(phi_page_writer *report)
{
    phi_json *json = report->json;
    const phi_account *account = &report->run->account;
    const phi_split *split = &account->chosen;
    if (!account->has_chosen)
        return;
    phi_json_object(json, "resident");
    phi_json_uint(json, "frame", split->totals.frame);
    phi_json_uint(json, "rss_bytes", split->totals.rss_bytes);
    phi_json_uint(json, "peak_rss_bytes", account->peak_rss_bytes);
    phi_json_bool(json, "misses_peak", phi_account_misses_peak(account));
    phi_json_bool(json, "has_unread", account->error || account->reader.is_damaged);
    phi_json_uint(json, "snapshots", account->history.count);
    phi_json_uint(json, "untouched_bytes", split->untouched_bytes);
    phi_json_uint(json, "untouched_mapped_bytes", split->untouched_mapped_bytes);
    phi_json_uint(json, "swapped_bytes", split->swapped_bytes);

    PHI_AUTO const phi_split_totals **by_column = choose_by_column(report->run);
    phi_json_array(json, "frames");
    for (size_t i = 0; i < report->run->downsample.columns.count; i++)
        phi_json_uint(json, NULL, by_column[i] ? by_column[i]->frame : 0);
    phi_json_end(json);
    phi_json_array(json, "kinds");
    for (int kind = 0; kind < PHI_PART_KINDS; kind++)
        write_kind(report, kind, by_column);
    phi_json_end(json);

    write_named_parts(report);
    PHI_AUTO phi_sites mappings = phi_split_mappings(split);
    phi_page_sites(report, "mappings", NULL, &mappings, PHI_BY_BYTES, SITES);
    phi_page_sites(report, "untouched", NULL, &split->untouched_sites, PHI_BY_BYTES, SITES);
    phi_json_end(json);
}
