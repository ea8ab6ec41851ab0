#include "history/runs.h"

#include "history/layout.h"
#include "util/text.h"

#define RUN_COLUMNS                                                                                \
    "map_keys(labels), map_values(labels), map_keys(caveats), map_values(caveats), program, "      \
    "selection, recorded_unix_us, exported_unix_us, frames, sample_bytes, "                        \
    "CAST(is_whole AS BIGINT) AS whole"

/* Both tables are asked for these first. */
enum { ID, VALUE, ERROR, PEAK_BYTES, PEAK_ERROR, ALLOCATIONS, SHARED_COLUMNS };

enum {
    LABELS = SHARED_COLUMNS,
    CAVEATS = LABELS + 2,
    PROGRAM = CAVEATS + 2,
    SELECTION,
    RECORDED,
    EXPORTED,
    FRAMES,
    SAMPLE_BYTES,
    WHOLE,
    RUN_COLUMN_COUNT
};

enum { SERIES = SHARED_COLUMNS, ORIGIN, SYSTEM_COLUMN_COUNT, LISTED_KEYS = 12 };

typedef struct {
    phi_past_run run;
    phi_reading total;
} candidate;

typedef struct {
    phi_trend *trend;
    phi_texts folders;
    phi_strings ids; /* by folder, and later by run */
    PHI_VECTOR(const char *) folders_by_id;
    PHI_VECTOR(candidate) candidates;
    phi_strings keys, names;
    size_t matching_runs;
} reader;

static uint64_t amount_of(phi_cell cell) { return (uint64_t)PHI_MAX(cell.number, 0); }

static phi_reading reading_of(size_t run, const phi_cell *cells)
{
    return (phi_reading){run,
                         amount_of(cells[VALUE]),
                         amount_of(cells[ERROR]),
                         amount_of(cells[PEAK_BYTES]),
                         amount_of(cells[PEAK_ERROR]),
                         amount_of(cells[ALLOCATIONS])};
}

static phi_label_pairs pairs_of(phi_trend *trend, const phi_cell *lists)
{
    phi_label_pairs pairs = {0};
    for (size_t i = 0; i < PHI_MIN(lists[0].count, lists[1].count); i++)
        *PHI_PUSH(&pairs) = (phi_label_pair){phi_trend_keep(trend, lists[0].items[i]),
                                             phi_trend_keep(trend, lists[1].items[i])};
    return pairs;
}

/* Two columns count as labels, so that they can be chosen by too. */
static const char *label_of(const phi_past_run *run, const char *key)
{
    return phi_label_pairs_find(&run->labels, key)
               ?: strcmp(key, "program") == 0 ? run->program
              : strcmp(key, "selection") == 0 ? run->selection
                                              : NULL;
}

static bool matches(const phi_past_run *run, const phi_label_pairs *where)
{
    for (size_t i = 0; i < where->count; i++) {
        const char *value = label_of(run, where->items[i].key);
        if (!value || strcmp(value, where->items[i].value) != 0)
            return false;
    }
    return true;
}

static void take_run(void *context, const phi_cell *cells)
{
    reader *self = context;
    phi_trend *trend = self->trend;
    uint32_t id;
    if (!phi_strings_find(&self->ids, cells[ID].text, &id) || !self->folders_by_id.items[id])
        return;
    phi_past_run run = {.id = phi_trend_keep(trend, cells[ID].text),
                        .folder = phi_trend_keep(trend, self->folders_by_id.items[id]),
                        .labels = pairs_of(trend, &cells[LABELS]),
                        .program = phi_trend_keep(trend, cells[PROGRAM].text),
                        .selection = phi_trend_keep(trend, cells[SELECTION].text),
                        .recorded_unix_us = amount_of(cells[RECORDED]),
                        .exported_unix_us = amount_of(cells[EXPORTED]),
                        .frames = amount_of(cells[FRAMES]),
                        .sample_bytes = amount_of(cells[SAMPLE_BYTES]),
                        .is_whole = cells[WHOLE].number};
    self->folders_by_id.items[id] = NULL;
    for (size_t i = 0; i < run.labels.count; i++)
        phi_strings_intern(&self->keys, run.labels.items[i].key);
    bool is_match = matches(&run, &trend->desc.where);
    self->matching_runs += is_match;
    if (!is_match || !(run.label = label_of(&run, trend->desc.by))) {
        trend->unlabelled_runs += is_match;
        free(run.labels.items);
        return;
    }
    run.caveats = pairs_of(trend, &cells[CAVEATS]);
    run.is_attached = phi_label_pairs_find(&run.caveats, "attached");
    run.is_judged = run.is_whole || trend->desc.trusts_all;
    *PHI_PUSH(&self->candidates) = (candidate){run, reading_of(0, cells)};
}

static void take_system(void *context, const phi_cell *cells)
{
    reader *self = context;
    uint32_t run;
    if (!phi_strings_find(&self->ids, cells[ID].text, &run))
        return;
    uint32_t number = phi_strings_intern(&self->names, cells[SERIES].text);
    phi_past_system *system = PHI_AT(&self->trend->systems, number);
    system->name = system->name ?: phi_trend_keep(self->trend, cells[SERIES].text);
    system->is_declared |=
        strcmp(cells[ORIGIN].text, "config") == 0 || strcmp(cells[ORIGIN].text, "tag") == 0;
    *PHI_PUSH(&system->readings) = reading_of(run, cells);
}

static int scan_table(reader *self, phi_engine *engine, phi_table_scan scan, phi_error *error)
{
    const phi_trend_metric *metric = self->trend->desc.metric;
    PHI_AUTO char *columns = phi_format(
        "run, %s AS figure, %s AS figure_error, peak_bytes, error_bytes, allocations, %s",
        metric->column, metric->error_column, scan.columns);
    scan.columns = columns;
    scan.folders = (const char *const *)self->folders.items;
    scan.folder_count = self->folders.count;
    scan.is_repeated = true;
    scan.context = self;
    return engine->scan(engine, &scan, error);
}

static int refuse_labels(const reader *self, phi_error *error)
{
    const phi_trend_desc *desc = &self->trend->desc;
    PHI_AUTO char *keys = phi_strdup("");
    for (size_t i = 0; i < PHI_MIN(self->keys.texts.count, LISTED_KEYS); i++)
        phi_append(&keys, "%s%s", i ? ", " : "the labels there are ", self->keys.texts.items[i]);
    const char *hint = *keys ? keys : "give runs labels with `export --label KEY=VALUE`";
    if (!self->matching_runs && desc->where.count)
        return phi_fail(error, "no run in %s matches --where; %s", desc->history, hint);
    return phi_fail(error, "no %srun in %s has the label '%s'; %s",
                    desc->where.count ? "matching " : "", desc->history, desc->by, hint);
}

/* An older trace knows only the second in which it started. */
static int compare_candidates(const void *left, const void *right)
{
    const phi_past_run *a = left, *b = right;
    if (a->recorded_unix_us != b->recorded_unix_us)
        return a->recorded_unix_us < b->recorded_unix_us ? -1 : 1;
    if (a->exported_unix_us != b->exported_unix_us)
        return a->exported_unix_us < b->exported_unix_us ? -1 : 1;
    return strcmp(a->id, b->id);
}

static void order_runs(reader *self)
{
    phi_trend *trend = self->trend;
    PHI_SORT(&self->candidates, compare_candidates);
    phi_strings_fini(&self->ids);
    self->ids = (phi_strings){0};
    phi_map labels = {0};
    size_t count = self->candidates.count;
    PHI_AUTO size_t *starts = phi_zalloc(count + 1, sizeof *starts);
    for (size_t i = 0; i < count; i++) {
        candidate *next = &self->candidates.items[i];
        next->total.run = phi_strings_intern(&self->ids, next->run.id);
        *PHI_PUSH(&trend->runs) = next->run;
        *PHI_PUSH(&trend->total.readings) = next->total;
        trend->judged_runs += next->run.is_judged;
        starts[phi_map_number(&labels, (uintptr_t)next->run.label)]++;
    }
    for (size_t i = 0; i < count; i++)
        starts[i + 1] += starts[i];
    trend->line = phi_zalloc(count, sizeof *trend->line);
    for (size_t i = 0; i < count; i++) {
        phi_past_run *run = &trend->runs.items[i];
        run->place = starts[phi_map_number(&labels, (uintptr_t)run->label) - 1]++;
        trend->line[run->place] = i;
    }
    phi_map_fini(&labels);
}

static int choose_subject(phi_trend *trend, phi_error *error)
{
    const char *name = trend->desc.system;
    phi_guess guess = {.word = name};
    for (size_t i = 0; name && i < trend->systems.count; i++) {
        const phi_past_system *system = &trend->systems.items[i];
        if (strcmp(system->name, name) == 0 ||
            (!trend->subject && strcasecmp(system->name, name) == 0))
            trend->subject = system;
        phi_guess_offer(&guess, system->name);
    }
    if (!trend->subject && (!name || strcasecmp(name, PHI_TREND_TOTAL) == 0))
        trend->subject = &trend->total;
    if (trend->subject)
        return 0;
    if (guess.best)
        return phi_fail(error, "no run has a system '%s'; did you mean '%s'?", name, guess.best);
    return phi_fail(error, "no run has a system '%s'; `panoheap systems TRACE` lists a run's",
                    name);
}

static int read_tables(reader *self, phi_engine *engine, phi_error *error)
{
    const phi_trend_desc *desc = &self->trend->desc;
    if (phi_layout_list(engine, desc->history, desc->heap, &self->folders,
                        &self->trend->unread_folders, error) < 0)
        return -1;
    for (size_t i = 0; i < self->folders.count; i++) {
        uint32_t id = phi_strings_intern(&self->ids, phi_layout_id(self->folders.items[i]));
        if (id < self->folders_by_id.count)
            return phi_fail(error, "%s has a run twice, in %s and %s; remove the copy",
                            desc->history, self->folders_by_id.items[id], self->folders.items[i]);
        *PHI_PUSH(&self->folders_by_id) = self->folders.items[i];
    }
    phi_table_scan runs = {"runs", .columns = RUN_COLUMNS, RUN_COLUMN_COUNT, .take = take_run},
                   systems = {"systems", .columns = "series, origin", SYSTEM_COLUMN_COUNT,
                              .take = take_system};
    int result = scan_table(self, engine, runs, error);
    order_runs(self);
    if (result < 0)
        return -1;
    if (!self->candidates.count)
        return refuse_labels(self, error);
    return scan_table(self, engine, systems, error) ?: choose_subject(self->trend, error);
}

int phi_trend_read(phi_trend *trend, phi_engine *engine, phi_error *error)
{
    reader self = {.trend = trend};
    trend->total.name = PHI_TREND_TOTAL;
    int result = read_tables(&self, engine, error);
    phi_texts_fini(&self.folders);
    phi_strings_fini(&self.ids);
    phi_strings_fini(&self.keys);
    phi_strings_fini(&self.names);
    free(self.folders_by_id.items);
    free(self.candidates.items);
    return result;
}

phi_reading *phi_readings_by_run(const phi_trend *trend, const phi_past_system *system)
{
    phi_reading *sums = phi_zalloc(trend->runs.count, sizeof *sums);
    for (size_t i = 0; i < system->readings.count; i++) {
        const phi_reading *part = &system->readings.items[i];
        phi_reading *sum = &sums[part->run];
        *sum = (phi_reading){part->run,
                             sum->value + part->value,
                             sum->error + part->error,
                             sum->peak_bytes + part->peak_bytes,
                             sum->peak_error_bytes + part->peak_error_bytes,
                             sum->allocations + part->allocations};
    }
    return sums;
}
