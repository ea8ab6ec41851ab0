#include "cli/fault_text.h"

#include "base/text.h"
#include "cli/show.h"

#include <inttypes.h>
#include <stdlib.h>

static bool is_forbidden(const phi_event *event)
{
    return event->as.fault.kind == PHI_FAULT_FORBIDDEN_ALLOC;
}

static char *describe(const phi_event *event)
{
    phi_shown size = phi_show_count(event->as.fault.size);
    const char *kind = phi_fault_name(event->as.fault.kind);
    if (is_forbidden(event))
        return phi_format("forbidden allocation of %s bytes inside '%s'", size.text, event->text);
    if (!event->as.fault.allocated_stack && !event->as.fault.size)
        return phi_format("%s of 0x%" PRIx64, kind, event->as.fault.address);
    if (event->as.fault.kind == PHI_FAULT_DOUBLE_FREE)
        return phi_format("%s of a block of %s bytes", kind, size.text);
    return phi_format("%s at offset %" PRId64 " of a block of %s bytes", kind,
                      event->as.fault.offset, size.text);
}

char *phi_fault_headline(const phi_scope *scope, const phi_fault *fault)
{
    char *what = describe(&fault->event),
         *thread = phi_thread_label(scope->trace, fault->event.thread);
    char *repeats = fault->count > 1
                        ? phi_format("; %s times, up to %s", phi_show_count(fault->count).text,
                                     phi_show_frame(scope, fault->last_frame).text)
                        : phi_strdup("");
    char *line = phi_format("%s, in %s on thread %s%s", what,
                            phi_show_frame(scope, fault->event.frame).text, thread, repeats);
    char *printable = phi_text_printable(line);
    free(what);
    free(thread);
    free(repeats);
    free(line);
    return printable;
}

static uint32_t allocated_stack(const phi_event *event)
{
    uint32_t stack = (uint32_t)event->as.fault.allocated_stack;
    return !stack && is_forbidden(event) ? event->stack : stack;
}

char *phi_fault_details(const phi_scope *scope, const phi_fault *fault, size_t depth, int indent)
{
    const phi_event *event = &fault->event;
    const struct {
        const char *title;
        uint32_t stack;
    } parts[] = {{"allocated by", allocated_stack(event)},
                 {"freed by", (uint32_t)event->as.fault.freed_stack},
                 {"noticed in", is_forbidden(event) ? 0 : event->stack}};
    char *text = phi_strdup("");
    for (size_t i = 0; i < PHI_COUNT(parts); i++) {
        if (!parts[i].stack)
            continue;
        char *stack = phi_stack_text(scope->places, parts[i].stack, depth, indent + 2);
        phi_append(&text, "%*s%s\n%s", indent, "", parts[i].title, stack);
        free(stack);
    }
    return text;
}

static void write_fault(phi_json *json, const phi_scope *scope, const phi_fault *fault)
{
    const phi_event *event = &fault->event;
    phi_json_object(json, NULL);
    phi_json_string(json, "kind", phi_fault_name(event->as.fault.kind));
    phi_json_uint(json, "size", event->as.fault.size);
    phi_json_int(json, "offset", event->as.fault.offset);
    phi_json_uint(json, "address", event->as.fault.address);
    phi_json_uint(json, "frame", event->frame);
    phi_json_uint(json, "count", fault->count);
    phi_json_uint(json, "last_frame", fault->last_frame);
    phi_json_uint(json, "tid", scope->trace->threads.items[event->thread].tid);
    phi_json_string(json, "thread", scope->trace->threads.items[event->thread].name);
    if (is_forbidden(event))
        phi_json_string(json, "scope", event->text);
    phi_json_stack(json, "stack", scope->places, event->stack);
    phi_json_stack(json, "allocated_stack", scope->places, allocated_stack(event));
    if (event->as.fault.freed_stack)
        phi_json_stack(json, "freed_stack", scope->places, (uint32_t)event->as.fault.freed_stack);
    phi_json_end(json);
}

void phi_json_faults(phi_json *json, const phi_scope *scope, const phi_faults *faults, size_t top)
{
    phi_json_uint(json, "fault_count", faults->count);
    phi_json_array(json, "faults");
    for (size_t i = 0; i < PHI_MIN(faults->list.count, top); i++)
        write_fault(json, scope, &faults->list.items[i]);
    phi_json_end(json);
}
