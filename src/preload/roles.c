#include "preload/roles.h"

#include "base/call.h"
#include "base/compiler.h"

#include <string.h>

/* clang-format off */
#define PRESENT(name) {name, PHI_ACTION_PRESENT, 0, 0, 0, 0, 0}
#define LOOKUP(name, subject) {name, PHI_ACTION_LOOKUP, 0, subject, 0, 0, 0}
#define ALLOC(name, call, size, count, alignment)                                                  \
    {name, PHI_ACTION_ALLOC, PHI_CALL_##call, 0, size, count, alignment}
#define STRING(name) {name, PHI_ACTION_ALLOC_STRING, PHI_CALL_MALLOC, 0, 0, 0, 0}
#define REALLOC(name, subject, size, count)                                                        \
    {name, PHI_ACTION_REALLOC, PHI_CALL_REALLOC, subject, size, count, 0}
#define FREE(name, call) {name, PHI_ACTION_FREE, PHI_CALL_##call, 1, 0, 0, 0}
#define GUARDED(name, what) {name, PHI_ACTION_GUARDED, PHI_GUARDED_##what, 0, 0, 0, 0}

#define STANDARD(prefix)                                                                           \
    ALLOC(prefix "malloc", MALLOC, 1, 0, 0), ALLOC(prefix "calloc", CALLOC, 2, 1, 0),              \
    REALLOC(prefix "realloc", 1, 2, 0), FREE(prefix "free", FREE), FREE(prefix "cfree", FREE),     \
    ALLOC(prefix "memalign", MEMALIGN, 2, 0, 1),                                                   \
    ALLOC(prefix "aligned_alloc", ALIGNED_ALLOC, 2, 0, 1),                                         \
    ALLOC(prefix "valloc", VALLOC, 1, 0, 0), ALLOC(prefix "pvalloc", PVALLOC, 1, 0, 0),            \
    {prefix "posix_memalign", PHI_ACTION_ALLOC_INTO, PHI_CALL_POSIX_MEMALIGN, 1, 3, 0, 2}

/* mimalloc repeats these with a heap as the first argument. */
#define MIMALLOC(prefix, n)                                                                        \
    ALLOC(prefix "malloc_small", MALLOC, (n) + 1, 0, 0),                                           \
    ALLOC(prefix "zalloc", CALLOC, (n) + 1, 0, 0),                                                 \
    ALLOC(prefix "mallocn", MALLOC, (n) + 2, (n) + 1, 0),                                          \
    ALLOC(prefix "malloc_aligned", MEMALIGN, (n) + 1, 0, (n) + 2),                                 \
    ALLOC(prefix "malloc_aligned_at", MALLOC, (n) + 1, 0, 0),                                      \
    ALLOC(prefix "zalloc_aligned", MEMALIGN, (n) + 1, 0, (n) + 2),                                 \
    ALLOC(prefix "zalloc_aligned_at", CALLOC, (n) + 1, 0, 0),                                      \
    ALLOC(prefix "calloc_aligned", MEMALIGN, (n) + 2, (n) + 1, (n) + 3),                           \
    ALLOC(prefix "calloc_aligned_at", CALLOC, (n) + 2, (n) + 1, 0),                                \
    STRING(prefix "strdup"), STRING(prefix "strndup"),                                             \
    REALLOC(prefix "reallocn", (n) + 1, (n) + 3, (n) + 2),                                         \
    REALLOC(prefix "reallocf", (n) + 1, (n) + 2, 0),                                               \
    REALLOC(prefix "rezalloc", (n) + 1, (n) + 2, 0),                                               \
    REALLOC(prefix "recalloc", (n) + 1, (n) + 3, (n) + 2),                                         \
    REALLOC(prefix "realloc_aligned", (n) + 1, (n) + 2, 0),                                        \
    REALLOC(prefix "realloc_aligned_at", (n) + 1, (n) + 2, 0),                                     \
    REALLOC(prefix "rezalloc_aligned", (n) + 1, (n) + 2, 0),                                       \
    REALLOC(prefix "rezalloc_aligned_at", (n) + 1, (n) + 2, 0),                                    \
    REALLOC(prefix "recalloc_aligned", (n) + 1, (n) + 3, (n) + 2)

/* Every form of new and delete; the suffixes are for nothrow, alignment and size. */
#define OPERATORS(new, delete, NEW, DELETE, nothrow, aligned, sized)                               \
    ALLOC(new, NEW, 1, 0, 0), ALLOC(new nothrow, NEW, 1, 0, 0), ALLOC(new aligned, NEW, 1, 0, 2),  \
    ALLOC(new aligned nothrow, NEW, 1, 0, 2), FREE(delete, DELETE), FREE(delete nothrow, DELETE),  \
    FREE(delete aligned, DELETE), FREE(delete aligned nothrow, DELETE),                            \
    FREE(delete sized, DELETE), FREE(delete sized aligned, DELETE)
/* clang-format on */

static const phi_role roles[] = {
    PRESENT("SDL_GL_SwapBuffers"),
    PRESENT("SDL_Flip"),
    PRESENT("SDL_UpdateRect"),
    PRESENT("SDL_UpdateRects"),
    PRESENT("SDL_GL_SwapWindow"),
    PRESENT("SDL_RenderPresent"),
    PRESENT("SDL_UpdateWindowSurface"),
    PRESENT("SDL_UpdateWindowSurfaceRects"),
    PRESENT("glXSwapBuffers"),
    PRESENT("glXSwapBuffersMscOML"),
    PRESENT("eglSwapBuffers"),
    PRESENT("eglSwapBuffersWithDamageKHR"),
    PRESENT("eglSwapBuffersWithDamageEXT"),
    PRESENT("vkQueuePresentKHR"),

    LOOKUP("glXGetProcAddress", 1),
    LOOKUP("glXGetProcAddressARB", 1),
    LOOKUP("eglGetProcAddress", 1),
    LOOKUP("SDL_GL_GetProcAddress", 1),
    LOOKUP("SDL_EGL_GetProcAddress", 1),
    LOOKUP("vkGetInstanceProcAddr", 2),
    LOOKUP("vkGetDeviceProcAddr", 2),

    STANDARD(""),
    STANDARD("__libc_"),
    OPERATORS("_Znwm", "_ZdlPv", NEW, DELETE, "RKSt9nothrow_t", "St11align_val_t", "m"),
    OPERATORS("_Znam", "_ZdaPv", NEW_ARRAY, DELETE_ARRAY, "RKSt9nothrow_t", "St11align_val_t", "m"),

    ALLOC("mallocx", MALLOC, 1, 0, 0),
    REALLOC("rallocx", 1, 2, 0),
    {"xallocx", PHI_ACTION_EXPAND, PHI_CALL_REALLOC, 1, 2, 0, 0},
    FREE("dallocx", FREE),
    FREE("sdallocx", FREE_SIZED),

    STANDARD("mi_"),
    MIMALLOC("mi_", 0),
    MIMALLOC("mi_heap_", 1),
    ALLOC("mi_heap_malloc", MALLOC, 2, 0, 0),
    ALLOC("mi_heap_calloc", CALLOC, 3, 2, 0),
    REALLOC("mi_heap_realloc", 2, 3, 0),
    ALLOC("mi_zalloc_small", CALLOC, 1, 0, 0),
    REALLOC("mi_expand", 1, 2, 0),
    REALLOC("mi_reallocarray", 1, 3, 2),
    ALLOC("mi_new", NEW, 1, 0, 0),
    ALLOC("mi_new_nothrow", NEW, 1, 0, 0),
    ALLOC("mi_new_aligned", NEW, 1, 0, 2),
    ALLOC("mi_new_aligned_nothrow", NEW, 1, 0, 2),
    ALLOC("mi_new_n", NEW_ARRAY, 2, 1, 0),
    REALLOC("mi_new_realloc", 1, 2, 0),
    REALLOC("mi_new_reallocn", 1, 3, 2),
    FREE("mi_free_size", FREE_SIZED),
    FREE("mi_free_size_aligned", FREE_SIZED),
    FREE("mi_free_aligned", FREE),
    {"mi_heap_destroy", PHI_ACTION_DESTROY, PHI_CALL_FREE, 1, 0, 0, 0},

    STANDARD("tc_"),
    ALLOC("tc_malloc_skip_new_handler", MALLOC, 1, 0, 0),
    FREE("tc_free_sized", FREE_SIZED),
    OPERATORS("tc_new", "tc_delete", NEW, DELETE, "_nothrow", "_aligned", "_sized"),
    OPERATORS("tc_newarray", "tc_deletearray", NEW_ARRAY, DELETE_ARRAY, "_nothrow", "_aligned",
              "_sized"),

    REALLOC("reallocf", 1, 2, 0),
    REALLOC("mi__expand", 1, 2, 0),
    REALLOC("mi_aligned_recalloc", 1, 3, 2),
    REALLOC("mi_aligned_offset_recalloc", 1, 3, 2),
    REALLOC("mi_recalloc_aligned_at", 1, 3, 2),
    REALLOC("mi_heap_recalloc_aligned_at", 2, 4, 3),
    FREE("vfree", FREE),

    GUARDED("malloc_usable_size", SIZE),
    GUARDED("malloc_size", SIZE),
    GUARDED("sallocx", SIZE),
    GUARDED("mi_usable_size", SIZE),
    GUARDED("mi_malloc_size", SIZE),
    GUARDED("mi_malloc_usable_size", SIZE),
    GUARDED("tc_malloc_size", SIZE),
    GUARDED("MallocExtension_GetAllocatedSize", SIZE),
    GUARDED("mprotect", PROTECT),
    GUARDED("pkey_mprotect", PROTECT),
    GUARDED("sigaction", SIGACTION),
    GUARDED("__sigaction", SIGACTION),
    GUARDED("signal", SIGNAL),
    GUARDED("bsd_signal", SIGNAL),
    GUARDED("sysv_signal", SIGNAL),
    GUARDED("__sysv_signal", SIGNAL),
    GUARDED("sigset", SIGNAL),
    GUARDED("sigprocmask", MASK),
    GUARDED("pthread_sigmask", MASK),
};

/* A large game imports tens of thousands of names, so they are looked up by a hash of their first
 * letters. The first use is at start-up, before any second thread. */
enum { SLOTS = 2048, HASHED_LETTERS = 20 };

static uint16_t slots[SLOTS]; /* an index into `roles`, plus 1 */

static unsigned hash(const char *name)
{
    uint32_t value = 0;
    for (unsigned i = 0; i < HASHED_LETTERS && name[i]; i++)
        value = value * 31 + (unsigned char)name[i];
    return (value * 0x9e3779b1u >> 16) % SLOTS;
}

static void fill_slots(void)
{
    for (size_t i = 0; i < PHI_COUNT(roles); i++) {
        unsigned at = hash(roles[i].name);
        while (slots[at])
            at = (at + 1) % SLOTS;
        slots[at] = (uint16_t)(i + 1);
    }
}

const phi_role *phi_role_of(const char *name)
{
    static bool is_filled;
    if (!is_filled)
        fill_slots();
    is_filled = true;
    for (unsigned at = hash(name); slots[at]; at = (at + 1) % SLOTS)
        if (strcmp(roles[slots[at] - 1].name, name) == 0)
            return &roles[slots[at] - 1];
    return NULL;
}
