/* The C entry points, with glibc's answers in the corner cases. */
#include "malloc/background.h"
#include "malloc/glibc.h"
#include "malloc/new.h"
#include "malloc/pool.h"
#include "malloc/release.h"
#include "malloc/sweep.h"
#include "malloc/system.h"
#include "malloc/thread.h"

#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/prctl.h>

/* Defines the exported `name` as an alias, so that this file can refer to its own version. */
#define EXPORT(name, own) PHI_EXPORT extern __typeof__(own)(name) __attribute__((alias(#own)));

static size_t calls_at_start;

static void *fail(int error)
{
    errno = error;
    return NULL;
}

static void *own_malloc(size_t size) { return phi_malloc(size); }
static void own_free(void *block) { phi_free(block); }

static void *own_calloc(size_t count, size_t item_bytes)
{
    size_t size;
    return __builtin_mul_overflow(count, item_bytes, &size) ? fail(ENOMEM)
                                                            : phi_malloc_zeroed(size);
}

static void *own_realloc(void *block, size_t size)
{
    if (!block)
        return phi_malloc(size);
    if (PHI_LIKELY(size))
        return phi_realloc(block, size);
    phi_free(block);
    return NULL;
}

/* An alignment that is no power of two is rounded up. */
static void *own_memalign(size_t align, size_t size)
{
    if (align <= PHI_CLASS_STEP)
        return phi_malloc(size);
    if (align > SIZE_MAX / 2 + 1)
        return fail(EINVAL);
    return phi_malloc_aligned(size, (size_t)2 << (63 - __builtin_clzl(align - 1)));
}

static int own_posix_memalign(void **result, size_t align, size_t size)
{
    if (align < sizeof(void *) || (align & (align - 1)))
        return EINVAL;
    void *block = own_memalign(align, size);
    if (!block)
        return ENOMEM;
    *result = block;
    return 0;
}

static void *own_valloc(size_t size) { return own_memalign(phi_page_bytes(), size); }

static void *own_pvalloc(size_t size)
{
    size_t rounded = phi_page_up(size);
    return rounded < size ? fail(ENOMEM) : own_valloc(rounded);
}

static size_t own_usable_size(void *block) { return phi_malloc_usable_size(block); }

static void own_free_sized(void *block, size_t size)
{
    (void)size;
    phi_free(block);
}

static void own_free_aligned_sized(void *block, size_t align, size_t size)
{
    (void)align;
    own_free_sized(block, size);
}

static size_t own_trim(size_t budget_bytes)
{
    phi_malloc_tidy(budget_bytes / PHI_SLAB_BYTES);
    return phi_pool_trim(budget_bytes / PHI_UNIT_BYTES, false) * PHI_UNIT_BYTES;
}

/* Gives back all the free memory but `pad` bytes. */
static int own_malloc_trim(size_t pad)
{
    phi_background_pause();
    phi_malloc_tidy(SIZE_MAX);
    ph_malloc_counts counts = phi_pool_counts();
    size_t spare = counts.held_bytes - PHI_MIN(counts.used_bytes, counts.held_bytes);
    size_t trimmed = spare > pad ? own_trim(pad ? spare - pad : SIZE_MAX) : 0;
    trimmed += spare >= pad ? phi_sweep_heaps(false) : 0;
    phi_background_resume();
    return trimmed > 0;
}

/* Each of libc's names that we replace, and our function. */
/* clang-format off */
#define REPLACEMENTS(X) \
    X(malloc, own_malloc) X(calloc, own_calloc) X(realloc, own_realloc) \
    X(free, own_free) X(cfree, own_free) \
    X(free_sized, own_free_sized) X(free_aligned_sized, own_free_aligned_sized) \
    X(memalign, own_memalign) X(aligned_alloc, own_memalign) X(posix_memalign, own_posix_memalign) \
    X(valloc, own_valloc) X(pvalloc, own_pvalloc) \
    X(malloc_usable_size, own_usable_size) X(malloc_trim, own_malloc_trim)
/* clang-format on */

REPLACEMENTS(EXPORT)
EXPORT(ph_malloc_trim, own_trim)

/* For the recorder, which must tell our blocks from those of an allocator that we displace. */
static size_t own_size_if_ours(void *block) { return phi_malloc_size_if_ours(block); }
EXPORT(panoheap_malloc_size_v1, own_size_if_ours)

/* No system call can tell whether there is a seccomp filter, since the filter may kill for that
 * call too. But however it is installed, an unprivileged process must first give up new privileges.
 */
PHI_EXPORT int prctl(int option, ...)
{
    unsigned long values[4];
    va_list arguments;
    va_start(arguments, option);
    for (size_t i = 0; i < PHI_COUNT(values); i++)
        values[i] = va_arg(arguments, unsigned long);
    va_end(arguments);
    if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP)
        phi_background_forbid();
    return phi_glibc_prctl(option, values);
}

PHI_EXPORT ph_malloc_counts ph_malloc_stats(void)
{
    ph_malloc_counts counts = phi_pool_counts();
    counts.system_calls = phi_system_calls() - calls_at_start;
    return counts;
}

__attribute__((constructor)) static void start(void)
{
#define REPLACEMENT(name, own) {#name, (void (*)(void))(own)},
    static const phi_replacement replacements[] = {REPLACEMENTS(REPLACEMENT)};
    phi_malloc_start();
    phi_glibc_redirect(replacements, PHI_COUNT(replacements));
    phi_new_start();
    phi_new_withdraw_unused();
    phi_background_allow(phi_release_surplus);
    calls_at_start = phi_system_calls();
}

__attribute__((destructor)) static void report(void)
{
    if (!phi_the_space.settings.stats)
        return;
    ph_malloc_counts counts = phi_pool_counts();
    phi_system_say("reserve_bytes=%zu reach_bytes=%zu held_bytes=%zu returned_bytes=%zu "
                   "growths=%zu system_calls=%zu",
                   counts.reserve_bytes, counts.reach_bytes, counts.held_bytes,
                   counts.returned_bytes, counts.growths, phi_system_calls() - calls_at_start);
}
