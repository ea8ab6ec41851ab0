#include "recorder/unwind/libunwind.h"

#include "arch/entry.h"
#include "config.h"
#include "recorder/loader/imports.h"
#include "recorder/loader/lookup.h"
#include "recorder/process/state.h"
#include "recorder/unwind/rule_cache.h"

#include <fcntl.h>
#include <libunwind.h>

typedef struct {
    phi_walk *walk;
    const phi_caller *caller;
    uintptr_t registers[PHI_REGISTERS];
    unsigned count;
    bool cut, lacks_table;
} job;

static struct {
    __typeof__(unw_create_addr_space) *create_space;
    __typeof__(unw_init_remote) *init;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_register;
    __typeof__(unw_flush_cache) *flush;
    __typeof__(unw_set_caching_policy) *set_caching;
    __typeof__(unw_set_cache_size) *set_cache_size;
    int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int,
                        void *);
    _Atomic unw_addr_space_t space;
    _Atomic uint32_t generation;
} libunwind;

/* The image whose thread is inside libunwind, or 0. libunwind's cache has a lock anyway, so taking
 * turns costs nothing, and lets a forked child tell that this lock will never be released. */
static _Atomic uint32_t user;

static int find_procedure(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info,
                          int needs_unwind_info, void *work)
{
    phi_object_place found;
    uint32_t count;
    const int32_t *table =
        phi_object_locate(pc, &found) ? phi_cfi_table(found.eh_frame_hdr, &count) : NULL;

    /* "No information" would make libunwind guess from the frame pointer. */
    ((job *)work)->lacks_table = !table;
    if (!table)
        return -UNW_ESTOPUNWIND;
    unw_dyn_info_t description = {.start_ip = found.start,
                                  .end_ip = found.end,
                                  .format = UNW_INFO_FORMAT_REMOTE_TABLE,
                                  .u.rti = {.segbase = (unw_word_t)found.eh_frame_hdr,
                                            .table_len = count,
                                            .table_data = (unw_word_t)table}};
    int result = libunwind.search_table(space, pc, &description, info, needs_unwind_info, work);
    ((job *)work)->lacks_table = result == -UNW_ENOINFO;
    return result == -UNW_ENOINFO ? -UNW_ESTOPUNWIND : result;
}

static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *work)
{
    (void)space, (void)info, (void)work;
}

static int find_dynamic_list(unw_addr_space_t space, unw_word_t *address, void *work)
{
    (void)space, (void)work;
    *address = 0;
    return -UNW_ENOINFO;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int writes,
                         void *work)
{
    (void)space;
    phi_walk *walk = ((job *)work)->walk;
    return !writes && phi_walk_read(walk, address, sizeof *value, value) ? 0 : -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int writes, void *work)
{
    (void)space;
    if (writes || number < 0 || number >= PHI_REGISTERS)
        return -UNW_EBADREG;
    *value = ((job *)work)->registers[number];
    return 0;
}

static int refuse(void)
{
    errno = ENOSYS;
    return -1;
}

static bool find_functions(const phi_object *library)
{
#define FIND(field, name)                                                                          \
    (libunwind.field =                                                                             \
         (__typeof__(libunwind.field))phi_object_find(library, PHI_LIBUNWIND_PREFIX #name))
    return FIND(create_space, create_addr_space) && FIND(init, init_remote) && FIND(step, step) &&
           FIND(get_register, get_reg) && FIND(flush, flush_cache) &&
           FIND(set_caching, set_caching_policy) && FIND(set_cache_size, set_cache_size) &&
           FIND(search_table, dwarf_search_unwind_table);
}

static void set_up(const phi_object *library)
{
    unw_accessors_t accessors = {.find_proc_info = find_procedure,
                                 .put_unwind_info = put_unwind_info,
                                 .get_dyn_info_list_addr = find_dynamic_list,
                                 .access_mem = access_memory,
                                 .access_reg = access_register};
    unw_addr_space_t space = libunwind.create_space(&accessors, 0);
    if (!space)
        return;

    /* On first use libunwind opens a pipe for its local mode, and would keep it for good. */
    void *pipe_function = phi_imports_rebind(library, "pipe2", (void *)refuse);
    libunwind.set_caching(space, UNW_CACHE_GLOBAL);
    libunwind.set_cache_size(space, 4096, 0);
    if (pipe_function)
        phi_imports_rebind(library, "pipe2", pipe_function);
    libunwind.space = space;
}

/* Writes the folder that has libunwind, with its slash, and returns the end of that. */
static char *find_folder(char *path)
{
    const char *self = phi_startup.self->l_name;
    size_t length = PHI_MIN((size_t)(phi_file_name(self) - self), (size_t)PATH_MAX);
    const char *const folders[] = {PHI_BUNDLED_FOLDER, "../../" PHI_BUNDLED_FOLDER,
                                   PHI_LIBUNWIND_DIR "/", PHI_HOST_ROOT PHI_LIBUNWIND_DIR "/"};
    char *end = path;
    for (size_t i = 0; i < PHI_COUNT(folders); i++) {
        end = stpcpy(mempcpy(path, self, folders[i][0] == '/' ? 0 : length), folders[i]);
        stpcpy(end, PHI_LIBUNWIND_FILE);
        if (PHI_SYS(faccessat, AT_FDCWD, path, R_OK) == 0)
            break;
    }
    return end;
}

/* Libraries are named by their paths, dependencies first, or LD_LIBRARY_PATH would find the game's.
 * Which of them libunwind needs depends on how it was built. */
static const phi_object *open_library(void)
{
    static const char *const names[] = {"libz.so.1", "liblzma.so.5", "libgcc_s.so.1",
                                        "libunwind.so.8", PHI_LIBUNWIND_FILE};
    static char path[2 * PATH_MAX];
    Lmid_t namespace;
    void *library = phi_next.dlmopen(LM_ID_NEWLM, phi_startup.libc->l_name, RTLD_NOW);
    if (!library || phi_next.dlinfo(library, RTLD_DI_LMID, &namespace) != 0)
        return NULL;
    char *name = find_folder(path);
    for (size_t i = 0; i < PHI_COUNT(names); i++) {
        stpcpy(name, names[i]);
        /* A failure leaves a message, and an old glibc frees that inside the next call. A game's
         * free that calls dlsym would then never return. */
        bool exists = PHI_SYS(faccessat, AT_FDCWD, path, R_OK) == 0;
        library = exists ? phi_next.dlmopen(namespace, path, RTLD_NOW) : NULL;
    }
    return library ? library : phi_next.dlmopen(namespace, PHI_LIBUNWIND_FILE, RTLD_NOW);
}

bool phi_libunwind_load(void)
{
    /* Before glibc 2.34, a thread's first such call allocates a block that the game frees. */
    phi_next.dlsym(RTLD_DEFAULT, "malloc");

    /* Without a sender every hook takes its slow path, which heeds `is_internal`. */
    uint64_t mask = phi_signals_block();
    uint32_t image = phi_this_thread.image;
    phi_this_thread.image = UINT32_MAX;
    phi_this_thread.is_internal = true;
    const phi_object *library = open_library();
    if (!library)
        phi_next.dlsym(RTLD_DEFAULT, "malloc"); /* clears dlerror */
    else if (find_functions(library))
        set_up(library);
    phi_this_thread.is_internal = false;
    phi_this_thread.image = image;
    phi_signals_restore(mask);

    return libunwind.space;
}

static void step_out(void *argument)
{
    job *work = argument;
    unw_cursor_t cursor;
    if (libunwind.init(&cursor, libunwind.space, work) != 0)
        return;

    /* Our own frames come first; the hook's caller is known by its stack pointer. */
    uintptr_t *return_addresses = work->walk->return_addresses;
    int stepped;
    for (unsigned steps = 0; (stepped = libunwind.step(&cursor)) > 0; steps++) {
        unw_word_t pc = 0, sp = 0;
        libunwind.get_register(&cursor, UNW_REG_IP, &pc);
        if (!work->count)
            libunwind.get_register(&cursor, UNW_REG_SP, &sp);
        if (work->count == PHI_DEPTH_MAX || steps == 2 * PHI_DEPTH_MAX)
            break;
        if (pc && (work->count || sp == phi_caller_sp(work->caller)))
            return_addresses[work->count++] = pc;
    }
    work->cut = stepped != 0;
}

static bool take_turn(void)
{
    for (uint32_t holder = 0; !atomic_compare_exchange_weak(&user, &holder, phi_recorder.image);) {
        if (holder && holder != phi_recorder.image)
            return false;
        if (holder)
            phi_futex_wait(&user, holder, 50000);
        holder = 0;
    }
    return true;
}

enum phi_libunwind_result phi_libunwind_walk(phi_walk *walk, const phi_caller *caller)
{
    if (!libunwind.space)
        return PHI_LIBUNWIND_FAILED;
    job work = {.walk = walk, .caller = caller};
    int saved_errno = errno;
    uint64_t mask = phi_signals_block();
    if (take_turn()) {
        /* libunwind maps memory for itself, which is not the game's. */
        phi_this_thread.is_internal = true;
        uint32_t generation = phi_recorder.code_generation;
        if (atomic_exchange(&libunwind.generation, generation) != generation)
            libunwind.flush(libunwind.space, 0, 0);
        phi_registers_capture(work.registers);
        phi_call_on_stack(&work, step_out, walk->side_stack + PHI_SIDE_STACK_BYTES);
        phi_this_thread.is_internal = false;
        user = 0;
    }
    phi_signals_restore(mask);
    errno = saved_errno;
    if (!work.count)
        return PHI_LIBUNWIND_FAILED;

    /* Asking for the rules announces the modules, and tells an outermost frame from a dead end. */
    phi_unwind_rule rule = 0;
    for (unsigned i = 0; i < work.count; i++)
        rule = phi_rule_cache_get(walk, walk->return_addresses[i]);
    walk->depth = work.count;
    walk->is_cut = rule == PHI_UNWIND_UNKNOWN || (work.cut && rule != PHI_UNWIND_OUTERMOST);
    walk->word_count = 0;
    bool goes_on = rule != PHI_UNWIND_UNKNOWN && rule != PHI_UNWIND_OUTERMOST;
    return work.lacks_table && goes_on ? PHI_LIBUNWIND_LACKS_TABLE : PHI_LIBUNWIND_FINISHED;
}
