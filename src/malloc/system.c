#include "malloc/system.h"

#include "base/linux.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

static atomic_size_t calls;

static void count(size_t more) { atomic_fetch_add_explicit(&calls, more, memory_order_relaxed); }

/* Returns -errno on failure. */
static long call_with_five(long number, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, long e)
{
    int saved = errno;
    long result = syscall(number, a, b, c, d, e, 0L);
    if (result == -1)
        result = -errno;
    errno = saved;
    count(1);
    return result;
}

/* The last two arguments are those of an anonymous mmap. */
static long call(long number, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)
{
    return call_with_five(number, a, b, c, d, -1);
}

static long call_on_pages(long number, const void *address, size_t bytes, int argument)
{
    size_t before = (uintptr_t)address - phi_page_down((uintptr_t)address);
    return call(number, (uintptr_t)address - before, before + bytes, (uintptr_t)argument, 0);
}

/* In the second quarter of the address space, which the kernel fills last, and as random as the
 * stack's address. */
void *phi_system_unused_address(unsigned attempt)
{
    uint64_t random = ((uintptr_t)&attempt + attempt) * 0x9e3779b97f4a7c15u;
    return (void *)(((uintptr_t)1 << (phi_address_bits() - 2)) +
                    (random >> (66 - phi_address_bits()) & -(uintptr_t)PHI_HUGE_PAGE));
}

static int map(void *address, size_t bytes, unsigned flags)
{
    long result = call(SYS_mmap, (uintptr_t)address, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | flags);
    if (result < 0)
        return (int)result;
    if ((uintptr_t)result == (uintptr_t)address)
        return 0;

    /* Before Linux 4.17 the address is only a hint. */
    phi_system_unmap((void *)result, bytes);
    return -EEXIST;
}

/* Without MAP_NORESERVE, every fork would fail once the space had outgrown the machine's memory,
 * however much of it was free. With it, the kernel no longer refuses a size that it cannot give, so
 * a large one is first mapped without. */
int phi_system_map(void *address, size_t bytes, bool replace)
{
    enum { PLAUSIBLE_BYTES = 256 << 20 };
    if (replace || bytes <= PLAUSIBLE_BYTES)
        return map(address, bytes, MAP_NORESERVE | (replace ? MAP_FIXED : MAP_FIXED_NOREPLACE));
    int error = map(address, bytes, MAP_FIXED_NOREPLACE);
    if (!error && (error = map(address, bytes, MAP_NORESERVE | MAP_FIXED)))
        phi_system_unmap(address, bytes);
    return error;
}

void phi_system_unmap(void *address, size_t bytes) { call_on_pages(SYS_munmap, address, bytes, 0); }

void phi_system_use_huge_pages(void *address, size_t bytes, bool use)
{
    call_on_pages(SYS_madvise, address, bytes, use ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void phi_system_prefault(const void *address, size_t bytes, bool writable)
{
    int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    if (call_on_pages(SYS_madvise, address, bytes, advice) == 0)
        return;

    /* Before Linux 5.14. */
    volatile char *at = (volatile char *)address, *end = at + bytes;
    for (; at < end; at += PHI_MIN_PAGE_BYTES - (uintptr_t)at % PHI_MIN_PAGE_BYTES) {
        if (writable)
            __atomic_fetch_add(at, 0, __ATOMIC_RELAXED);
        else
            (void)*at;
    }
}

bool phi_system_discard(void *address, size_t bytes)
{
    count(1);
    return PHI_SYS(madvise, address, bytes, MADV_DONTNEED) == 0;
}

int phi_system_move(void *to, void *from, size_t bytes)
{
    long result = call_with_five(SYS_mremap, (uintptr_t)from, bytes, bytes,
                                 MREMAP_MAYMOVE | MREMAP_FIXED, (long)to);
    return result < 0 ? (int)result : 0;
}

int phi_system_start_thread(int (*run)(void *), _Atomic uint32_t *state, void *stack_top,
                            uintptr_t thread_pointer)
{
    /* Exactly those of pthread_create, which are all that some sandboxes and emulators allow. */
    enum {
        FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
                CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID
    };
    int saved = errno;
    pid_t id;
    uint64_t mask = phi_signals_block();
    int error =
        clone(run, stack_top, FLAGS, (void *)state, &id, thread_pointer, state) < 0 ? -errno : 0;
    phi_signals_restore(mask);
    errno = saved;
    count(3);
    return error;
}

void phi_system_wake(_Atomic uint32_t *word)
{
    count(1);
    phi_futex_wake(word);
}

bool phi_system_wipe_on_fork(void *address, size_t bytes)
{
    return call_on_pages(SYS_madvise, address, bytes, MADV_WIPEONFORK) == 0;
}

bool phi_system_unlock_symbols(const phi_object *library, bool is_writable)
{
    phi_mem_range symbols = phi_object_symbols(library);
    int protection = phi_object_protection(library, symbols.start);
    return symbols.size && protection &&
           call_on_pages(SYS_mprotect, (const void *)symbols.start, symbols.size,
                         protection | (is_writable ? PROT_WRITE : 0)) == 0;
}

size_t phi_system_memory_bytes(void)
{
    struct sysinfo info = {0};
    return call(SYS_sysinfo, (uintptr_t)&info, 0, 0, 0) ? SIZE_MAX : info.totalram * info.mem_unit;
}

int phi_system_pid(void) { return (int)call(SYS_getpid, 0, 0, 0, 0); }

void phi_system_nap(void)
{
    struct timespec nap = {.tv_nsec = 20000};
    call(SYS_nanosleep, (uintptr_t)&nap, 0, 0, 0);
}

size_t phi_system_calls(void) { return atomic_load_explicit(&calls, memory_order_relaxed); }

void phi_system_say(const char *format, ...)
{
    char line[400] = "panoheap-malloc: ";
    size_t length = sizeof "panoheap-malloc: " - 1;
    int saved = errno;

    /* For plain numbers and strings, vsnprintf neither allocates nor locks. */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + length, sizeof line - length, format, arguments);
    va_end(arguments);
    for (; line[length]; length++)
        if ((unsigned char)line[length] < ' ')
            line[length] = '?';
    line[length] = '\n';
    syscall(SYS_write, STDERR_FILENO, line, length + 1);
    errno = saved;
}

void phi_system_abort(const char *fault, const void *block)
{
    phi_system_say("%s of %p; `panoheap record --guard` shows where", fault, block);
    abort();
}
