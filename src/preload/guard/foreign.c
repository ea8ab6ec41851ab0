/* The ways to a block that pass by our hooks: an allocator's own functions, and the C library's
 * when they are looked up past us. A guarded block does not start where its allocator thinks, so
 * none of them may ever be given one. */
#include "preload/guard/block.h"

#include "base/call.h"

static bool is_in(const phi_object *object, phi_any_function *real)
{
    return phi_object_at((uintptr_t)real) == object;
}

static size_t size_of(const phi_role *role, const uintptr_t *arguments)
{
    size_t size;
    bool overflows = __builtin_mul_overflow(role->count ? arguments[role->count] : 1,
                                            arguments[role->size], &size);
    return overflows ? SIZE_MAX : size;
}

/* NULL for a block that must come from the function itself: one that a heap or an arena can take
 * away, or whose alignment has an offset. */
static void *allocate(const phi_role *role, const uintptr_t *arguments)
{
    enum { MALLOCX_ALIGN = 63, MALLOCX_ZERO = 64 };
    const char *name = role->name;
    size_t size = size_of(role, arguments), alignment = arguments[role->alignment];
    bool zeroes = role->call == PHI_CALL_CALLOC;
    if (role->call == PHI_CALL_VALLOC || role->call == PHI_CALL_PVALLOC)
        alignment = PHI_PAGE;
    if (role->call == PHI_CALL_PVALLOC && size < SIZE_MAX - PHI_PAGE)
        size = (size + PHI_PAGE - 1) & -(size_t)PHI_PAGE;
    if (role->alignment && alignment < sizeof(void *))
        return NULL;
    if (name[0] == 'm' && strcmp(name, "mallocx") == 0) {
        unsigned flags = (unsigned)arguments[2];
        alignment = (size_t)1 << (flags & MALLOCX_ALIGN);
        return flags > (MALLOCX_ALIGN | MALLOCX_ZERO)
                   ? NULL
                   : phi_guard_allocate(size, alignment, flags & MALLOCX_ZERO);
    }
    if (name[0] == 'm' && name[1] == 'i') {
        if (strstr(name, "_heap_") || strstr(name, "_at"))
            return NULL;
        zeroes |= strstr(name, "zalloc") || strstr(name, "calloc");
    }
    return phi_guard_allocate(size, alignment, zeroes);
}

static uintptr_t call_allocate(const phi_role *role, phi_any_function *real,
                               const uintptr_t *arguments, uintptr_t from)
{
    bool can_guard = role->action != PHI_ACTION_ALLOC_STRING && !phi_guard_thread.is_beneath &&
                     !phi_range_has(phi_scope.allocator, from) &&
                     is_in(phi_guard_real_allocator(), real);
    void *block = can_guard ? allocate(role, arguments) : NULL;
    if (block && role->action == PHI_ACTION_ALLOC_INTO) {
        *(void **)arguments[role->subject] = block;
        return 0;
    }
    if (block)
        return (uintptr_t)block;
    bool may_throw = role->call == PHI_CALL_NEW || role->call == PHI_CALL_NEW_ARRAY;
    return may_throw ? PHI_CALL_WITH(real, arguments) : PHI_BENEATH(PHI_CALL_WITH(real, arguments));
}

static bool is_plain_realloc(const char *name)
{
    size_t length = strlen(name);
    return length >= 7 && strcmp(name + length - 7, "realloc") == 0 && !strstr(name, "_heap_");
}

/* A function with rules of its own is given an unguarded copy to work on. */
static uintptr_t resize_copy(const phi_role *role, phi_any_function *real, uintptr_t *arguments,
                             const phi_guarded *block)
{
    void *copy = PHI_BENEATH(phi_guard_real.calloc(1, block->size));
    if (!copy)
        return 0;
    arguments[role->subject] = (uintptr_t)memcpy(copy, (const void *)block->start, block->size);
    uintptr_t result = PHI_BENEATH(PHI_CALL_WITH(real, arguments));
    arguments[role->subject] = block->start;
    if (result || strstr(role->name, "reallocf"))
        phi_guard_release((void *)block->start, false);
    else
        phi_guard_real_free((uintptr_t)copy);
    return result;
}

static uintptr_t call_resize(const phi_role *role, phi_any_function *real, uintptr_t *arguments)
{
    uintptr_t old = arguments[role->subject];
    size_t size = size_of(role, arguments);
    phi_guarded block;
    void *resized;
    if (phi_guard_find(old, &block) && phi_guarded_state(&block) == PHI_SLOT_LIVE) {
        if (role->action == PHI_ACTION_EXPAND)
            return phi_guard_resize_in_place((void *)old, size);
        if (strstr(role->name, "expand"))
            return phi_guard_resize_in_place((void *)old, size) == size ? old : 0;
        if (!is_plain_realloc(role->name))
            return resize_copy(role, real, arguments, &block);
    }
    if (old && role->action != PHI_ACTION_EXPAND &&
        phi_guard_resize((void *)old, size, is_in(phi_scope.libc, real), &resized))
        return (uintptr_t)resized;
    return PHI_BENEATH(PHI_CALL_WITH(real, arguments));
}

static uintptr_t call_other(const phi_role *role, phi_any_function *real,
                            const uintptr_t *arguments)
{
    phi_guarded block;
    switch (role->call) {
    case PHI_GUARDED_SIZE:
        return phi_guard_find(arguments[1], &block) ? block.size : PHI_CALL_WITH(real, arguments);
    case PHI_GUARDED_PROTECT:
        if (~arguments[3] & (PROT_READ | PROT_WRITE) && arguments[1] % PHI_PAGE == 0 &&
            arguments[2] && !((arguments[1] | arguments[2]) >> 47))
            phi_sweep_avoid(
                (phi_range){arguments[1], (arguments[2] + PHI_PAGE - 1) & -(size_t)PHI_PAGE});
        return PHI_CALL_WITH(real, arguments);
    case PHI_GUARDED_MASK:
        return phi_signals_set_mask(real, arguments);
    default:
        return phi_signals_set_action(role, real, arguments);
    }
}

uintptr_t phi_guard_call(const phi_role *role, phi_any_function *real, uintptr_t *arguments,
                         uintptr_t from)
{
    switch (role->action) {
    case PHI_ACTION_GUARDED:
        return call_other(role, real, arguments);
    case PHI_ACTION_FREE:
        if (arguments[1] && phi_guard_release((void *)arguments[1], is_in(phi_scope.libc, real)))
            return 0;
        return PHI_BENEATH(PHI_CALL_WITH(real, arguments));
    case PHI_ACTION_REALLOC:
    case PHI_ACTION_EXPAND:
        return call_resize(role, real, arguments);
    default:
        return call_allocate(role, real, arguments, from);
    }
}
