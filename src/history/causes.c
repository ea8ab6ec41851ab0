#include "history/causes.h"

#include "util/text.h"

#include <math.h>

#define SITE_SHARE_MIN 0.02 /* of its step */
#define MOVED_SHARE_MIN 0.9

enum { BEFORE, AFTER, SIDES };

/* Its texts are the trend's, so equal ones have equal addresses. */
typedef struct {
    const char *site, *owner, *series;
    uint64_t value, in_total;
} site_row;

typedef PHI_VECTOR(site_row) site_rows;

typedef struct {
    phi_trend *trend;
    phi_trend_step *steps;
    size_t step_count;
    phi_strings ids; /* of the runs that are being read */
    phi_texts folders;
    PHI_VECTOR(size_t) runs; /* by the same numbers */
    site_rows *rows;         /* by the trend's runs */
    PHI_VECTOR(phi_step_site *) sites;
} finder;

/* What one site held around a step, inside the step's system and outside it. */
typedef struct {
    phi_step_site site;
    const char *owner;
    double inside[SIDES][PHI_SIDE_RUNS], outside[SIDES][PHI_SIDE_RUNS];
    double gain; /* in the step's direction */
} change;

typedef PHI_VECTOR(change) changes;

static void want_run(finder *self, size_t index)
{
    const phi_past_run *run = &self->trend->runs.items[index];
    if (phi_strings_intern(&self->ids, run->id) < self->runs.count)
        return;
    *PHI_PUSH(&self->runs) = index;
    *PHI_PUSH(&self->folders) = phi_strdup(run->folder);
}

static int scan_wanted(finder *self, phi_engine *engine, phi_table_scan scan, phi_error *error)
{
    scan.folders = (const char *const *)self->folders.items;
    scan.folder_count = self->folders.count;
    scan.context = self;
    int result = scan.folder_count ? engine->scan(engine, &scan, error) : 0;
    phi_strings_fini(&self->ids);
    phi_texts_fini(&self->folders);
    self->ids = (phi_strings){0};
    self->folders = (phi_texts){0};
    self->runs.count = 0;
    return result;
}

static void take_site(void *context, const phi_cell *cells)
{
    finder *self = context;
    phi_trend *trend = self->trend;
    uint32_t id;
    if (phi_strings_find(&self->ids, cells[0].text, &id))
        *PHI_PUSH(&self->rows[self->runs.items[id]]) =
            (site_row){phi_trend_keep(trend, cells[1].text), phi_trend_keep(trend, cells[2].text),
                       phi_trend_keep(trend, cells[3].text), (uint64_t)cells[4].number,
                       (uint64_t)cells[5].number};
}

static int read_sites(finder *self, phi_engine *engine, phi_error *error)
{
    for (const phi_trend_step *step = self->steps; step < self->steps + self->step_count; step++) {
        for (size_t i = 0; i < step->before.count; i++)
            want_run(self, step->before.runs[i]);
        for (size_t i = 0; i < step->after.count; i++)
            want_run(self, step->after.runs[i]);
    }
    const char *column = self->trend->desc.metric->column;
    PHI_AUTO char *columns =
        phi_format("run, site, owner, series, %s, %s AS in_total", column,
                   strcmp(column, "peak_bytes") == 0 ? "total_peak_bytes" : column);
    phi_table_scan scan = {"sites", .columns = columns, 6, "site IS NOT NULL", .take = take_site};
    return scan_wanted(self, engine, scan, error);
}

static changes tally(const finder *self, const phi_trend_step *step)
{
    bool is_total = step->system == &self->trend->total;
    changes list = {0};
    phi_map positions = {0};
    for (int side = 0; side < SIDES; side++) {
        const phi_step_side *runs = side == BEFORE ? &step->before : &step->after;
        for (size_t i = 0; i < runs->count; i++) {
            const site_rows *rows = &self->rows[runs->runs[i]];
            for (const site_row *row = rows->items; row < rows->items + rows->count; row++) {
                uint32_t at = phi_map_number(&positions, (uintptr_t)row->site) - 1;
                if (at >= list.count)
                    *PHI_PUSH(&list) = (change){0};
                PHI_ASSERT(list.items);
                change *entry = &list.items[at];
                bool is_inside = is_total || row->series == step->system->name;
                (is_inside ? entry->inside : entry->outside)[side][i] +=
                    (double)(is_total ? row->in_total : row->value);
                entry->owner = row->owner;
                if (is_inside)
                    entry->site = (phi_step_site){row->site, row->series, .run = runs->runs[i]};
            }
        }
    }
    phi_map_fini(&positions);
    return list;
}

static int largest_first(const void *left, const void *right)
{
    const change *a = left, *b = right;
    return (a->gain < b->gain) - (a->gain > b->gain) ?: strcmp(a->site.id ?: "", b->site.id ?: "");
}

static void explain(const finder *self, phi_trend_step *step)
{
    PHI_AUTO changes list = tally(self, step);
    double sign = phi_step_delta(step) > 0 ? 1 : -1, size = fabs(phi_step_delta(step)), moved = 0;

    /* A caller that was renamed makes one site of an owner look gone, and another new. So an
     * owner's sites can only account for what it gained as a whole. */
    phi_map owners = {0};
    PHI_AUTO double *gains = phi_zalloc(list.count + 1, sizeof *gains);
    for (change *entry = list.items; entry < list.items + list.count; entry++) {
        entry->site.before = phi_median(entry->inside[BEFORE], step->before.count);
        entry->site.after = phi_median(entry->inside[AFTER], step->after.count);
        entry->gain = sign * (entry->site.after - entry->site.before);
        double lost_outside = sign * (phi_median(entry->outside[BEFORE], step->before.count) -
                                      phi_median(entry->outside[AFTER], step->after.count));
        moved += PHI_MAX(PHI_MIN(entry->gain, lost_outside), 0);
        gains[phi_map_number(&owners, (uintptr_t)entry->owner)] += entry->gain;
    }
    step->is_regrouping |= !step->shift.is_drift && moved >= MOVED_SHARE_MIN * size;

    PHI_SORT(&list, largest_first);
    for (change *entry = list.items; entry < list.items + list.count; entry++) {
        double *left = &gains[phi_map_number(&owners, (uintptr_t)entry->owner)];
        entry->gain = PHI_MAX(PHI_MIN(entry->gain, *left), 0);
        *left -= entry->gain;
    }
    PHI_SORT(&list, largest_first);
    for (size_t i = 0; i < PHI_MIN(list.count, self->trend->desc.sites); i++) {
        phi_step_site site = list.items[i].site;
        if (list.items[i].gain < SITE_SHARE_MIN * size)
            break;
        if (sign > 0)
            site.before = site.after - list.items[i].gain;
        else
            site.after = site.before - list.items[i].gain;
        *PHI_PUSH(&step->sites) = site;
    }
    phi_map_fini(&owners);
}

static void take_call(void *context, const phi_cell *cells)
{
    finder *self = context;
    phi_trend *trend = self->trend;
    for (size_t i = 0; i < self->sites.count; i++) {
        phi_step_site *site = self->sites.items[i];
        if (strcmp(site->id, cells[1].text) == 0 &&
            strcmp(trend->runs.items[site->run].id, cells[0].text) == 0)
            *PHI_PUSH(&site->stack) = (phi_past_call){phi_trend_keep(trend, cells[2].text),
                                                      phi_trend_keep(trend, cells[3].text),
                                                      phi_trend_keep(trend, cells[4].text),
                                                      phi_trend_keep(trend, cells[5].text),
                                                      (uint64_t)cells[6].number,
                                                      (uint64_t)cells[7].number};
    }
}

static int innermost_first(const void *left, const void *right)
{
    const phi_past_call *a = left, *b = right;
    return (a->depth > b->depth) - (a->depth < b->depth);
}

static int read_stacks(finder *self, phi_engine *engine, phi_error *error)
{
    PHI_AUTO char *condition = phi_strdup("is_shown AND site IN (''");
    for (phi_trend_step *step = self->steps; step < self->steps + self->step_count; step++) {
        for (size_t i = 0; i < step->sites.count; i++) {
            phi_step_site *site = &step->sites.items[i];
            if (site->id[strspn(site->id, "0123456789abcdef")])
                continue; /* the file is not ours, and this must not reach the SQL */
            phi_append(&condition, ", '%s'", site->id);
            want_run(self, site->run);
            *PHI_PUSH(&self->sites) = site;
        }
    }
    phi_append(&condition, ")");
    phi_table_scan scan = {"stacks",
                           .columns = "run, site, function, guess, file, module, line, depth", 8,
                           condition, .take = take_call};
    int result = scan_wanted(self, engine, scan, error);
    for (size_t i = 0; i < self->sites.count; i++)
        PHI_SORT(&self->sites.items[i]->stack, innermost_first);
    return result;
}

int phi_trend_find_causes(phi_trend *trend, phi_engine *engine, phi_error *error)
{
    size_t count = PHI_MIN(trend->steps.count, trend->desc.explained);
    if (!count)
        return 0;
    finder self = {trend, trend->steps.items + trend->steps.count - count, count,
                   .rows = phi_zalloc(trend->runs.count, sizeof *self.rows)};
    int result = read_sites(&self, engine, error);
    for (size_t i = 0; result == 0 && i < count; i++)
        explain(&self, &self.steps[i]);
    result = result ?: read_stacks(&self, engine, error);
    for (size_t i = 0; i < trend->runs.count; i++)
        free(self.rows[i].items);
    free(self.rows);
    free(self.runs.items);
    free(self.sites.items);
    return result;
}
