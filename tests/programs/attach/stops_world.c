/* A garbage collector that has stopped a thread by signal inside malloc's only arena. It goes on
 * once the main thread waits for that arena, which only panoheap makes it do. Then it needs that
 * thread: to stop too in the mode "signal", and to do some marking in the mode "worker". */
#include "running.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

enum { SUSPEND = SIGUSR1, COLLECT = SIGUSR2, MARKS = 3 };

static pthread_t main_thread;
static atomic_int stopped, marks_due, is_over;
static _Atomic uintptr_t stopped_at;
static int uses_signal;

static void on_suspend(int number)
{
    (void)number;
    int saved_errno = errno;
    stopped_at = (uintptr_t)__builtin_frame_address(0);
    stopped++;
    while (!is_over)
        usleep(1000);
    errno = saved_errno;
}

static ssize_t suspend_in_write(void *cookie, const char *text, size_t bytes)
{
    (void)cookie, (void)text;
    if (!is_over)
        raise(SUSPEND);
    return (ssize_t)bytes;
}

/* malloc_stats prints while it holds the arena. */
static void *hold_arena(void *unused)
{
    malloc_stats();
    return unused;
}

static int main_thread_waits_for_lock(void)
{
    char text[16] = "";
    int fd = open("/proc/self/syscall", O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
    return atoi(text) == SYS_futex;
}

/* On a busy machine that wait may be over, and loading set aside, before we look. */
static int has_long_been_traced(void)
{
    static int times;
    char text[512] = "";
    int fd = open("/proc/self/status", O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
    return !strstr(text, "TracerPid:\t0\n") && ++times > 3000;
}

/* In a handler, so that this thread is not the one that is borrowed. */
static void on_collect(int number)
{
    (void)number;
    marks_due = 0;
    while (!flags->laps || !(main_thread_waits_for_lock() || has_long_been_traced()))
        usleep(1000);
    if (uses_signal)
        pthread_kill(main_thread, SUSPEND);
    else
        marks_due = MARKS;
    while (uses_signal ? stopped < 2 : marks_due)
        usleep(1000);
    is_over = 1;
}

static void *collect(void *unused)
{
    while (!stopped)
        usleep(1000);
    raise(COLLECT);
    return unused;
}

/* errno, a vector register and those that calls preserve change as it goes, so that stale ones
 * would show. */
static void work(void)
{
    register int64_t r12 __asm__("r12") = 0, r13 __asm__("r13") = 0, r14 __asm__("r14") = 0,
                         r15 __asm__("r15") = 0;
    double sum = 0;
    errno = 0;
    for (int64_t count = 0; flags->laps++, !flags->ends; count++) {
        CHECK(*(volatile int *)&errno == (int)count && sum == (double)count);
        *(volatile int *)&errno = (int)(count + 1);
        sum += 1;
        __asm__ volatile("" : "+r"(r12), "+r"(r13), "+r"(r14), "+r"(r15));
        CHECK(r12++ == count && r13++ == count && r14++ == count && r15++ == count);
        if (marks_due)
            marks_due--;
    }
}

static void sleep_until_the_end(void)
{
    while (goes_on())
        CHECK(usleep(1000) == 0 || errno == EINTR);

    /* A collector scans from there to the stack's base. */
    CHECK((uintptr_t)__builtin_frame_address(0) - stopped_at < 64 << 10);
}

int main(int count, char **arguments)
{
    CHECK(count == 3 && mallopt(M_ARENA_MAX, 1));
    open_flags(arguments[1]);
    uses_signal = strcmp(arguments[2], "signal") == 0;
    main_thread = pthread_self();
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = suspend_in_write});
    setbuf(stderr, NULL);
    signal(SUSPEND, on_suspend);
    signal(COLLECT, on_collect);
    pthread_t collector, holder;
    marks_due = 1;
    CHECK(pthread_create(&collector, NULL, collect, NULL) == 0);
    CHECK(pthread_create(&holder, NULL, hold_arena, NULL) == 0);
    while (marks_due)
        usleep(1000);

    /* dprintf may allocate. */
    flags->laps++;
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
    if (uses_signal)
        sleep_until_the_end();
    else
        work();
    CHECK(is_over && pthread_join(collector, NULL) == 0 && pthread_join(holder, NULL) == 0);
    return finish();
}
