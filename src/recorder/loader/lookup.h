/* Symbol lookup as the loader does it, but without dlsym: finds the real functions behind our
 * hooks. */
#ifndef PHI_RECORDER_LOADER_LOOKUP_H
#define PHI_RECORDER_LOADER_LOOKUP_H

#include "base/compiler.h"
#include "base/linux.h"
#include "base/loaded.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);
void __cxa_finalize(void *object);

/* The C library's functions that we replace, and pass on. Those of the last line we only call, but
 * to link them would ask for their versions of glibc 2.34. */
/* clang-format off */
#define PHI_NEXT_FUNCTIONS(X)                                                                      \
    X(malloc) X(calloc) X(realloc) X(reallocarray) X(free)     \
    X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc)                            \
    X(mmap) X(munmap) X(mremap) X(mprotect) X(pkey_mprotect) X(madvise)                            \
    X(execve) X(execvpe) X(execveat) X(fexecve) X(posix_spawn) X(posix_spawnp) X(_Fork) X(_exit)   \
    X(wait) X(waitpid) X(wait3) X(wait4) X(waitid)                                                 \
    X(system) X(popen) X(prctl) X(syscall) X(pthread_setname_np) X(dlsym) X(__cxa_finalize)   \
    X(dlmopen) X(dlinfo) X(pthread_getcpuclockid) X(pthread_mutex_trylock)
/* clang-format on */

#define PHI_NEXT_FIELD(name) __typeof__(name) *(name);

/* The definitions that follow ours. Valid after phi_lookup_ensure. */
extern struct phi_next {
    PHI_NEXT_FUNCTIONS(PHI_NEXT_FIELD)
} phi_next PHI_HIDDEN;

/* The objects that were loaded at start-up, in the order in which names are searched. They are
 * never unloaded, so they can be read without the loader's lock. */
extern struct phi_startup {
    atomic_bool ready;
    bool malloc_is_replaced; /* by the executable, or a library that comes before us */
    bool is_late;            /* `record --pid` loaded us, so we are not among them */
    phi_mem_range loader, recorder;
    phi_mem_range allocator; /* whoever has the next malloc; empty if that is the C library */
    phi_object *self, *libc, *executable, *last;
} phi_startup PHI_HIDDEN;

void phi_lookup_init(void);

PHI_INLINE void phi_lookup_ensure(void)
{
    if (PHI_UNLIKELY(!atomic_load_explicit(&phi_startup.ready, memory_order_acquire)))
        phi_lookup_init();
}

/* The next object of the start-up scope, or NULL. */
static inline phi_object *phi_startup_after(const phi_object *object)
{
    return object == phi_startup.last ? NULL : object->l_next;
}

bool phi_startup_has(const phi_object *object);

/* The first definition in the start-up scope, which may be ours, or a variable; or NULL. */
void *phi_lookup(const char *name);

/* The first definition after ours, or after the executable's if we came late; or NULL. */
void *phi_lookup_next(const char *name);

/* The first definition in an object or any that was loaded after it; or NULL. */
void *phi_lookup_from(const phi_object *object, const char *name);

/* The first definition in an object or what it depends on, breadth first; or NULL.
 * Threads: with the loader's lock held, as in a constructor or inside dl_iterate_phdr. */
void *phi_lookup_below(const phi_object *root, const char *name);

#endif
