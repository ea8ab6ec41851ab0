#include "scan/stacks.h"

#include "scan/waits.h"
#include "util/process.h"

#include <string.h>

enum { FRAMES_MAX = 20000 };

typedef struct {
    Dwarf_Word registers[PHI_REGISTERS];
    uint64_t code; /* inside the instruction that it runs or calls from */
    uint64_t rule_start;
    bool is_interrupted; /* by us or a signal, so its red zone is in use */
    bool is_signal;      /* the frame that the kernel made for a handler */
    bool is_in_libc, is_in_recorder;
    bool is_outermost; /* its unwind rule says that it has no caller */
} frame;

typedef struct phi_thread_walker {
    const phi_scan_regions *regions;
    const phi_reader *reader;
    uint64_t stack_start;
    Dwfl *dwfl;
    phi_libc_functions libc_functions;

    frame next;               /* at first, the thread's own registers */
    PHI_VECTOR(frame) frames; /* innermost first */
} unwinder;

static int find_elf(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                    char **path, Elf **elf)
{
    const unwinder *all = *context;
    const phi_scan_region *region = phi_scan_regions_find(all->regions, base);
    int file = region && region->inode ? phi_scan_region_open(region, all->reader->tid) : -1;
    return file >= 0 ? file : dwfl_linux_proc_find_elf(module, context, name, base, path, elf);
}

static int no_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                         const char *file, const char *link, GElf_Word sum, char **found)
{
    (void)module, (void)context, (void)name, (void)base, (void)file, (void)link, (void)sum;
    *found = NULL;
    return -1;
}

static int set_context(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                       void *all)
{
    (void)module, (void)name, (void)base;
    *context = all;
    return DWARF_CB_OK;
}

static pid_t next_thread(Dwfl *dwfl, void *context, void **thread_context)
{
    (void)dwfl;
    bool is_first = !*thread_context;
    *thread_context = context;
    return is_first;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    (void)dwfl;
    if (!phi_reader_copy(((unwinder *)context)->reader, address, word, sizeof *word))
        return false;
    *word = phi_strip_signature(*word); /* libdw takes no signature off a return address */
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    const Dwarf_Word *registers = ((unwinder *)context)->next.registers;
    dwfl_thread_state_register_pc(thread, registers[PHI_REGISTER_PC]);
    return dwfl_thread_state_registers(thread, 0, PHI_REGISTERS, registers);
}

/* If this fails, no thread gets any frames, and so all of each stack counts as live. */
static void open_unwinder(unwinder *all)
{
    static const Dwfl_Callbacks files = {.find_elf = find_elf, .find_debuginfo = no_debug_file};
    static const Dwfl_Thread_Callbacks process = {.next_thread = next_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = set_registers};
    pid_t tid = all->reader->tid;
    phi_process_stat stat = {0};
    phi_process_read_stat(tid, &stat);
    all->stack_start = stat.stack_start;
    all->dwfl = dwfl_begin(&files);
    if (all->dwfl && !(dwfl_linux_proc_report(all->dwfl, tid) == 0 &&
                       dwfl_report_end(all->dwfl, NULL, NULL) == 0 &&
                       dwfl_getmodules(all->dwfl, set_context, all, 0) == 0 &&
                       dwfl_attach_state(all->dwfl, NULL, tid, &process, all))) {
        dwfl_end(all->dwfl);
        all->dwfl = NULL;
    }
}

/* Where there are no unwind tables, libdw follows the frame pointer. A new fiber inherits that from
 * whoever made it, so the fiber would seem to be called from there. */
static bool find_rule(Dwfl *dwfl, frame *found)
{
    Dwfl_Module *module = dwfl_addrmodule(dwfl, found->code);
    Dwarf_CFI *(*const tables[])(Dwfl_Module *, Dwarf_Addr *) = {dwfl_module_eh_cfi,
                                                                 dwfl_module_dwarf_cfi};
    for (size_t i = 0; module && i < PHI_COUNT(tables); i++) {
        Dwarf_Addr bias;
        Dwarf_Frame *rule;
        Dwarf_CFI *table = tables[i](module, &bias);
        if (table && dwarf_cfi_addrframe(table, found->code - bias, &rule) == 0) {
            Dwarf_Op room[3], *steps;
            size_t count;
            dwarf_frame_info(rule, &found->rule_start, NULL, &found->is_signal);
            found->rule_start += bias;
            found->is_outermost =
                dwarf_frame_register(rule, PHI_REGISTER_RETURN, room, &steps, &count) == 0 &&
                !count && steps;
            free(rule);
            return true;
        }
    }
    return false;
}

static int on_frame(Dwfl_Frame *state, void *context)
{
    unwinder *all = context;
    frame *next = &all->next;
    if (!dwfl_frame_pc(state, &next->code, NULL) || all->frames.count == FRAMES_MAX)
        return DWARF_CB_ABORT;

    /* A register that a frame did not save keeps its value. */
    for (unsigned i = 0; i < PHI_REGISTER_PC; i++) {
        Dwarf_Word value;
        if (dwfl_frame_reg(state, i, &value) == 0)
            next->registers[i] = value;
    }
    next->is_interrupted = !all->frames.count || next->is_signal;
    next->code -= !next->is_interrupted;
    const phi_scan_region *region = phi_scan_regions_find(all->regions, next->code);
    next->is_in_libc = region && region->is_libc;
    next->is_in_recorder = region && strcmp(basename(region->path), "libpanoheap.so") == 0;
    next->is_signal = next->is_outermost = false;
    next->rule_start = 0;
    bool has_rule = find_rule(all->dwfl, next);
    *PHI_PUSH(&all->frames) = *next;
    return has_rule ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static void unwind(unwinder *all, const phi_thread_registers *own)
{
    all->frames.count = 0;
    all->next = (frame){0};
    memcpy(all->next.registers, own->by_dwarf_number, sizeof own->by_dwarf_number);
    if (all->dwfl)
        dwfl_getthread_frames(all->dwfl, 1, on_frame, all);
}

static void add_registers(phi_thread_roots *roots, const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *PHI_PUSH(&roots->registers) = values[i];
}

/* For a thread that waits in libc: takes the registers and stack pointer of the game's call, and
 * leaves out libc's frames. Returns false for any other thread. */
static bool take_wait_caller(unwinder *all, phi_thread_roots *roots)
{
    uint64_t pointers[PHI_SYSCALL_ARGUMENTS], code[PHI_WAIT_FRAMES_MAX];
    if (!all->frames.count || !phi_wait_arguments(roots->thread, pointers))
        return false;
    const frame *frames = all->frames.items;
    size_t count = 0;
    for (; count < PHI_MIN(all->frames.count - 1, PHI_COUNT(code)) && frames[count].is_in_libc &&
           !frames[count].is_signal;
         count++)
        code[count] = frames[count].code;
    if (count && !all->libc_functions.count)
        phi_libc_functions_read(&all->libc_functions, dwfl_addrmodule(all->dwfl, code[0]));
    count = phi_wait_frames(&all->libc_functions, roots->thread, code, count,
                            !frames[count].is_in_libc);
    if (!count)
        return false;

    /* The recorder wraps some waits, such as waitpid and syscall. */
    while (count + 1 < all->frames.count && frames[count].is_in_recorder)
        count++;

    uint64_t kept[PHI_PRESERVED_REGISTERS];
    phi_debugger_preserved(&roots->thread->registers, frames[count].registers, kept);
    add_registers(roots, kept, PHI_COUNT(kept));
    add_registers(roots, pointers, PHI_COUNT(pointers));
    *PHI_PUSH(&roots->floors) = frames[count].registers[PHI_REGISTER_SP];
    return true;
}

static void take_all_registers(phi_thread_roots *roots)
{
    uint64_t words[PHI_VECTOR_WORDS];
    const phi_thread_registers *own = &roots->thread->registers;
    memcpy(words, &own->all, sizeof own->all);
    add_registers(roots, words, sizeof own->all / sizeof *words);

    /* In the kernel, the vector registers that a call may change hold only leftovers. */
    if (own->syscall < 0)
        add_registers(roots, words, phi_debugger_read_vectors(roots->thread->tid, words));
    *PHI_PUSH(&roots->floors) = own->by_dwarf_number[PHI_REGISTER_SP] - PHI_RED_ZONE_BYTES;
}

static void follow_frames(const unwinder *all, phi_thread_roots *roots)
{
    const frame *frames = all->frames.items;
    size_t count = all->frames.count;
    for (size_t i = 1; i < count; i++) {
        uint64_t sp = frames[i].registers[PHI_REGISTER_SP];
        if (frames[i].is_interrupted || sp < frames[i - 1].registers[PHI_REGISTER_SP])
            *PHI_PUSH(&roots->floors) = sp - PHI_RED_ZONE_BYTES;
        roots->is_main |= all->stack_start - sp <= PHI_START_FRAME_BYTES;
    }

    /* Other threads begin in libc's clone and start_thread. */
    roots->is_complete =
        roots->is_main || (count >= 2 && frames[count - 1].is_outermost &&
                           frames[count - 1].is_in_libc && frames[count - 2].is_in_libc);
}

void phi_thread_roots_read(phi_thread_roots_list *list, const phi_frozen_threads *threads,
                           const phi_scan_requester *requester, const phi_scan_regions *regions,
                           const phi_reader *reader)
{
    unwinder all = {.regions = regions, .reader = reader};
    open_unwinder(&all);
    for (size_t i = 0; i < threads->count; i++) {
        phi_thread_roots roots = {.thread = &threads->items[i]};
        unwind(&all, &roots.thread->registers);
        if (requester->floor &&
            roots.thread->registers.thread_pointer == requester->thread_pointer) {
            *PHI_PUSH(&roots.floors) = requester->floor;
            *PHI_PUSH(&roots.registers) = requester->floor; /* its stack may be a block */
        } else if (!take_wait_caller(&all, &roots)) {
            take_all_registers(&roots);
        }
        follow_frames(&all, &roots);
        *PHI_PUSH(list) = roots;
    }
    dwfl_end(all.dwfl);
    free(all.libc_functions.items);
    free(all.frames.items);
}

void phi_thread_roots_fini(phi_thread_roots_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].registers.items);
        free(list->items[i].floors.items);
    }
    free(list->items);
}

phi_thread_walker *phi_thread_walker_open(const phi_scan_regions *regions, const phi_reader *reader)
{
    unwinder *all = phi_zalloc(1, sizeof *all);
    *all = (unwinder){.regions = regions, .reader = reader};
    open_unwinder(all);
    return all;
}

phi_thread_frames phi_thread_walk(phi_thread_walker *walker, const phi_thread_registers *registers)
{
    phi_thread_roots roots = {0};
    unwind(walker, registers);
    follow_frames(walker, &roots);
    free(roots.floors.items);
    phi_thread_frames frames = {.rule_start =
                                    walker->frames.count ? walker->frames.items[0].rule_start : 0,
                                .is_complete = roots.is_complete};
    for (size_t i = 0; i < walker->frames.count; i++) {
        *PHI_PUSH(&frames.code) = walker->frames.items[i].code;
        frames.has_signal_frame |= walker->frames.items[i].is_signal;
    }
    return frames;
}

void phi_thread_walker_close(phi_thread_walker *walker)
{
    if (!walker)
        return;
    dwfl_end(walker->dwfl);
    free(walker->frames.items);
    free(walker);
}

phi_extent phi_thread_dead_part(const phi_thread_roots *roots, phi_extent stack)
{
    uint64_t floor = stack.end;
    for (size_t i = 0; roots->is_complete && i < roots->floors.count; i++)
        if (phi_extent_has(stack, roots->floors.items[i]))
            floor = PHI_MIN(floor, roots->floors.items[i]);
    return (phi_extent){stack.start, floor < stack.end ? floor : stack.start};
}
