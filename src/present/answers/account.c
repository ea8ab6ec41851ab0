#include "present/account_text.h"
#include "present/answers/answers.h"

enum { USUAL_ROWS = 5, LISTED_BYTES = 1 << 20 };

/* What the heap gains, the allocator loses. */
static void write_part(phi_json *json, const phi_scope *scope, const phi_split *split,
                       const phi_part *part)
{
    phi_json_object(json, NULL);
    phi_json_string(json, "kind", phi_part_kind_name(part->kind));
    phi_json_owned(json, "name", phi_part_name(scope, part));
    phi_json_uint(json, "resident_bytes", part->resident_bytes);
    phi_json_error(json, "error_bytes", phi_part_kind_error(scope, split, part->kind));
    if (part->kind == PHI_PART_HEAP || part->kind == PHI_PART_MAPPING)
        phi_json_uint(json, "untouched_bytes", part->untouched_bytes);
    if (part->kind == PHI_PART_HEAP) {
        phi_json_object(json, "by_party");
        for (int party = 0; party < PHI_PARTIES; party++)
            phi_json_uint(json, phi_party_name(party), split->heap_by_party[party]);
        phi_json_end(json);
    } else if (part->kind == PHI_PART_ALLOCATOR && !json->has_errors) {
        phi_json_uint(json, "free_page_bytes", split->free_page_bytes);
    } else if (part->kind == PHI_PART_MAPPING) {
        phi_json_owner(json, scope->callstacks, part->stack);
    }
    phi_json_end(json);
}

static void write_kinds(phi_json *json, const phi_scope *scope, const phi_split *split)
{
    phi_json_array(json, "kinds");
    for (int kind = 0; kind < PHI_PART_KINDS; kind++) {
        phi_json_object(json, NULL);
        phi_json_string(json, "kind", phi_part_kind_name(kind));
        phi_json_uint(json, "resident_bytes", split->totals.by_kind[kind]);
        phi_json_error(json, "error_bytes", phi_part_kind_error(scope, split, kind));
        phi_json_owned(json, "next", phi_part_kind_next_step(scope, split, kind));
        phi_json_end(json);
    }
    phi_json_end(json);
}

static void write_history(phi_json *json, const phi_account *account)
{
    phi_json_array(json, "snapshots");
    for (size_t i = 0; i < account->history.count; i++) {
        const phi_split_totals *totals = &account->history.items[i];
        phi_json_object(json, NULL);
        phi_json_uint(json, "frame", totals->frame);
        phi_json_uint(json, "time_ns", totals->time_ns);
        phi_json_uint(json, "rss_bytes", totals->rss_bytes);
        for (int kind = 0; kind < PHI_PART_KINDS; kind++)
            phi_json_uint(json, phi_show("%s_bytes", phi_part_kind_name(kind)).text,
                          totals->by_kind[kind]);
        phi_json_end(json);
    }
    phi_json_end(json);
}

static void write_account(const phi_account_result *all, const phi_view *view)
{
    const phi_scope *scope = all->query.scope;
    const phi_account *account = &all->account;
    const phi_split *split = &account->chosen;
    phi_json json = phi_json_start(&all->query);
    phi_json_string(&json, "at", account->typed ? account->typed : "peak");
    phi_json_uint(&json, "frame", split->totals.frame);
    phi_json_uint(&json, "time_ns", split->totals.time_ns);
    if (account->moment != PHI_MOMENT_PEAK)
        phi_json_int(&json, "delay_ns", (int64_t)(split->totals.time_ns - account->moment_ns));
    phi_json_uint(&json, "rss_bytes", split->totals.rss_bytes);
    phi_json_error(&json, "error_bytes", phi_part_kind_error(scope, split, PHI_PART_HEAP));
    phi_json_uint(&json, "peak_rss_bytes", account->peak_rss_bytes);
    phi_json_uint(&json, "untouched_bytes", split->untouched_bytes);
    phi_json_uint(&json, "untouched_mapped_bytes", split->untouched_mapped_bytes);
    phi_json_uint(&json, "swapped_bytes", split->swapped_bytes);
    phi_json_uint(&json, "profiler_bytes", split->facts.ring_bytes + split->facts.other_own_bytes);
    phi_json_uint(&json, "gpu_bytes", split->gpu_bytes);
    phi_json_uint(&json, "software_gpu_bytes", split->software_gpu_bytes);
    write_kinds(&json, scope, split);

    /* --top does not cut these, or they would not add up. */
    phi_json_array(&json, "parts");
    for (size_t i = 0; i < split->parts.count; i++)
        write_part(&json, scope, split, &split->parts.items[i]);
    phi_json_end(&json);
    phi_site_list list = phi_list_sites(scope, view, &split->untouched_sites, 0);
    list.sample_bytes = 0;
    phi_json_sites(&json, "untouched_sites", &list);
    phi_json_uint(&json, "reading_ns", account->reading_ns);
    phi_json_uint(&json, "longest_read_ns", account->longest_call_ns);
    write_history(&json, account);
    phi_json_end(&json);
}

static void print_headline(const phi_scope *scope, const phi_account *account)
{
    const phi_split_totals *totals = &account->chosen.totals;
    phi_shown bytes = phi_show_bytes(totals->rss_bytes),
              frame = phi_show_frame(scope, totals->frame);
    if (account->moment == PHI_MOMENT_MARK)
        phi_heading("%s resident at '%s', in %s", bytes.text, account->typed, frame.text);
    else
        phi_heading("%s resident%s in %s", bytes.text,
                    account->moment == PHI_MOMENT_END    ? " at the end,"
                    : account->moment != PHI_MOMENT_PEAK ? ""
                    : phi_account_misses_peak(account)   ? " near the peak,"
                                                         : " at the peak,",
                    frame.text);
    if (!account->has_chosen)
        return;
    uint64_t count = account->history.count;
    uint64_t below = phi_excess(account->peak_rss_bytes, totals->rss_bytes);
    bool is_later = totals->time_ns > account->moment_ns;
    if (account->moment == PHI_MOMENT_PEAK)
        phi_line(PHI_DIM, "Of %s snapshot%s, this one is %s%s the true peak.",
                 phi_show_count(count).text, phi_plural(count),
                 below ? phi_show_bytes(below).text : "", below ? " below" : "at");
    else if (account->moment != PHI_MOMENT_END)
        phi_line(PHI_DIM, "The snapshot is from %s %s that moment of %s.",
                 phi_show_time(is_later ? totals->time_ns - account->moment_ns
                                        : account->moment_ns - totals->time_ns)
                     .text,
                 is_later ? "after" : "before", phi_show_frame(scope, account->moment_frame).text);
}

static void print_kinds(const phi_scope *scope, const phi_split *split)
{
    enum phi_part_kind kinds[PHI_PART_KINDS];
    size_t count = phi_part_kinds_rank(split, kinds);
    phi_table table = phi_table_start(">resident|<|>share|<part|~of which");
    for (size_t i = 0; i < count; i++) {
        uint64_t bytes = split->totals.by_kind[kinds[i]];
        PHI_AUTO char *detail = phi_part_kind_detail(scope, split, kinds[i]);
        PHI_CELLS(&table, phi_show_bytes(bytes).text,
                  phi_show_error(phi_part_kind_error(scope, split, kinds[i])).text,
                  phi_show_share(bytes, split->totals.rss_bytes).text,
                  phi_part_kind_title(kinds[i]));
        phi_table_styled(&table, PHI_DIM, "%s", detail ? detail : "");
    }
    phi_table_print(&table);
}

static void print_named_parts(const phi_scope *scope, const phi_split *split, const phi_view *view)
{
    phi_table table = {0};
    size_t rows = 0;
    for (size_t i = 0; i < split->parts.count && rows < phi_view_rows(view, USUAL_ROWS); i++) {
        const phi_part *part = &split->parts.items[i];
        if (part->kind < PHI_PART_STACK ||
            (!view->has_top && part->resident_bytes < LISTED_BYTES) ||
            (part->kind == PHI_PART_UNKNOWN && !*part->name))
            continue;
        if (!rows++) {
            phi_heading("The largest files, static data, stacks and shared memory");
            table = phi_table_start(">resident|<kind|~name");
        }
        PHI_AUTO char *name = phi_part_name(scope, part);
        PHI_CELLS(&table, phi_show_bytes(part->resident_bytes).text, phi_part_kind_name(part->kind),
                  name);
    }
    if (rows)
        phi_table_print(&table);
}

static void print_next_steps(const phi_scope *scope, const phi_split *split)
{
    enum phi_part_kind kinds[PHI_PART_KINDS];
    size_t count = phi_part_kinds_rank(split, kinds);
    for (size_t i = 0, printed = 0; i < count; i++) {
        PHI_AUTO char *step = phi_part_kind_next_step(scope, split, kinds[i]);
        if (step && !printed++)
            phi_heading("Next");
        if (step)
            phi_line(PHI_PLAIN, "  %s: %s.", phi_part_kind_title(kinds[i]), step);
    }
}

static void print_account(const phi_account_result *all, const phi_view *view)
{
    const phi_scope *scope = all->query.scope;
    const phi_split *split = &all->account.chosen;
    phi_print_title(&all->query);
    if (!split->totals.rss_bytes)
        return;
    print_headline(scope, &all->account);
    print_kinds(scope, split);
    if (!all->account.has_chosen)
        return;
    phi_line(PHI_PLAIN,
             "Allocated and never touched, so not resident: %s of blocks, %s of mappings.",
             phi_show_bytes(split->untouched_bytes).text,
             phi_show_bytes(split->untouched_mapped_bytes).text);
    PHI_AUTO char *gpu = phi_split_gpu_place(split);
    if (gpu)
        phi_line(PHI_PLAIN, "%s", gpu);
    if (split->swapped_bytes)
        phi_line(PHI_PLAIN, "Swapped out: %s.", phi_show_bytes(split->swapped_bytes).text);

    phi_site_list list = phi_list_sites(scope, view, &all->mappings, USUAL_ROWS);
    list.sample_bytes = 0;
    if (view->has_top || split->totals.by_kind[PHI_PART_MAPPING] >= LISTED_BYTES)
        phi_print_section(&list, "Resident in mappings");
    print_named_parts(scope, split, view);
    list.sites = &split->untouched_sites;
    if (view->has_top || split->untouched_bytes >= LISTED_BYTES)
        phi_print_section(&list, "Never touched, in blocks of 64 KiB or more");
    print_next_steps(scope, split);
}

void phi_present_account(const phi_account_result *all, const phi_view *view)
{
    if (view->json)
        write_account(all, view);
    else
        print_account(all, view);
}
