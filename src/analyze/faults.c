#include "analyze/faults.h"

#include <stdlib.h>

const char *phi_fault_name(uint64_t kind)
{
    static const char *const names[PHI_FAULT_KINDS] = {
        "overrun",          "underrun",        "double-free",         "invalid-free",
        "write-after-free", "read-after-free", "forbidden-allocation"};
    return kind < PHI_FAULT_KINDS ? names[kind] : "unknown";
}

static void feed(void *self, const phi_event *event)
{
    phi_faults *faults = self;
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
    }
    faults->list.items[*number - 1].count++;
    faults->list.items[*number - 1].last_frame = event->frame;
}

static void begin(void *self) { ((phi_faults *)self)->begun = true; }

phi_consumer phi_faults_init(phi_faults *faults)
{
    *faults = (phi_faults){0};
    return (phi_consumer){faults, .ignores_calls = true, .feed = feed, .begin = begin};
}

void phi_faults_fini(phi_faults *faults)
{
    free(faults->list.items);
    phi_strings_fini(&faults->texts);
    phi_map_fini(&faults->forbidden);
}
