/* heaptrack's file format 3: a letter and hexadecimal numbers on each line. Strings ("s"),
 * locations ("i") and stacks ("t") are numbered from 1 as they appear, and pairs of a size and a
 * stack ("a") from 0. "+" and "-" allocate and free such a pair. */
#include "present/export/export.h"
#include "present/export/labels.h"
#include "trace/weights.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { TICK_MS = 10, LARGE = 1 << 30 };

typedef struct {
    const phi_scope *scope;
    FILE *out;
    phi_labels strings;
    phi_map locations, stacks, pairs, large_sizes; /* give the numbers */
    PHI_VECTOR(uint64_t) early;                    /* by pair: blocks live before the range */
    bool inside;
    uint64_t start_ns, now_ns, written_ms;
} writer;

static uint64_t string_number(writer *file, const char *text)
{
    if (!*text)
        return 0;
    size_t written = file->strings.labels.texts.count;
    uint64_t number = 1 + phi_label_id(&file->strings, text);
    if (number > written) {
        const char *label = phi_label(&file->strings, text);
        fprintf(file->out, "s %zx %s\n", strlen(label), label);
    }
    return number;
}

static void write_location(writer *file, const char *module, const phi_call_site *calls,
                           size_t count)
{
    /* Its strings must come first. */
    uint64_t module_number = string_number(file, module);
    for (size_t i = 0; i < count; i++) {
        string_number(file, calls[i].with_guess);
        string_number(file, calls[i].file);
    }
    fprintf(file->out, "i %" PRIx64 " %" PRIx64, calls->offset, module_number);
    for (size_t i = 0; i < count; i++)
        fprintf(file->out, " %" PRIx64 " %" PRIx64 " %x", string_number(file, calls[i].with_guess),
                string_number(file, calls[i].file), calls[i].line);
    putc('\n', file->out);
}

static uint64_t location_number(writer *file, uint32_t stack)
{
    uint64_t index = file->scope->trace->stacks.items[stack].location;
    size_t written = file->locations.count, count;
    uint64_t number =
        phi_map_number(&file->locations, stack < PHI_STACK_ROOTS ? stack : PHI_STACK_ROOTS + index);
    if (number > written && stack < PHI_STACK_ROOTS) {
        write_location(file, "",
                       &(phi_call_site){.with_guess = phi_export_root_name(stack), .file = ""}, 1);
    } else if (number > written) {
        const phi_call_site *calls =
            phi_callstacks_at(file->scope->callstacks, (uint32_t)index, &count);
        write_location(file, calls->module->path, calls, count);
    }
    return number;
}

static uint64_t stack_number(writer *file, uint32_t stack)
{
    const uint64_t *known = phi_map_find(&file->stacks, stack);
    if (known)
        return *known;
    uint32_t parent = file->scope->trace->stacks.items[stack].parent;
    uint64_t caller =
        stack < PHI_STACK_ROOTS || parent == PHI_STACK_EMPTY ? 0 : stack_number(file, parent);
    uint64_t location = location_number(file, stack);
    fprintf(file->out, "t %" PRIx64 " %" PRIx64 "\n", location, caller);
    return phi_map_number(&file->stacks, stack);
}

static uint64_t pair_number(writer *file, const phi_block *block)
{
    /* Large sizes are numbered, so that the pair fits one key. */
    uint64_t size = phi_block_own_size(block);
    uint64_t size_key = size < LARGE ? size : LARGE + phi_map_number(&file->large_sizes, size);
    size_t written = file->pairs.count;
    uint64_t number = phi_map_number(&file->pairs, size_key << 32 | block->stack);
    if (number > written) {
        uint64_t stack = stack_number(file, block->stack);
        fprintf(file->out, "a %" PRIx64 " %" PRIx64 "\n", size, stack);
    }
    return number - 1;
}

/* Nearly every line is one of these, and fprintf would take most of the time. */
static void write_short(const writer *file, char letter, uint64_t number)
{
    char line[20], *start = line + sizeof line;
    *--start = '\n';
    do
        *--start = "0123456789abcdef"[number & 15];
    while (number >>= 4);
    *--start = ' ';
    *--start = letter;
    fwrite_unlocked(start, 1, (size_t)(line + sizeof line - start), file->out);
}

static uint64_t elapsed_ms(const writer *file)
{
    return file->now_ns > file->start_ns ? (file->now_ns - file->start_ns) / 1000000 : 0;
}

static void write_block(writer *file, const phi_block *block, bool freed)
{
    /* The format has no weights, so a sample is written once for each block that it stands for. */
    uint64_t pair = pair_number(file, block), count = phi_block_count(block);
    if (!file->inside)
        *PHI_AT(&file->early, pair) += freed ? -count : count;
    for (; file->inside && count; count--)
        write_short(file, freed ? '-' : '+', pair);
}

/* The format has no way to change a block's size, other than to allocate it again. */
static void write_transfer(writer *file, const phi_event *event)
{
    phi_block block = event->block;
    block.size = event->as.call.size;
    write_block(file, &block, true);
    block.size += event->block.size;
    write_block(file, &block, false);
}

static void feed(void *self, const phi_event *event)
{
    writer *file = self;
    file->now_ns = event->time_ns;
    if (file->inside && elapsed_ms(file) >= file->written_ms + TICK_MS)
        write_short(file, 'c', file->written_ms = elapsed_ms(file));
    if (file->inside && event->kind == PHI_EVENT_SAMPLE && event->as.sample.rss_bytes)
        write_short(file, 'R',
                    event->as.sample.rss_bytes / file->scope->trace->recording.page_bytes);
    if (phi_is_transfer(event) && event->block.size)
        write_transfer(file, event);
    if (event->kind <= PHI_EVENT_FREE || (event->kind == PHI_EVENT_INHERIT && !event->replaced))
        write_block(file, &event->block, event->kind == PHI_EVENT_FREE);
}

/* The format has no way to say that a block is live, other than to allocate it. */
static void begin(void *self)
{
    writer *file = self;
    file->inside = true;
    file->start_ns = file->now_ns;
    for (size_t pair = 0; pair < file->early.count; pair++)
        for (uint64_t i = 0; i < file->early.items[pair]; i++)
            write_short(file, '+', pair);
}

void phi_export_heaptrack(const phi_export *job)
{
    const phi_process *process = phi_scope_process(job->scope);
    writer file = {.scope = job->scope, .out = job->out, .now_ns = process->start_ns};
    phi_labels command = {0};
    fprintf(job->out, "v 10400 3\nX %s\nI %x 0\n", phi_label(&command, process->command),
            job->scope->trace->recording.page_bytes);
    phi_labels_fini(&command);

    phi_pass_run(
        job->scope,
        &(phi_consumer){.self = &file, .gets_heap_events = true, .feed = feed, .begin = begin}, 1);
    write_short(&file, 'c', elapsed_ms(&file));

    phi_labels_fini(&file.strings);
    phi_map_fini(&file.locations);
    phi_map_fini(&file.stacks);
    phi_map_fini(&file.pairs);
    phi_map_fini(&file.large_sizes);
    free(file.early.items);
}
