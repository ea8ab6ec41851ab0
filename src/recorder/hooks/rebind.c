#include "recorder/hooks/rebind.h"

#include "recorder/hooks/thunks.h"
#include "recorder/loader/imports.h"
#include "recorder/loader/lookup.h"
#include "recorder/loader/scope.h"
#include "recorder/process/state.h"

#include <string.h>

#define MARKS_HOOK "panoheap_marks_v1"

enum { PAIRS_MAX = 1024, FILTER_BITS = 14, PAGES_PER_PROBE = 256 };

/* Those of our exports that matter here. Children and the programs that they run are left alone. */
static const char *const exports[] = {"malloc",        "free",
                                      "calloc",        "realloc",
                                      "reallocarray",  "posix_memalign",
                                      "aligned_alloc", "memalign",
                                      "valloc",        "pvalloc",
                                      "mmap",          "mmap64",
                                      "munmap",        "mremap",
                                      "mprotect",      "pkey_mprotect",
                                      "madvise",       "_exit",
                                      "_Exit",         "prctl",
                                      "syscall",       "pthread_setname_np",
                                      "dlsym"};

typedef struct {
    void *real, *hook;
} pair;

/* The functions whose addresses are looked for in static data. */
static struct {
    size_t count;
    pair pairs[PAIRS_MAX];
    bool may_be_real[1 << FILTER_BITS];
} copied;

/* Two threads must not change a page's protection at once. A forked child has another pid. */
static _Atomic pid_t busy_process;

static bool begin(void)
{
    pid_t own = (pid_t)PHI_SYS(getpid);
    return atomic_exchange(&busy_process, own) != own;
}

static bool end(void)
{
    busy_process = 0;
    return true;
}

/* Writes the words of one object. It keeps a page of RELRO writable until it needs another. */
typedef struct {
    const phi_object *object;
    uintptr_t open_page;
} writer;

static void close_page(writer *to)
{
    if (to->open_page)
        PHI_SYS(mprotect, to->open_page, phi_page_bytes(), PROT_READ);
    to->open_page = 0;
}

/* The kernel adds 0 to the word, or refuses. */
static bool can_write(void *word)
{
    uint32_t unused = 0;
    return PHI_SYS(futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

/* A page that the game itself has protected is left alone, and so is a word that it has changed. */
static void replace(writer *to, void **word, void *before, void *after)
{
    uintptr_t page = phi_page_down((uintptr_t)word);
    if (page != to->open_page && !can_write(word)) {
        close_page(to);
        if (!phi_object_segment_at(to->object, PT_GNU_RELRO, (uintptr_t)word) ||
            PHI_SYS(mprotect, page, phi_page_bytes(), PROT_READ | PROT_WRITE) != 0)
            return;
        to->open_page = page;
    }
    __atomic_compare_exchange_n(word, &before, after, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

static bool is_ours(const void *address)
{
    return phi_in_range(phi_startup.recorder, (uintptr_t)address);
}

static bool is_export(const char *name)
{
    for (size_t i = 0; i < PHI_COUNT(exports); i++)
        if (name[0] == exports[i][0] && name[1] == exports[i][1] && !strcmp(name, exports[i]))
            return true;
    return false;
}

/* `real` itself if it needs none. */
static void *hook_for(const char *name, void *real)
{
    if (is_export(name) && real == phi_lookup_next(name) && phi_is_function(name, real))
        return phi_object_find(phi_startup.self, name);
    const phi_hook_spec *spec = phi_spec_named(name);
    return spec && spec->action == PHI_ACTION_SPAWN ? real : phi_thunk_wrap(name, real);
}

/* The function of the import's name that it leads to; NULL if it leads anywhere else, as to an
 * executable's PLT entry, or to where the game has pointed it since. */
static void *target_of(const phi_imports *list, void *bound)
{
    const phi_object *holder = phi_object_at((uintptr_t)bound);
    if (holder && bound == phi_object_find(holder, list->name))
        return bound;
    bool is_lazy = list->in_plt && holder == list->object;
    return is_lazy ? phi_scope_find(list->object, list->name) : NULL;
}

/* Most imports are C++'s, and of those only new and delete have a hook. */
static bool is_plain_cxx(const char *name)
{
    return name[0] == '_' && name[1] == 'Z' && name[2] != 'n' && name[2] != 'd';
}

static void hook_imports(phi_imports list)
{
    writer to = {.object = list.object};
    while (list.object != phi_startup.self && phi_imports_next(&list)) {
        const char *name = list.name;
        if (is_plain_cxx(name))
            continue;
        bool is_marks = name[0] == 'p' && strcmp(name, MARKS_HOOK) == 0;
        if (list.is_copy || !(is_marks || is_export(name) || phi_spec_is_possible(name)))
            continue;
        void *bound = *list.slot;
        if (is_marks && !bound)
            replace(&to, list.slot, NULL, phi_object_find(phi_startup.self, name));
        void *real = is_marks || is_ours(bound) ? NULL : target_of(&list, bound);
        void *hook = real ? hook_for(name, real) : NULL;
        if (hook != real)
            replace(&to, list.slot, bound, hook);
    }
    close_page(&to);
}

static bool *filter_entry(const void *address)
{
    return &copied.may_be_real[(uintptr_t)address * 0x9e3779b97f4a7c15u >> (64 - FILTER_BITS)];
}

static void *hook_of(void *word)
{
    for (size_t i = 0; *filter_entry(word) && i < copied.count; i++)
        if (copied.pairs[i].real == word)
            return copied.pairs[i].hook;
    return word;
}

static void *real_of(void *word)
{
    if (!is_ours(word))
        return word;
    for (size_t i = 0; i < copied.count; i++)
        if (copied.pairs[i].hook == word)
            return copied.pairs[i].real;
    return phi_thunk_real(word) ?: word;
}

static void add_pair(const char *name, void *real)
{
    void *hook = real && hook_of(real) == real ? hook_for(name, real) : real;
    if (hook == real || copied.count == PAIRS_MAX)
        return;
    copied.pairs[copied.count++] = (pair){real, hook};
    *filter_entry(real) = true;
}

/* The C++ runtime's operators are not among them: those call malloc and free through imports. */
static void list_pairs(void)
{
    memset(&copied, 0, sizeof copied);
    for (size_t i = 0; i < PHI_COUNT(exports); i++)
        add_pair(exports[i], phi_lookup_next(exports[i]));
    for (const phi_object *object = phi_startup.executable; object; object = object->l_next) {
        bool is_allocator = phi_is_allocator(object);
        for (size_t i = 0; object != phi_startup.self && i < phi_hook_spec_count; i++)
            if (is_allocator || phi_spec_is_graphics(&phi_hook_specs[i]))
                add_pair(phi_hook_specs[i].name, phi_object_find(object, phi_hook_specs[i].name));
    }
}

/* Pages that are not resident are passed over, since most of them were never touched. */
PHI_INLINE void translate_words(writer *to, uintptr_t start, uintptr_t end,
                                void *translate(void *word))
{
    unsigned char resident[PAGES_PER_PROBE] = {0};
    size_t page_bytes = phi_page_bytes(), index = 0;
    for (uintptr_t page = phi_page_down(start); page < end; page += page_bytes, index++) {
        if (index % PAGES_PER_PROBE == 0 &&
            PHI_SYS(mincore, page, PHI_MIN(end - page, PAGES_PER_PROBE * page_bytes), resident))
            memset(resident, 1, sizeof resident);
        if (!(resident[index % PAGES_PER_PROBE] & 1) || !phi_sys_can_read(page))
            continue;
        void **last = (void **)PHI_MIN(end, page + page_bytes) - 1;
        for (void **at = (void **)(PHI_MAX(start + 7, page) & ~(uintptr_t)7); at <= last; at++) {
            void *word = __atomic_load_n(at, __ATOMIC_RELAXED), *other = translate(word);
            if (PHI_UNLIKELY(other != word))
                replace(to, at, word, other);
        }
    }
}

/* Only the loader has copies in RELRO. An allocator's own pointers lead to what is beneath it. */
PHI_INLINE void translate_data(const phi_object *object, void *translate(void *word))
{
    if (object == phi_startup.self || phi_is_allocator(object))
        return;
    bool is_loader = phi_in_range(phi_startup.loader, (uintptr_t)object->l_ld);
    writer to = {.object = object};
    size_t count;
    for (const Elf64_Phdr *at = phi_object_segments(object, &count); count--; at++) {
        if (at->p_type != PT_LOAD || !(at->p_flags & PF_W))
            continue;
        uintptr_t start = object->l_addr + at->p_vaddr, end = start + at->p_memsz;
        const Elf64_Phdr *relro = phi_object_segment_at(object, PT_GNU_RELRO, start);
        if (relro && !is_loader)
            start = object->l_addr + relro->p_vaddr + relro->p_memsz;
        translate_words(&to, start, end, translate);
    }
    close_page(&to);
}

/* Several of C++'s operators share a hook, so only the import's name tells the real one. */
static void unhook_imports(const phi_object *object)
{
    writer to = {.object = object};
    for (phi_imports list = phi_imports_open(object); phi_imports_next(&list);) {
        void *hook = list.is_copy ? NULL : *list.slot;
        if (!is_ours(hook))
            continue;
        void *real = real_of(hook), *named = real == hook ? phi_lookup(list.name) : NULL;
        if (named && hook_for(list.name, named) == hook)
            real = named;
        replace(&to, list.slot, hook, strcmp(list.name, MARKS_HOOK) == 0 ? NULL : real);
    }
    close_page(&to);
}

bool phi_rebind_all(void)
{
    if (!begin())
        return false;
    list_pairs();
    for (const phi_object *object = phi_startup.executable; object; object = object->l_next) {
        hook_imports(phi_imports_open(object));
        translate_data(object, hook_of);
    }
    return end();
}

bool phi_rebind_undo(void)
{
    if (!begin())
        return false;
    for (const phi_object *object = phi_startup.executable; object; object = object->l_next) {
        if (object != phi_startup.self)
            unhook_imports(object);
        translate_data(object, real_of);
    }
    return end();
}

void phi_rebind_imports(const phi_object *object)
{
    if (!begin())
        return;
    hook_imports(phi_imports_open(object));
    end();
}

bool phi_rebind_lazy_imports(void)
{
    if (!begin())
        return false;
    for (const phi_object *object = phi_startup.executable; object; object = object->l_next) {
        phi_imports list = phi_imports_open(object);
        list.at = list.end; /* on to the PLT's */
        hook_imports(list);
    }
    return end();
}
