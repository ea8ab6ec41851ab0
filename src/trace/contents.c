#include "trace/contents.h"

#include "base/file_names.h"
#include "util/steam_paths.h"
#include "util/text.h"

#include <string.h>

/* Games are installed beside the system's tools too, but allocate more often than this. */
enum { TOOL_ALLOCATIONS_MAX = 200000 };

enum phi_frame_source phi_process_frame_source(const phi_process *process, unsigned wanted)
{
    if (wanted != PHI_FRAMES_AUTO)
        return process->frames[wanted] ? wanted : PHI_FRAMES_TIME;
    if (process->frames[PHI_FRAMES_API])
        return PHI_FRAMES_API;
    return process->frames[PHI_FRAMES_PRESENT] ? PHI_FRAMES_PRESENT : PHI_FRAMES_TIME;
}

const char *phi_frame_source_name(enum phi_frame_source source)
{
    static const char *const names[PHI_FRAME_SOURCES] = {"auto", "present", "api", "function",
                                                         "time"};
    return names[source];
}

uint64_t phi_process_real_frames(const phi_process *process)
{
    const uint64_t *frames = process->frames;
    return PHI_MAX(frames[PHI_FRAMES_FUNCTION],
                   PHI_MAX(frames[PHI_FRAMES_API], frames[PHI_FRAMES_PRESENT]));
}

bool phi_process_is_shell(const phi_process *process)
{
    static const char *const shells[] = {"sh", "dash", "bash", "zsh", "ksh", "mksh", "fish"};
    for (size_t i = 0; i < PHI_COUNT(shells); i++)
        if (strcmp(process->name, shells[i]) == 0)
            return true;
    return false;
}

/* Such as python3.11, wherever it is installed. */
static bool is_interpreter(const phi_process *process)
{
    static const char *const names[] = {"python", "perl", "ruby"};
    for (size_t i = 0; i < PHI_COUNT(names); i++) {
        if (!phi_text_starts(process->name, names[i]))
            continue;
        const char *version = process->name + strlen(names[i]);
        return !version[strspn(version, "0123456789.")];
    }
    return false;
}

bool phi_process_is_system_program(const phi_process *process)
{
    static const char *const folders[] = {"/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"};
    const char *path = phi_path_on_host(process->path);
    size_t length = (size_t)(process->name - path);
    for (size_t i = 0; i < PHI_COUNT(folders); i++)
        if (strlen(folders[i]) == length && memcmp(folders[i], path, length) == 0)
            return true;
    return is_interpreter(process);
}

/* A game with an allocator of its own may never call malloc. */
static uint64_t allocations_of(const phi_process *process)
{
    return phi_process_allocations(process) + process->hooked_allocations;
}

bool phi_process_is_tool(const phi_process *process)
{
    bool is_of_system = phi_process_is_system_program(process) ||
                        phi_text_starts(process->path, "/usr/lib/") ||
                        phi_text_starts(process->path, "/usr/libexec/");
    return phi_process_is_shell(process) || phi_path_is_of_steam(process->path) ||
           (is_of_system && allocations_of(process) < TOOL_ALLOCATIONS_MAX);
}

/* Among processes with as many frames, the game is one of the highest rank. */
static int rank(const phi_process *process)
{
    bool has_handed_over =
        process->ending == PHI_ENDING_EXEC && allocations_of(process) < TOOL_ALLOCATIONS_MAX;
    bool only_launches = phi_process_is_shell(process) || phi_path_is_of_steam(process->path);
    return !allocations_of(process)                          ? 0
           : only_launches                                   ? 1
           : phi_process_is_tool(process) || has_handed_over ? 2
                                                             : 3;
}

bool phi_process_is_busier(const phi_process *a, const phi_process *b)
{
    uint64_t a_frames = phi_process_real_frames(a), b_frames = phi_process_real_frames(b);
    if (a_frames != b_frames)
        return a_frames > b_frames;
    if (rank(a) != rank(b))
        return rank(a) > rank(b);
    return allocations_of(a) > allocations_of(b);
}

int phi_process_pick_game(const phi_process *processes, size_t count)
{
    int best = count ? 0 : -1;
    for (size_t i = 1; i < count; i++)
        if (!phi_process_is_busier(&processes[best], &processes[i]))
            best = (int)i;
    return best;
}

int phi_trace_game(const phi_trace *trace)
{
    return phi_process_pick_game(trace->processes.items, trace->processes.count);
}
