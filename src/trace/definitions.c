#include "trace/definitions.h"

#include "base/sampling.h"
#include "trace/file.h"

/* A record is its kind, a 32-bit length and its fields, so that a reader can pass over kinds and
 * trailing fields that it does not know. */
static size_t begin(phi_bytes *out, enum phi_definition kind)
{
    phi_put_byte(out, kind);
    phi_put_data(out, &(uint32_t){0}, sizeof(uint32_t));
    return out->count;
}

static void end(phi_bytes *out, size_t start)
{
    uint32_t length = (uint32_t)(out->count - start);
    memcpy(out->items + start - sizeof length, &length, sizeof length);
}

void phi_define_recording(phi_bytes *out, const phi_recording *recording)
{
    size_t start = begin(out, PHI_DEFINE_RECORDING);
    PHI_PUT_NUMBERS(out, recording->started_unix_s, recording->frame_source, recording->slice_ns,
                    recording->guard, recording->free_stacks, recording->scan,
                    recording->own_malloc, recording->launched_pid, recording->collector_pid);
    phi_put_text(out, recording->frame_function);
    PHI_PUT_NUMBERS(out, recording->has_caveats, recording->page_bytes, recording->has_guesses,
                    recording->has_drivers, recording->page_fault_ns, recording->has_map_calls);
    if (recording->sample_bytes)
        PHI_PUT_NUMBERS(out, recording->sample_bytes, recording->sample_seed);
    PHI_PUT_NUMBERS(out, recording->started_us);
    end(out, start);
}

void phi_define_process(phi_bytes *out, const phi_process *process)
{
    size_t start = begin(out, PHI_DEFINE_PROCESS);
    PHI_PUT_NUMBERS(out, process->pid, process->launched, (uint32_t)(process->forked_from + 1),
                    process->fork_id, process->start_ns / 1000);
    phi_put_text(out, process->path);
    phi_put_text(out, process->command);
    phi_put_text(out, process->unseen);
    phi_put_text(out, process->quoted_command ? process->quoted_command : "");
    end(out, start);
}

void phi_define_ending(phi_bytes *out, uint32_t index, const phi_process *process)
{
    size_t start = begin(out, PHI_DEFINE_ENDING);
    PHI_PUT_NUMBERS(out, index, process->ending, process->status, process->end_ns / 1000,
                    process->hooked_allocations);
    if (process->unsampled_allocations)
        PHI_PUT_NUMBERS(out, process->unsampled_allocations);
    end(out, start);
}

void phi_define_thread(phi_bytes *out, const phi_thread *thread)
{
    size_t start = begin(out, PHI_DEFINE_THREAD);
    PHI_PUT_NUMBERS(out, thread->process, thread->tid, thread->first);
    phi_put_text(out, thread->name);
    end(out, start);
}

void phi_define_module(phi_bytes *out, const char *path, const char *build_id)
{
    size_t start = begin(out, PHI_DEFINE_MODULE);
    phi_put_text(out, path);
    phi_put_text(out, build_id);
    end(out, start);
}

void phi_define_driver(phi_bytes *out, uint32_t module, bool is_driver)
{
    size_t start = begin(out, PHI_DEFINE_DRIVER);
    PHI_PUT_NUMBERS(out, module, is_driver);
    end(out, start);
}

void phi_define_missed_marks(phi_bytes *out) { end(out, begin(out, PHI_DEFINE_MISSED_MARKS)); }

void phi_define_survey(phi_bytes *out, uint32_t module, const phi_survey *survey)
{
    size_t start = begin(out, PHI_DEFINE_SURVEY);
    PHI_PUT_NUMBERS(out, module, survey->code_bytes, survey->guessed_functions,
                    survey->scoped_functions);
    phi_put_text(out, survey->umbrella);
    end(out, start);
}

void phi_define_location(phi_bytes *out, uint32_t module, uint64_t offset)
{
    size_t start = begin(out, PHI_DEFINE_LOCATION);
    PHI_PUT_NUMBERS(out, module, offset);
    end(out, start);
}

void phi_define_stacks(phi_bytes *out, const phi_stack *stacks, size_t first_index, size_t count)
{
    size_t start = begin(out, PHI_DEFINE_STACKS);
    for (size_t i = 0; i < count; i++)
        PHI_PUT_NUMBERS(out, first_index + i - 1 - stacks[i].parent, stacks[i].location);
    end(out, start);
}

void phi_define_text(phi_bytes *out, enum phi_definition kind, const char *text)
{
    size_t start = begin(out, kind);
    phi_put_text(out, text);
    end(out, start);
}

void phi_define_caveat(phi_bytes *out, const phi_recorded_caveat *caveat)
{
    size_t start = begin(out, PHI_DEFINE_CAVEAT);
    PHI_PUT_NUMBERS(out, (uint32_t)(caveat->process + 1), caveat->kind);
    phi_put_text(out, caveat->text);
    end(out, start);
}

void phi_define_resource(phi_bytes *out, const phi_resource *resource)
{
    size_t start = begin(out, PHI_DEFINE_RESOURCE);
    phi_resource_put(out, resource);
    end(out, start);
}

void phi_define_revision(phi_bytes *out, uint64_t block, phi_revision revision)
{
    size_t start = begin(out, PHI_DEFINE_REVISION);
    PHI_PUT_NUMBERS(out, block, revision.stack, revision.bytes);
    end(out, start);
}

void phi_define_names(phi_bytes *out, uint64_t bytes_into_function,
                      const phi_stored_symbol *symbols, size_t count, phi_stored_guess guess)
{
    size_t start = begin(out, PHI_DEFINE_NAMES);
    PHI_PUT_NUMBERS(out, bytes_into_function, count);
    for (size_t i = 0; i < count; i++)
        PHI_PUT_NUMBERS(out, symbols[i].function, symbols[i].file, symbols[i].line);
    if (guess.kind || guess.is_library_code)
        PHI_PUT_NUMBERS(out, guess.is_library_code, guess.kind);
    if (guess.kind)
        PHI_PUT_NUMBERS(out, guess.text, guess.evidence);
    end(out, start);
}

/* Each reader takes its fields in separate statements, since the order within an initializer is not
 * defined, and adds nothing if the record is unsound. */

enum { SYMBOLS_MAX = 256, SLICE_NS_DEFAULT = 16000000 };

/* Older traces store no page size; all were recorded on x86-64. */
enum { PAGE_BYTES_DEFAULT = 4096, PAGE_BYTES_MAX = 1 << 30 };

static const char *keep_text(phi_trace *trace, phi_cursor *record)
{
    return phi_trace_keep(trace, phi_get_text(record));
}

static uint32_t get_below(phi_cursor *record, uint64_t limit)
{
    return (uint32_t)phi_get_index(record, PHI_MIN(limit, UINT32_MAX));
}

static uint64_t get_time_ns(phi_cursor *record)
{
    return 1000 * phi_get_index(record, PHI_TIME_US_MAX);
}

void phi_definitions_init(phi_trace *trace)
{
    trace->recording = (phi_recording){
        .frame_function = "", .slice_ns = SLICE_NS_DEFAULT, .page_bytes = PAGE_BYTES_DEFAULT};
    *PHI_PUSH(&trace->threads) = (phi_thread){.name = ""};
    *PHI_PUSH(&trace->modules) = (phi_module){.path = "", .name = "[unknown]", .build_id = ""};
    *PHI_PUSH(&trace->tags) = "";
    for (uint32_t root = 0; root < PHI_STACK_ROOTS; root++) {
        *PHI_PUSH(&trace->stacks) = (phi_stack){.parent = root};
        *PHI_PUSH(&trace->file->depths) = 0;
    }
}

static void read_recording(phi_trace *trace, phi_cursor *record)
{
    phi_recording recording;
    recording.started_unix_s = phi_get_index(record, (uint64_t)1 << 40);
    recording.frame_source = (uint8_t)get_below(record, PHI_FRAME_SOURCES);
    recording.slice_ns = phi_get_index(record, 1000 * PHI_TIME_US_MAX);
    recording.guard = (uint8_t)get_below(record, 3);
    recording.free_stacks = get_below(record, 2);
    recording.scan = get_below(record, 2);
    recording.own_malloc = get_below(record, 2);
    recording.launched_pid = get_below(record, INT32_MAX);
    recording.collector_pid = get_below(record, INT32_MAX);
    recording.frame_function = keep_text(trace, record);
    recording.has_caveats = record->at != record->end && get_below(record, 2);
    recording.page_bytes =
        record->at != record->end ? get_below(record, PAGE_BYTES_MAX) : PAGE_BYTES_DEFAULT;
    recording.has_guesses = record->at != record->end && get_below(record, 2);
    recording.has_drivers = record->at != record->end && get_below(record, 2);
    recording.page_fault_ns = record->at != record->end ? get_below(record, UINT32_MAX) : 0;
    recording.has_map_calls = record->at != record->end && get_below(record, 2);
    bool is_sampled = trace->file->version >= PHI_FORMAT_SAMPLED;
    recording.sample_bytes = is_sampled ? get_below(record, PHI_SAMPLE_BYTES_MAX + 1) : 0;
    recording.sample_seed = is_sampled ? phi_get_number(record) : 0;
    recording.started_us = record->at != record->end ? get_below(record, 1000000) : 0;
    record->bad |= __builtin_popcount(recording.page_bytes) != 1;
    if (!recording.slice_ns)
        recording.slice_ns = SLICE_NS_DEFAULT;
    if (!record->bad)
        trace->recording = recording;
}

static void read_process(phi_trace *trace, phi_cursor *record)
{
    phi_process process = {0};
    process.pid = get_below(record, INT32_MAX);
    process.launched = get_below(record, 2);
    process.forked_from = (int32_t)get_below(record, trace->processes.count + 1) - 1;
    process.fork_id = phi_get_number(record);
    process.start_ns = process.end_ns = get_time_ns(record);
    process.path = keep_text(trace, record);
    process.name = basename(process.path);
    process.command = keep_text(trace, record);
    process.unseen = keep_text(trace, record);
    process.quoted_command = record->at != record->end ? keep_text(trace, record) : "";
    if (record->bad)
        return;
    *PHI_PUSH(&trace->processes) = process;
    *PHI_PUSH(&trace->file->streams) = (phi_chunk_list){0};
}

static void read_ending(phi_trace *trace, phi_cursor *record)
{
    uint32_t index = get_below(record, trace->processes.count);
    uint8_t ending = (uint8_t)get_below(record, PHI_ENDINGS);
    uint8_t status = (uint8_t)get_below(record, 256);
    uint64_t end_ns = get_time_ns(record);
    uint64_t hooked_allocations = record->at != record->end ? phi_get_number(record) : 0;
    uint64_t unsampled_allocations = record->at != record->end ? phi_get_number(record) : 0;
    if (record->bad)
        return;
    phi_process *process = &trace->processes.items[index];
    process->ending = ending;
    process->status = status;
    process->hooked_allocations = hooked_allocations;
    process->unsampled_allocations = unsampled_allocations;
    process->end_ns = PHI_MAX(process->end_ns, end_ns);
}

static void read_thread(phi_trace *trace, phi_cursor *record)
{
    phi_thread thread;
    thread.process = get_below(record, trace->processes.count);
    thread.tid = get_below(record, INT32_MAX);
    thread.first = get_below(record, trace->threads.count + 1);
    thread.name = keep_text(trace, record);
    if (!record->bad)
        *PHI_PUSH(&trace->threads) = thread;
}

static void read_module(phi_trace *trace, phi_cursor *record)
{
    phi_module module = {0};
    module.path = keep_text(trace, record);
    module.name = basename(module.path);
    module.is_script = strcmp(module.path, PHI_SCRIPT_MODULE) == 0;
    module.build_id = keep_text(trace, record);
    if (!record->bad)
        *PHI_PUSH(&trace->modules) = module;
}

static void read_driver(phi_trace *trace, phi_cursor *record)
{
    uint32_t module = get_below(record, trace->modules.count);
    bool is_driver = get_below(record, 2);
    if (!record->bad)
        trace->modules.items[module].is_driver = is_driver;
}

static void read_survey(phi_trace *trace, phi_cursor *record)
{
    uint32_t module = get_below(record, trace->modules.count);
    phi_survey survey = {.is_known = true};
    survey.code_bytes = phi_get_number(record);
    survey.guessed_functions = phi_get_number(record);
    survey.scoped_functions = phi_get_number(record);
    survey.umbrella = keep_text(trace, record);
    if (!record->bad)
        trace->modules.items[module].survey = survey;
}

static void read_location(phi_trace *trace, phi_cursor *record)
{
    phi_location location = {.guess = "", .evidence = ""};
    location.module = get_below(record, trace->modules.count);
    location.offset = phi_get_number(record);
    if (!record->bad)
        *PHI_PUSH(&trace->locations) = location;
}

static void read_stacks(phi_trace *trace, phi_cursor *record)
{
    while (record->at != record->end) {
        phi_stack stack;
        stack.parent = (uint32_t)trace->stacks.count - 1 - get_below(record, trace->stacks.count);
        stack.location = get_below(record, trace->locations.count);
        unsigned depth = trace->file->depths.items[stack.parent] + 1u;
        record->bad |= depth > PHI_STACK_DEPTH_MAX;
        if (record->bad)
            return;
        *PHI_PUSH(&trace->stacks) = stack;
        *PHI_PUSH(&trace->file->depths) = (uint16_t)depth;
    }
}

static const char *get_string(const phi_trace *trace, phi_cursor *record)
{
    uint32_t index = get_below(record, trace->file->strings.count);
    return record->bad ? "" : trace->file->strings.items[index];
}

static phi_code_guess get_guess(const phi_trace *trace, phi_cursor *record)
{
    phi_code_guess guess = PHI_NO_GUESS;
    if (record->at == record->end)
        return guess;
    guess.is_library_code = get_below(record, 2);
    uint64_t kind = phi_get_number(record);
    if (kind && kind < PHI_GUESS_KINDS) { /* a later release may have more */
        guess.kind = (enum phi_guess_kind)kind;
        guess.text = get_string(trace, record);
        guess.evidence = get_string(trace, record);
    }
    return guess;
}

static void read_names(phi_trace *trace, phi_cursor *record)
{
    uint64_t bytes_into_function = phi_get_number(record);
    uint32_t count = get_below(record, SYMBOLS_MAX);
    phi_symbol *symbols = phi_trace_new_symbols(trace, count);
    for (uint32_t i = 0; i < count; i++) {
        symbols[i].function = get_string(trace, record);
        symbols[i].file = get_string(trace, record);
        symbols[i].line = (uint32_t)phi_get_number(record);
    }
    phi_code_guess guess = get_guess(trace, record);
    record->bad |= trace->named_locations == trace->locations.count;
    if (record->bad)
        return;
    phi_location *location = &trace->locations.items[trace->named_locations++];
    location->symbols = symbols;
    location->symbol_count = count;
    location->function_start = bytes_into_function ? location->offset - bytes_into_function : 0;
    phi_location_set_guess(location, guess);
}

static void read_caveat(phi_trace *trace, phi_cursor *record)
{
    phi_recorded_caveat caveat;
    caveat.process = get_below(record, trace->processes.count + 1) - 1;
    uint64_t kind = phi_get_number(record);
    caveat.kind = kind < PHI_CAVEAT_KINDS ? kind : PHI_CAVEAT_NONE;
    caveat.text = keep_text(trace, record);
    if (record->bad)
        return;
    *PHI_PUSH(&trace->caveats) = caveat;
    trace->is_attached |= kind == PHI_CAVEAT_ATTACHED;
}

static void read_record(phi_trace *trace, unsigned kind, phi_cursor *record)
{
    static void (*const readers[])(phi_trace *, phi_cursor *) = {
        [PHI_DEFINE_RECORDING] = read_recording, [PHI_DEFINE_PROCESS] = read_process,
        [PHI_DEFINE_ENDING] = read_ending,       [PHI_DEFINE_THREAD] = read_thread,
        [PHI_DEFINE_MODULE] = read_module,       [PHI_DEFINE_LOCATION] = read_location,
        [PHI_DEFINE_STACKS] = read_stacks,       [PHI_DEFINE_NAMES] = read_names,
        [PHI_DEFINE_CAVEAT] = read_caveat,       [PHI_DEFINE_DRIVER] = read_driver,
        [PHI_DEFINE_SURVEY] = read_survey};
    if (kind == PHI_DEFINE_TAG)
        *PHI_PUSH(&trace->tags) = keep_text(trace, record);
    else if (kind == PHI_DEFINE_NOTICE)
        *PHI_PUSH(&trace->notices) = keep_text(trace, record);
    else if (kind == PHI_DEFINE_STRING)
        *PHI_PUSH(&trace->file->strings) = keep_text(trace, record);
    else if (kind == PHI_DEFINE_RESOURCE)
        phi_resources_read(&trace->resources, record, trace->stacks.count);
    else if (kind == PHI_DEFINE_REVISION)
        phi_resources_read_revision(&trace->resources, record, trace->stacks.count);
    else if (kind == PHI_DEFINE_MISSED_MARKS)
        trace->has_missed_marks = true;
    else if (kind < PHI_COUNT(readers) && readers[kind])
        readers[kind](trace, record);
}

/* Hash keys pack these indexes into 30 bits. One chunk cannot add enough to get from here to 2^30.
 */
static bool tables_have_room(phi_trace *trace)
{
    const char *full = trace->stacks.count > PHI_TABLE_ITEMS_MAX      ? "stacks"
                       : trace->locations.count > PHI_TABLE_ITEMS_MAX ? "locations"
                       : trace->threads.count > PHI_TABLE_ITEMS_MAX   ? "threads"
                                                                      : NULL;
    if (full)
        phi_trace_too_large(trace, PHI_TABLE_ITEMS_MAX, full);
    return !full;
}

bool phi_definitions_read(phi_trace *trace, phi_cursor records)
{

    while (!records.bad && records.at != records.end) {
        unsigned kind = phi_get_byte(&records);
        uint32_t length = 0;
        for (unsigned shift = 0; shift < 32; shift += 8)
            length |= phi_get_byte(&records) << shift;
        phi_cursor record = phi_get_part(&records, length);
        if (!records.bad)
            read_record(trace, kind, &record);
        records.bad |= record.bad;
    }
    return !records.bad && tables_have_room(trace);
}
