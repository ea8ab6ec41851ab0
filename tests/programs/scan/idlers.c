/* Each thread loses a block of 1000 bytes plus its number, leaves copies of the pointer all over
 * its dead frames, and goes straight on to wait in another way. It also keeps a block, which an
 * optimised build has only in a register that the wait has saved. Prints how many threads wait. */
#define _GNU_SOURCE
#include "machine.h"

#include <linux/futex.h>
#include <panoheap/marks.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

static const struct timespec far = {.tv_sec = 1L << 32};
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static pthread_t threads[64];
static mtx_t c_mutex;
static cnd_t c_condition;
static sem_t never;
static sigset_t signals;
static int ends[2], events, counter, number;
static char buffer[8], *line;
static size_t line_bytes;
static eventfd_t count;
static struct epoll_event event;
static struct iovec vector = {buffer, 1};
static struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
static FILE *streams[2];
static atomic_int waiters[64];

/* A scan ends these with EINTR on aarch64. */
#ifdef __aarch64__
#define AGAIN(call)                                                                                \
    ({                                                                                             \
        while ((call) < 0)                                                                         \
            continue;                                                                              \
        0;                                                                                         \
    })
#else
#define AGAIN(call) call
#endif

#define WAYS(X)                                                                                    \
    X(pause, pause())                                                                              \
    X(sleep, sleep(1000))                                                                          \
    X(usleep, usleep(1000000000))                                                                  \
    X(nanosleep, nanosleep(&far, NULL))                                                            \
    X(clock_nanosleep, clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &far, NULL))                \
    X(thrd_sleep, thrd_sleep(&far, NULL))                                                          \
    X(sem, sem_wait(&never))                                                                       \
    X(sem_timed, sem_timedwait(&never, &far))                                                      \
    X(sem_clock, sem_clockwait(&never, CLOCK_MONOTONIC, &far))                                     \
    X(mutex, pthread_mutex_lock(&held))                                                            \
    X(mutex_timed, pthread_mutex_timedlock(&held, &far))                                           \
    X(rdlock, pthread_rwlock_rdlock(&written))                                                     \
    X(wrlock_timed, pthread_rwlock_timedwrlock(&written, &far))                                    \
    X(cond, pthread_mutex_lock(&mutex) + pthread_cond_wait(&condition, &mutex))                    \
    X(cond_timed, pthread_mutex_lock(&mutex) + pthread_cond_timedwait(&condition, &mutex, &far))   \
    X(cond_clock, pthread_mutex_lock(&mutex) +                                                     \
                      pthread_cond_clockwait(&condition, &mutex, CLOCK_MONOTONIC, &far))           \
    X(cnd, mtx_lock(&c_mutex) + cnd_wait(&c_condition, &c_mutex))                                  \
    X(barrier, pthread_barrier_wait(&barrier))                                                     \
    X(join, pthread_join(threads[0], NULL))                                                        \
    X(join_timed, pthread_timedjoin_np(threads[1], NULL, &far))                                    \
    X(thrd_join, thrd_join(threads[2], NULL))                                                      \
    X(futex, syscall(SYS_futex, &number, FUTEX_WAIT, 0, NULL))                                     \
    X(raw_pause, syscall(PAUSE_CALL, 0, 0, 0, 0))                                                  \
    X(waitpid, waitpid(-1, NULL, 0))                                                               \
    X(waitid, waitid(P_ALL, 0, NULL, WEXITED))                                                     \
    X(sigwait, sigwait(&signals, &number))                                                         \
    X(sigwaitinfo, AGAIN(sigwaitinfo(&signals, NULL)))                                             \
    X(sigsuspend, sigsuspend(&signals))                                                            \
    X(poll, poll(NULL, 0, -1))                                                                     \
    X(poll_timed, poll(NULL, 0, 1000000))                                                          \
    X(ppoll, ppoll(NULL, 0, &far, NULL))                                                           \
    X(select, select(0, NULL, NULL, NULL, NULL))                                                   \
    X(pselect, pselect(0, NULL, NULL, NULL, &far, NULL))                                           \
    X(epoll, AGAIN(epoll_wait(events, &event, 1, -1)))                                             \
    X(read, read(ends[0], buffer, 1))                                                              \
    X(readv, readv(ends[0], &vector, 1))                                                           \
    X(recv, recv(ends[0], buffer, 1, 0))                                                           \
    X(recvmsg, recvmsg(ends[0], &message, 0))                                                      \
    X(eventfd, eventfd_read(counter, &count))                                                      \
    X(fgets, !fgets(buffer, sizeof buffer, streams[0]))                                            \
    X(getline, getline(&line, &line_bytes, streams[1]))

__attribute__((noipa)) static void lose(long way)
{
    waiters[way] = gettid();
    void *volatile copies[128], *block = calloc(1, 1000 + (size_t)way);
    for (size_t i = 0; i < sizeof copies / sizeof *copies; i++)
        copies[i] = block;
}

#define DEFINE(name, wait)                                                                         \
    static void *in_##name(void *way)                                                              \
    {                                                                                              \
        void *kept = malloc(10000);                                                                \
        lose((long)way);                                                                           \
        long result = (wait);                                                                      \
        __asm__ volatile("" : : "r"(kept) : "memory");                                             \
        free(kept);                                                                                \
        return (void *)result;                                                                     \
    }
WAYS(DEFINE)

/* Only the kernel and a scratch register know of this buffer. */
static void *reads_into_block(void *way)
{
    lose((long)way);
    if (read(ends[0], malloc(20000), 1))
        abort();
    return NULL;
}

static void await_sleep(long way)
{
    for (char text[256] = ""; !strstr(text, ") S "); usleep(1000)) {
        snprintf(text, sizeof text, "/proc/self/task/%d/stat", waiters[way]);
        FILE *file = fopen(text, "r");
        if (file && (!fgets(text, sizeof text, file) || fclose(file) != 0))
            abort();
    }
}

int main(void)
{
#define LIST(name, wait) in_##name,
    static void *(*const ways[])(void *) = {WAYS(LIST) reads_into_block};
    pthread_mutex_lock(&held);
    pthread_rwlock_wrlock(&written);
    pthread_barrier_init(&barrier, NULL, 2);
    mtx_init(&c_mutex, mtx_plain);
    cnd_init(&c_condition);
    sem_init(&never, 0, 0);
    sigaddset(&signals, SIGUSR1);
    events = epoll_create1(0);
    counter = eventfd(0, 0);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return 1;
    if (fork() == 0) /* it lives as long as its parent */
        _exit(close(ends[0]) || read(ends[1], buffer, 1));
    streams[0] = fdopen(ends[0], "r");
    streams[1] = fdopen(ends[0], "r");

    long way = 0;
    for (; way < (long)(sizeof ways / sizeof *ways); way++) {
        pthread_create(&threads[way], NULL, ways[way], (void *)way);
        await_sleep(way);
    }
    /* After this first scan, the timed waits are in restart_syscall. */
    ph_mark_point("all wait");
    for (long i = 0; i < way; i++)
        await_sleep(i);
    dprintf(STDOUT_FILENO, "%ld\n", way);
    _exit(0);
}
