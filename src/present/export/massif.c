/* valgrind's massif format: snapshots of the live bytes, some with the tree of who held them.
 * A first replay finds the peak and the length of the range, and a second writes. */
#include "present/export/export.h"
#include "present/export/labels.h"

#include <inttypes.h>
#include <stdlib.h>

enum { STEPS = 100, STEPS_PER_TREE = 5 };

enum detail {
    TOTAL_ONLY,
    OUTLINE, /* as massif does, it sums the call sites that hold under 1% */
    WHOLE,
    PEAK
};

typedef struct {
    uint64_t time_ns, live_bytes;
    uint64_t changes; /* how many blocks had come or gone */
} instant;

typedef struct {
    const phi_export *job;
    phi_labels labels;
    uint64_t *held; /* by stack */
    bool inside, writing;
    instant now, start, peak, end;
    instant highest;      /* since the last snapshot, so that no spike falls between two */
    unsigned step, count; /* of time, and of snapshots */
} writer;

/* The root is node 0, and its children call the allocator. */
typedef struct {
    const phi_call_site *call;
    uint64_t bytes;
    size_t child, sibling; /* 0 if there is none */
} node;

typedef PHI_VECTOR(node) tree;

static tree grow_tree(const writer *file)
{
    static const phi_module no_module = {"", "", .build_id = ""};
    static const phi_call_site no_stack = {
        .with_guess = PHI_NO_STACK, .file = "", .module = &no_module};
    static const phi_call_site *const no_path[] = {&no_stack};
    const phi_scope *scope = file->job->scope;
    phi_map calls = {0}, children = {0};
    tree nodes = {0};
    *PHI_PUSH(&nodes) = (node){.bytes = file->now.live_bytes};
    for (uint32_t stack = 0; stack < scope->trace->stacks.count; stack++) {
        if (!file->held[stack])
            continue;
        phi_callstack path =
            stack ? phi_callstack_of(scope->callstacks, stack) : (phi_callstack){no_path, 1, 0};
        for (size_t i = 0, parent = 0; i < path.count; i++) {
            uint64_t call = phi_map_number(&calls, (uintptr_t)path.calls[i]);
            size_t child = phi_map_number(&children, parent << 32 | call);
            if (child == nodes.count) {
                node added = {.call = path.calls[i], .sibling = nodes.items[parent].child};
                *PHI_PUSH(&nodes) = added;
                nodes.items[parent].child = child;
            }
            nodes.items[child].bytes += file->held[stack];
            parent = child;
        }
    }
    phi_map_fini(&calls);
    phi_map_fini(&children);
    return nodes;
}

static int larger_first(const void *left, const void *right)
{
    const node *a = *(const node *const *)left, *b = *(const node *const *)right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a > b) - (a < b);
}

static void write_call_site(writer *file, const phi_call_site *call)
{
    FILE *out = file->job->out;
    if (!call) {
        fputs("(heap allocation functions) malloc/new/new[], --alloc-fns, etc.\n", out);
        return;
    }
    fprintf(out, "0x%" PRIX64 ": %s ", call->offset, phi_label(&file->labels, call->with_guess));
    if (*call->file)
        fprintf(out, "(%s:%u)\n", phi_label(&file->labels, call->file), call->line);
    else
        fprintf(out, "(in %s)\n", phi_label(&file->labels, call->module->path));
}

static void write_node(writer *file, const node *nodes, const node *at, int depth, uint64_t least)
{
    PHI_AUTO PHI_VECTOR(const node *) shown = {0};
    uint64_t rest_bytes = 0, rest = 0;
    for (size_t child = at->child; child; child = nodes[child].sibling) {
        if (nodes[child].bytes >= least) {
            *PHI_PUSH(&shown) = &nodes[child];
        } else {
            rest_bytes += nodes[child].bytes;
            rest++;
        }
    }
    PHI_SORT(&shown, larger_first);

    FILE *out = file->job->out;
    fprintf(out, "%*sn%zu: %" PRIu64 " ", depth, "", shown.count + (rest > 0), at->bytes);
    write_call_site(file, at->call);
    for (size_t i = 0; i < shown.count; i++)
        write_node(file, nodes, shown.items[i], depth + 1, least);
    if (rest)
        fprintf(out, "%*sn0: %" PRIu64 " in %" PRIu64 " %s below massif's threshold (1.00%%)\n",
                depth + 1, "", rest_bytes, rest, rest == 1 ? "place," : "places, all");
}

static void write_snapshot(writer *file, instant when, enum detail detail)
{
    static const char *const kinds[] = {"empty", "detailed", "detailed", "peak"};
    fprintf(file->job->out,
            "#-----------\nsnapshot=%u\n#-----------\ntime=%" PRIu64 "\nmem_heap_B=%" PRIu64
            "\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=%s\n",
            file->count++, (when.time_ns - file->start.time_ns) / 1000000, when.live_bytes,
            kinds[detail]);
    if (detail != TOTAL_ONLY) {
        PHI_AUTO tree nodes = grow_tree(file);
        write_node(file, nodes.items, nodes.items, 0,
                   detail == OUTLINE ? when.live_bytes / 100 : 0);
    }
    file->highest = (instant){0};
}

static void write_present(writer *file, enum detail detail)
{
    if (detail != PEAK && file->highest.live_bytes > file->now.live_bytes)
        write_snapshot(file, file->highest, TOTAL_ONLY);
    write_snapshot(file, file->now, detail);
}

static void pass_time(writer *file, uint64_t time_ns)
{
    uint64_t step_ns = (file->end.time_ns - file->start.time_ns) / STEPS + 1;
    if (file->inside && file->writing &&
        time_ns - file->start.time_ns >= (file->step + 1) * step_ns) {
        unsigned step = (unsigned)((time_ns - file->start.time_ns) / step_ns);
        bool outline = step / STEPS_PER_TREE != file->step / STEPS_PER_TREE;
        file->step = step;
        file->now.time_ns = time_ns;
        write_present(file, outline ? OUTLINE : TOTAL_ONLY);
    }
    file->now.time_ns = time_ns;
}

static void feed(void *self, const phi_event *event)
{
    writer *file = self;
    pass_time(file, PHI_MAX(event->time_ns, file->now.time_ns));
    if (event->kind > PHI_EVENT_FREE && event->kind != PHI_EVENT_INHERIT)
        return;
    uint64_t change = phi_live_change(event);
    file->held[event->block.stack] += change;
    file->now.live_bytes += change;
    file->now.changes++;
    if (!file->inside)
        return;
    bool is_fuller =
        phi_is_transfer(event) && !change && file->now.live_bytes == file->highest.live_bytes;
    if (file->now.live_bytes > file->highest.live_bytes || is_fuller)
        file->highest = file->now;
    if (file->writing && file->now.changes == file->peak.changes)
        write_present(file, PEAK);
}

static void begin(void *self)
{
    writer *file = self;
    file->inside = true;
    file->start = file->highest = file->now;
    if (file->writing)
        write_present(file, file->now.changes == file->peak.changes ? PEAK : TOTAL_ONLY);
}

static writer replay(const phi_export *job, writer file)
{
    file.job = job;
    file.labels.reserved = "#"; /* starts a comment */
    file.held = phi_zalloc(job->scope->trace->stacks.count, sizeof *file.held);
    file.now.time_ns = phi_scope_process(job->scope)->start_ns;
    if (file.writing)
        fprintf(job->out, "desc: exported by panoheap\ncmd: %s\ntime_unit: ms\n",
                phi_label(&file.labels, phi_scope_process(job->scope)->command));
    phi_pass_run(
        job->scope,
        &(phi_consumer){.self = &file, .gets_heap_events = true, .feed = feed, .begin = begin}, 1);
    if (file.writing)
        write_present(&file, WHOLE);
    free(file.held);
    phi_labels_fini(&file.labels);
    return file;
}

void phi_export_massif(const phi_export *job)
{
    writer survey = replay(job, (writer){0});
    replay(job, (writer){.writing = true, .peak = survey.highest, .end = survey.now});
}
