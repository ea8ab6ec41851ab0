#include "history/schema.h"

#define TYPE_OF(value)                                                                             \
    _Generic(value, uint64_t: PHI_COLUMN_NUMBER, bool: PHI_COLUMN_FLAG, const char *: PHI_COLUMN_TEXT)
#define NAMED(row, name, member)                                                                   \
    {                                                                                              \
        name, TYPE_OF((row){0}.member), offsetof(row, member)                                      \
    }
#define FIGURE(row, name) NAMED(row, #name, figures.name)
#define FIGURES(row)                                                                               \
    FIGURE(row, peak_bytes), FIGURE(row, error_bytes), FIGURE(row, live_bytes),                    \
        FIGURE(row, allocations), FIGURE(row, allocated_bytes)
#define ERROR(row, name) NAMED(row, #name, errors.name)
#define ERRORS(row)                                                                                \
    ERROR(row, live_error_bytes), ERROR(row, allocated_error_bytes), ERROR(row, allocations_error)

#define RUN(name) NAMED(phi_stored_run, #name, name)
#define SYSTEM(name) NAMED(phi_stored_system, #name, name)
#define SITE(name) NAMED(phi_stored_site, #name, name)
#define CALL(name) NAMED(phi_stored_call, #name, name)
#define FRAME(name) NAMED(phi_stored_frame, #name, name)

static const phi_stored_column runs[] = {
    RUN(schema_version),    RUN(heap),         RUN(recorded_unix_us),
    RUN(exported_unix_us),  RUN(program),      RUN(command),
    RUN(build_id),          RUN(selection),    RUN(frame_source),
    RUN(panoheap_version),  RUN(frames),       RUN(duration_ns),
    RUN(peak_frame),        RUN(sample_bytes), FIGURES(phi_stored_run),
    ERRORS(phi_stored_run), RUN(is_whole),     {0}};

static const phi_stored_column systems[] = {SYSTEM(system),
                                            SYSTEM(series),
                                            SYSTEM(origin),
                                            SYSTEM(party),
                                            SYSTEM(peak_frame),
                                            FIGURES(phi_stored_system),
                                            ERRORS(phi_stored_system),
                                            {0}};

static const phi_stored_column sites[] = {SITE(site),
                                          SITE(owner),
                                          SITE(system),
                                          SITE(series),
                                          SITE(total_peak_bytes),
                                          FIGURES(phi_stored_site),
                                          {0}};

static const phi_stored_column stacks[] = {
    CALL(site),   CALL(depth),         CALL(function),   CALL(guess),    CALL(file), CALL(line),
    CALL(module), CALL(module_offset), CALL(is_wrapper), CALL(is_shown), {0}};

static const phi_stored_column frames[] = {FRAME(frame),
                                           FRAME(start_ns),
                                           FRAME(duration_ns),
                                           FRAME(allocations),
                                           FRAME(frees),
                                           FRAME(allocated_bytes),
                                           FRAME(live_bytes),
                                           FRAME(peak_bytes),
                                           FRAME(allocator_ns),
                                           FRAME(rss_bytes),
                                           {0}};

#define TABLE(name)                                                                                \
    {                                                                                              \
#name, name, tables->name.items, tables->name.count, sizeof *tables->name.items            \
    }

phi_stored_table phi_run_table(const phi_run_tables *tables, size_t index)
{
    return (phi_stored_table[PHI_STORED_TABLES]){
        TABLE(frames),
        TABLE(stacks),
        TABLE(sites),
        TABLE(systems),
        {"runs", runs, &tables->run, 1, sizeof tables->run}}[index];
}

const char *phi_label_pairs_find(const phi_label_pairs *pairs, const char *key)
{
    for (size_t i = 0; i < pairs->count; i++)
        if (strcmp(pairs->items[i].key, key) == 0)
            return pairs->items[i].value;
    return NULL;
}

void phi_run_tables_fini(phi_run_tables *tables)
{
    free(tables->labels.items);
    free(tables->caveats.items);
    free(tables->systems.items);
    free(tables->sites.items);
    free(tables->stacks.items);
    free(tables->frames.items);
    phi_strings_fini(&tables->texts);
}
