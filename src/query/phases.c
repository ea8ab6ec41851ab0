#include "query/phases.h"

#include "util/text.h"

phi_phases phi_phases_of(const phi_scope *scope, const phi_frame_activity *frames)
{
    PHI_AUTO phi_frame_spans loads = phi_loads_find(scope, frames);
    phi_phases phases = {0};
    uint32_t next = 1, plays = 0;
    for (uint32_t i = 0; i <= loads.count; i++) {
        uint32_t end = i < loads.count ? loads.items[i].first : scope->frames + 1;
        if (next < end)
            *PHI_PUSH(&phases) = (phi_phase){{PHI_PHASE_PLAY, ++plays}, next, end - 1};
        if (i == loads.count)
            break;
        *PHI_PUSH(&phases) = (phi_phase){{PHI_PHASE_LOADING, i + 1}, end, loads.items[i].last};
        next = loads.items[i].last + 1;
    }
    return phases;
}

phi_phases phi_phases_find(const phi_scope *scope)
{
    phi_scope whole =
        phi_scope_whole(scope->trace, scope->config, scope->callstacks, scope->replay);
    phi_query *query = phi_query_new(&whole, sizeof *query);
    const phi_frame_activity *frames = phi_loads_measure(query);
    phi_pass_run(&whole, query->consumers.items, query->consumers.count);
    phi_phases phases = phi_phases_of(scope, frames);
    phi_query_free(query);
    return phases;
}

uint32_t phi_phases_count(const phi_phases *phases, phi_phase_name name)
{
    uint32_t count = 0;
    for (size_t i = 0; i < phases->count; i++)
        count += phi_phase_name_covers(name, phases->items[i].name);
    return count;
}

uint32_t phi_phases_frames(const phi_phases *phases, phi_phase_name name)
{
    uint32_t frames = 0;
    for (size_t i = 0; i < phases->count; i++)
        if (phi_phase_name_covers(name, phases->items[i].name))
            frames += phases->items[i].last - phases->items[i].first + 1;
    return frames;
}

bool *phi_phases_select(const phi_phases *phases, const phi_scope *scope, phi_phase_name name)
{
    bool *counted = phi_zalloc(scope->frames + 2, sizeof *counted);
    for (const phi_phase *phase = phases->items; phase < phases->items + phases->count; phase++)
        for (uint32_t frame = phase->first; frame <= phase->last; frame++)
            counted[frame] = phi_phase_name_covers(name, phase->name);
    return counted;
}

char *phi_phases_explain_absence(const phi_phases *phases, const phi_scope *scope,
                                 phi_phase_name name)
{
    phi_phase_name kind = {.kind = name.kind};
    uint32_t count = phi_phases_count(phases, kind);
    PHI_AUTO char *trace = phi_text_quoted_path(scope->trace->path);
    phi_shown amount =
        count ? phi_show("only %u phase%s", count, phi_plural(count)) : phi_show("no phase");
    return phi_format("the run has %s of %s; see `panoheap phases %s`", amount.text,
                      phi_phase_name_show(kind).text, trace);
}
