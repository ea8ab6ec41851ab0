#include "query/describe.h"

#include "util/process.h"
#include "util/text.h"
#include <string.h>

const char *phi_tail_word(const phi_scope *scope)
{
    bool runs_on =
        scope->trace->is_attached && phi_scope_process(scope)->ending == PHI_ENDING_RUNNING;
    return runs_on ? "the last moment" : "shutdown";
}

phi_shown phi_show_frame(const phi_scope *scope, uint32_t frame)
{
    return frame > scope->frames ? phi_show("%s", phi_tail_word(scope))
                                 : phi_show("%s %u", phi_frame_word(scope), frame);
}

phi_shown phi_show_frames(const phi_scope *scope, uint32_t first, uint32_t last)
{
    if (scope->replay.frame_source == PHI_FRAMES_TIME)
        last = PHI_MIN(last, scope->frames);
    if (first >= last)
        return phi_show_frame(scope, first);
    if (last > scope->frames)
        return phi_show("%s to %s", phi_show_frame(scope, first).text, phi_tail_word(scope));
    return phi_show("%ss %u to %u", phi_frame_word(scope), first, last);
}

phi_shown phi_show_ending(const phi_process *process)
{
    const char *signal = phi_signal_name(process->status);
    switch (process->ending) {
    case PHI_ENDING_EXIT:
        return phi_show("exited with status %u", process->status);
    case PHI_ENDING_SIGNAL:
        return signal ? phi_show("was killed by SIG%s", signal)
                      : phi_show("was killed by signal %u", process->status);
    case PHI_ENDING_EXEC:
        return phi_show("was replaced by exec");
    case PHI_ENDING_ABRUPT:
        return phi_show("ended without calling exit");
    default:
        return phi_show("was still running");
    }
}

char *phi_scope_options(const phi_scope *scope)
{
    char *options = phi_strdup("");
    if (!phi_heap_is_malloc(&scope->heap)) {
        PHI_AUTO char *heap = phi_text_quoted(scope->typed.heap);
        phi_append(&options, " --heap %s", heap);
    }
    if (scope->has_party)
        phi_append(&options, " --party %s", phi_party_name(scope->party));
    return options;
}

char *phi_scope_operands(const phi_scope *scope)
{
    PHI_AUTO char *trace = phi_text_quoted_path(scope->trace->path),
                  *options = phi_scope_options(scope);
    return phi_format("%s%s", trace, options);
}
