#include "recorder/hooks/new.h"

#include "recorder/guard/guard.h"
#include "recorder/sample/direct.h"

typedef void *operator_new(size_t size, uintptr_t second, uintptr_t third);

enum { NEW_FORMS = 8, FORM_ARRAY = 1, FORM_ALIGNED = 4 };

#define NOTHROW "RKSt9nothrow_t"
#define ALIGNED "St11align_val_t"

static const char *const names[] = {
    "_Znwm",          "_Znam",          "_Znwm" NOTHROW,          "_Znam" NOTHROW,
    "_Znwm" ALIGNED,  "_Znam" ALIGNED,  "_Znwm" ALIGNED NOTHROW,  "_Znam" ALIGNED NOTHROW,
    "_ZdlPv",         "_ZdaPv",         "_ZdlPv" NOTHROW,         "_ZdaPv" NOTHROW,
    "_ZdlPv" ALIGNED, "_ZdaPv" ALIGNED, "_ZdlPv" ALIGNED NOTHROW, "_ZdaPv" ALIGNED NOTHROW,
    "_ZdlPvm",        "_ZdaPvm",        "_ZdlPvm" ALIGNED,        "_ZdaPvm" ALIGNED};

static void *runtime[PHI_COUNT(names)];

PHI_INLINE void *call_malloc(size_t alignment, size_t size)
{
    return alignment ? phi_next.aligned_alloc(PHI_MAX(alignment, sizeof(void *)), size)
                     : phi_next.malloc(size);
}

PHI_INLINE void *allocate(const phi_caller *caller, unsigned form, size_t size, uintptr_t second,
                          uintptr_t third)
{
    size_t alignment = form & FORM_ALIGNED ? second : 0, rounded = size;

    /* As the runtime does, but a guard starts at the exact size. */
    if (PHI_UNLIKELY(!size) && !phi_guard_is_on())
        rounded = 1;
    if (alignment && !phi_guard_is_on())
        rounded = (rounded + alignment - 1) & ~(alignment - 1);
    bool is_valid = PHI_LIKELY(rounded >= size && !(alignment & (alignment - 1)));
    enum phi_call call = form & FORM_ARRAY ? PHI_CALL_NEW_ARRAY : PHI_CALL_NEW;
    if (is_valid && phi_sample_enter(caller)) {
        void *block = call_malloc(alignment, rounded);
        if (PHI_LIKELY(block))
            return phi_sample_allocated(caller, call, block, size, alignment);
        phi_sample_leave();
    } else if (is_valid && PHI_LIKELY(phi_call_begin(caller))) {
        phi_call_start start =
            alignment ? phi_call_enter(caller) : phi_call_enter_malloc(caller, rounded);
        void *block = call_malloc(alignment, rounded);
        if (PHI_LIKELY(block))
            return phi_call_allocated(caller, call, block, size, alignment, start);
        phi_this_thread.in_allocator = false;
    }
    /* The runtime tries again, runs the new-handler and throws, all outside our state. */
    return ((operator_new *)runtime[form])(size, second, third);
}

PHI_NOINLINE static void *allocate_unsampled(size_t size, unsigned form)
{
    return phi_next.malloc(size) ?: ((operator_new *)runtime[form])(size, 0, 0);
}

// NOLINTBEGIN(bugprone-macro-parentheses): it defines functions
#define DEFINE_NEW(form)                                                                           \
    PHI_HOOK_BODY void *record_new_##form(size_t size, uintptr_t second, uintptr_t third)          \
    {                                                                                              \
        return allocate(PHI_CALLER(), form, size, second, third);                                  \
    }                                                                                              \
    PHI_HOOK_ENTRY static void *new_##form(size_t size, uintptr_t second, uintptr_t third)         \
    {                                                                                              \
        return (form) <= FORM_ARRAY && phi_sample_skips_alloc(size)                                \
                   ? allocate_unsampled(size, form)                                                \
                   : record_new_##form(size, second, third);                                       \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_NEW(0)
DEFINE_NEW(1)
DEFINE_NEW(2)
DEFINE_NEW(3)
DEFINE_NEW(4)
DEFINE_NEW(5)
DEFINE_NEW(6)
DEFINE_NEW(7)

/* Every form takes the block first, and the rest are only hints. */
#define DEFINE_DELETE(name, call)                                                                  \
    PHI_HOOK_BODY void record_##name(void *block)                                                  \
    {                                                                                              \
        phi_sample_or_record_free(PHI_CALLER(), call, block);                                      \
    }                                                                                              \
    PHI_HOOK_ENTRY static void name(void *block)                                                   \
    {                                                                                              \
        if (phi_sample_skips_free(block))                                                          \
            phi_next.free(block);                                                                  \
        else                                                                                       \
            record_##name(block);                                                                  \
    }

DEFINE_DELETE(delete_one, PHI_CALL_DELETE)
DEFINE_DELETE(delete_array, PHI_CALL_DELETE_ARRAY)

static bool is_runtime(const void *function)
{
    const phi_object *object = phi_object_at((uintptr_t)function);
    return object && phi_file_is_cxx_runtime(object->l_name);
}

/* The drop-in malloc's operators only stand in for the definitions that follow them. */
static bool is_stand_in(const void *function)
{
    return phi_object_find(phi_object_at((uintptr_t)function), "ph_malloc_stats");
}

static void *find_behind(const void *stand_in, const char *name)
{
    void *found = NULL;
    const phi_object *object = phi_object_at((uintptr_t)stand_in);
    while (!found && (object = phi_startup_after(object)))
        found = phi_object_find(object, name);
    return found;
}

/* If the next definition belongs to another malloc, the drop-in's operator calls our malloc. */
static bool is_of_other_malloc(const void *function)
{
    return phi_object_find(phi_object_at((uintptr_t)function), "malloc");
}

/* The runtime's forms call each other, so if the game replaces any, we hook none. */
static void find_runtime(void)
{
    bool is_whole = !phi_startup.malloc_is_replaced;
    for (size_t form = 0; form < PHI_COUNT(names); form++) {
        void *found = runtime[form] = phi_lookup(names[form]);
        if (is_stand_in(found) && is_of_other_malloc(found = find_behind(found, names[form])))
            continue;
        is_whole &= !found || is_runtime(found);
    }
    if (!is_whole)
        memset(runtime, 0, sizeof runtime);
}

void *phi_operator_hook(const char *name, void *real, void *wrap(const char *name, void *real))
{
    static operator_new *const news[NEW_FORMS] = {new_0, new_1, new_2, new_3,
                                                  new_4, new_5, new_6, new_7};
    static bool has_searched;
    if (!has_searched)
        find_runtime();
    has_searched = true;

    for (size_t form = 0; form < PHI_COUNT(names); form++) {
        if (runtime[form] != real || strcmp(names[form], name) != 0)
            continue;
        if (form < NEW_FORMS)
            return (void *)news[form];
        return (void *)(form & FORM_ARRAY ? delete_array : delete_one);
    }
    if (!is_stand_in(real))
        return NULL;

    /* The drop-in forwards to an allocator that has operators but no malloc, so hook that instead.
     */
    void *behind = find_behind(real, name);
    void *wrapper = is_of_other_malloc(behind) ? behind : wrap(name, behind);
    return wrapper == behind ? real : wrapper;
}
