#include "analyze/faults.h"

#include <stdlib.h>

const char *phi_fault_name(uint64_t kind)
{
    static const char *const names[PHI_FAULT_KINDS] = {
        "overrun",          "underrun",        "double-free",         "invalid-free",
        "write-after-free", "read-after-free", "forbidden-allocation"};
    return kind < PHI_FAULT_KINDS ? names[kind] : "unknown";
}

uint32_t phi_fault_intact_frame(const phi_scope *scope, const phi_event *event)
{
    uint64_t time_ns = event->as.fault.intact_ns, start_ns = phi_scope_process(scope)->start_ns;
    unsigned source = scope->replay.frame_source;
    uint64_t ended = source == PHI_FRAMES_TIME
                         ? (time_ns - PHI_MIN(start_ns, time_ns)) / scope->replay.slice_ns
                         : event->as.fault.intact_frames[source - PHI_FRAMES_PRESENT];
    return time_ns ? (uint32_t)PHI_MIN(ended, event->frame - 1) + 1 : 0;
}

/* The collector does not know the blocks that a forked child inherited. */
static const phi_block *find_inherited(phi_faults *faults, uint64_t address, uint64_t size)
{
    const uint64_t *number = address ? phi_map_find(&faults->inherited_by_address, address) : NULL;
    const phi_block *block = number ? &faults->inherited.items[*number - 1] : NULL;
    return block && phi_fault_is_size_of(size, block->size) ? block : NULL;
}

static void name_inherited(phi_faults *faults, phi_event_detail *as)
{
    const phi_block *block = find_inherited(faults, as->fault.address, as->fault.size);
    if (block && !as->fault.allocated_thread) {
        as->fault.allocated_stack = block->stack;
        as->fault.allocated_thread = block->thread;
        as->fault.allocated_tag = block->tag;
    }
    block = find_inherited(faults, as->fault.neighbour_address, as->fault.neighbour_size);
    if (block && !as->fault.neighbour_thread) {
        as->fault.neighbour_stack = block->stack;
        as->fault.neighbour_thread = block->thread;
        as->fault.neighbour_tag = block->tag;
    }
}

static void rank_among_alike(phi_faults *faults, phi_fault *fault)
{
    const phi_event *event = &fault->event;
    uint64_t kind = event->as.fault.kind;
    bool stack_is_guilty = !event->as.fault.length;
    uint64_t key = event->as.fault.allocated_stack << 34 |
                   (stack_is_guilty ? (uint64_t)event->stack << 3 : 0) | kind;
    uint64_t *number = phi_map_put(&faults->first_alike, key);
    if (!*number || kind == PHI_FAULT_FORBIDDEN_ALLOC)
        *number = faults->list.count;
    phi_fault *first = &faults->list.items[*number - 1];
    fault->rank = first->alike++;
    first->last_alike_frame = event->frame;
}

static void feed(void *self, const phi_event *event)
{
    phi_faults *faults = self;
    if (event->kind == PHI_EVENT_INHERIT && !event->block.frame && faults->is_guarded) {
        *PHI_PUSH(&faults->inherited) = event->block;
        *phi_map_put(&faults->inherited_by_address, event->block.address) = faults->inherited.count;
    }
    if (event->kind != PHI_EVENT_FAULT || !faults->begun)
        return;
    faults->count++;
    if (faults->list.count == PHI_FAULTS_KEPT) {
        faults->unlisted++;
        return;
    }

    uint32_t text = phi_strings_intern(&faults->texts, event->text);
    uint64_t own = 0, *number = &own;
    if (event->as.fault.kind == PHI_FAULT_FORBIDDEN_ALLOC)
        number = phi_map_put(&faults->forbidden, (uint64_t)text << 32 | event->stack);
    if (!*number) {
        phi_fault *fault = PHI_PUSH(&faults->list);
        *fault = (phi_fault){.event = *event};
        fault->event.text = faults->texts.texts.items[text];
        *number = faults->list.count;
        name_inherited(faults, &fault->event.as);
        rank_among_alike(faults, fault);
    }
    faults->list.items[*number - 1].count++;
    faults->list.items[*number - 1].last_frame = event->frame;
}

static void begin(void *self) { ((phi_faults *)self)->begun = true; }

phi_consumer phi_faults_init(phi_faults *faults, const phi_scope *scope)
{
    *faults = (phi_faults){.is_guarded = scope->trace->recording.guard};
    return (phi_consumer){faults, .ignores_calls = true, .feed = feed, .begin = begin};
}

void phi_faults_fini(phi_faults *faults)
{
    free(faults->list.items);
    phi_strings_fini(&faults->texts);
    phi_map_fini(&faults->forbidden);
    phi_map_fini(&faults->first_alike);
    phi_map_fini(&faults->inherited_by_address);
    free(faults->inherited.items);
}
