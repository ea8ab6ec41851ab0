/* All that a trace's events refer to: processes, threads, stacks and names. */
#ifndef PHI_TRACE_CONTENTS_H
#define PHI_TRACE_CONTENTS_H

#include "base/caveat.h"
#include "trace/event.h"
#include "trace/guess.h"
#include "trace/resources.h"
#include "util/memory.h"
#include "util/message.h"

/* What holds for a whole file, whichever of its code a run reaches. */
typedef struct {
    bool is_known;
    uint64_t code_bytes;
    uint64_t guessed_functions;
    uint64_t scoped_functions; /* named or guessed ones that lie in a namespace or class */
    const char *umbrella;      /* the namespace around most of them, or "" */
} phi_survey;

/* A build of an executable or library. Module 0 stands for code in no file, such as a JIT's. */
typedef struct {
    const char *path;
    const char *name;     /* the last part of the path */
    const char *build_id; /* hexadecimal; "" if it has none */
    bool is_driver;
    bool is_script;    /* its locations are lines of scripts, and their offsets mean nothing */
    phi_survey survey; /* known only if a stack has its code, and the file could be read */
} phi_module;

/* The path of the module that holds scripts' locations. Those without a file are no lines. */
#define PHI_SCRIPT_MODULE "[lua]"

typedef struct {
    const char *function; /* demangled, with parameters where known; "" if unnamed */
    const char *file;     /* "" if unknown */
    uint32_t line;
} phi_symbol;

/* A return address. */
typedef struct {
    uint32_t module;
    uint32_t symbol_count;     /* 0 if nothing is known, else 1 + the calls inlined here */
    const phi_symbol *symbols; /* innermost first; the last is the function that has the code */
    uint64_t offset;           /* as the module's ELF file numbers addresses */
    uint64_t function_start;   /* numbered the same way; 0 if unknown */

    /* As in phi_code_guess. There is no guess where a source file is known. */
    const char *guess, *evidence;
    enum phi_guess_kind guess_kind;
    bool is_library_code;
} phi_location;

/* The strings must last as long as the trace. */
static inline void phi_location_set_guess(phi_location *location, phi_code_guess guess)
{
    location->guess = guess.text;
    location->evidence = guess.evidence;
    location->guess_kind = guess.kind;
    location->is_library_code = guess.is_library_code;
}

/* Stacks form a tree. Each is its innermost location and the stack of its caller, which has a
 * lower index. Following `parent` ends at one of two roots, which have no location. */
enum { PHI_STACK_EMPTY = 0, PHI_STACK_CUT = 1, PHI_STACK_ROOTS = 2, PHI_STACK_DEPTH_MAX = 256 };

typedef struct {
    uint32_t parent, location;
} phi_stack;

/* A thread under one name: renaming it adds an entry. Thread 0 stands for none. */
typedef struct {
    uint32_t process;
    uint32_t tid;
    uint32_t first; /* the entry under which this thread began, so equal for all its names */
    const char *name;
} phi_thread;

enum phi_ending {
    PHI_ENDING_RUNNING = 0, /* it had not ended when the trace did */
    PHI_ENDING_EXIT = 1,    /* `status` is the exit status */
    PHI_ENDING_SIGNAL = 2,  /* `status` is the signal */
    PHI_ENDING_EXEC = 3,
    PHI_ENDING_ABRUPT = 4, /* it ended without calling exit; only its parent was told how */
    PHI_ENDINGS
};

/* One program image in one process: exec starts another. */
typedef struct {
    uint32_t pid;
    bool launched;              /* an image of the process that the recording started with */
    int32_t forked_from;        /* the lower index of the image whose blocks it inherited, or -1 */
    uint64_t fork_id;           /* which FORK event of that image */
    const char *path;           /* of the executable */
    const char *name;           /* the last part of the path */
    const char *command;        /* its arguments, joined by spaces */
    const char *quoted_command; /* the same as a shell needs them; "" in an older trace */
    const char *unseen;         /* why its allocations could not be recorded, or "" */
    uint64_t start_ns, end_ns; /* on the events' clock; the last event's time if it has not ended */
    uint8_t ending;            /* enum phi_ending */
    uint8_t status;
    uint64_t allocations;           /* known without a replay, like the following */
    uint64_t hooked_allocations;    /* 0 until it has ended */
    uint64_t unsampled_allocations; /* likewise; an estimate of those that a sampled trace lacks */
    uint64_t events;
    uint64_t faults;
    uint64_t frames[PHI_FRAME_SOURCES]; /* frame ends from each source */
} phi_process;

/* In a sampled trace, an estimate. */
static inline uint64_t phi_process_allocations(const phi_process *process)
{
    return process->allocations + process->unsampled_allocations;
}

/* How the recording was made. */
typedef struct {
    uint64_t started_unix_s;
    uint32_t started_us;        /* within that second; 0 in an older trace */
    uint8_t frame_source;       /* enum phi_frame_source, as requested */
    uint64_t slice_ns;          /* the length of a time slice */
    const char *frame_function; /* for PHI_FRAMES_FUNCTION */
    uint8_t guard;              /* 0 none, 1 words, 2 pages */
    bool free_stacks, scan, own_malloc;
    uint32_t launched_pid, collector_pid;
    bool has_caveats;    /* its collector wrote caveat records, so their absence means something */
    uint32_t page_bytes; /* of the recording machine; a power of two */
    bool has_guesses;    /* its collector made guesses about code without symbols */
    bool has_drivers;    /* its collector said which modules are drivers */
    uint32_t page_fault_ns; /* what a minor fault took on that machine; 0 if unknown */
    bool has_map_calls;     /* mprotect and madvise were followed, and mapping calls timed */
    uint64_t sample_bytes, sample_seed; /* see base/sampling.h; 0 if every call was recorded */
} phi_recording;

#define PHI_EVERY_PROCESS UINT32_MAX

/* What the recording could not do, as only the recorder or the collector knew. */
typedef struct {
    uint32_t process;          /* an index, or PHI_EVERY_PROCESS */
    enum phi_caveat_kind kind; /* PHI_CAVEAT_NONE if it is of a later release */
    const char *text;
} phi_recorded_caveat;

/* A trace is read only up to where it has more stacks, locations or threads than this. */
enum { PHI_TABLE_ITEMS_MAX = 1000000000 };

/* Past this many live blocks, a replay ends early and marks the trace incomplete. */
enum { PHI_LIVE_BLOCKS_MAX = 2000000000 };

typedef struct phi_trace {
    const char *path;
    phi_recording recording;
    PHI_VECTOR(phi_process) processes;
    PHI_VECTOR(phi_thread) threads;
    PHI_VECTOR(phi_module) modules;
    PHI_VECTOR(phi_location) locations;
    PHI_VECTOR(phi_stack) stacks;
    PHI_VECTOR(const char *) tags;    /* tag 0 is "" */
    PHI_VECTOR(const char *) notices; /* what the recorder told the user */
    PHI_VECTOR(phi_recorded_caveat) caveats;
    phi_resources resources;
    size_t named_locations; /* naming has reached the locations below this index */

    bool is_attached;      /* by --pid, so the blocks from before it are unknown */
    bool has_missed_marks; /* and the game uses marks.h, so a thread may be under an unknown tag */
    bool complete;         /* it holds all that happened; a replay that meets damage clears this */
    bool growing;          /* a collector is still writing it */
    phi_error incomplete;  /* why it is not complete, as a sentence that names the file */
    uint64_t lost_events;  /* calls known to be missing */
    uint64_t stacks_compared, stacks_differing; /* by --unwinder check */
    uint64_t unguarded_frees;                   /* of unknown pointers, which --guard passed on */

    struct phi_trace_file *file;
} phi_trace;

/* The game: the busiest image, as phi_process_is_busier has it. -1 if there is none. */
int phi_trace_game(const phi_trace *trace);
int phi_process_pick_game(const phi_process *processes, size_t count);

/* The most frames that it has from any source but time. */
uint64_t phi_process_real_frames(const phi_process *process);

static inline uint64_t phi_process_duration_ns(const phi_process *process)
{
    return PHI_MAX(process->end_ns, process->start_ns) - process->start_ns;
}

bool phi_process_is_shell(const phi_process *process);

/* Whether it lies in /usr/bin or the like, or is an interpreter such as Python. */
bool phi_process_is_system_program(const phi_process *process);

/* What launchers are made of: a shell, one of Steam's programs, or one of the system's that
 * allocates little. */
bool phi_process_is_tool(const phi_process *process);

/* Whether `a` has more real frames than `b`, or as many and more allocations. A tool is less busy
 * than any other program that allocates, and a shell is the least. */
bool phi_process_is_busier(const phi_process *a, const phi_process *b);

/* "auto", "present", "api", "function" or "time". */
const char *phi_frame_source_name(enum phi_frame_source source);

/* The source that is wanted if the image has frames from it, else time slices. */
enum phi_frame_source phi_process_frame_source(const phi_process *process, unsigned wanted);

#endif
