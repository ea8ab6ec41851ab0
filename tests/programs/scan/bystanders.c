/* Threads that a scan must not disturb, around 20 frames. Prints what they noticed.
 * With an argument, it first makes itself unreadable. */
#define _GNU_SOURCE
#include <errno.h>
#include <panoheap/marks.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

static atomic_int interruptions, signals_sent, signals_taken;
static atomic_bool is_over;
static int ends[2];

static void *waits(void *which)
{
    int poller = epoll_create1(0);
    sigset_t none;
    sigemptyset(&none);
    for (char byte;;) {
        switch ((long)which) {
        case 0:
            epoll_wait(poller, &(struct epoll_event){0}, 1, -1);
            break;
        case 1:
            sigtimedwait(&none, NULL, &(struct timespec){.tv_sec = 1000});
            break;
        case 2:
            recv(ends[0], &byte, 1, 0);
            break;
        default:
            nanosleep(&(struct timespec){.tv_sec = 1000}, NULL);
        }
        interruptions++;
    }
    return NULL;
}

/* Its children are reachable only through a block that is nearly always being moved. */
static void *resizes(void *unused)
{
    void **table = calloc(100, sizeof *table);
    for (int i = 0; i < 100; i++)
        table[i] = calloc(1, 64);
    for (size_t round = 0; !is_over; round++) {
        table = realloc(table, round % 2 ? 800 : 60000);
        for (volatile int i = 0; i < 300; i++)
            continue;
    }
    for (int i = 0; i < 100; i++)
        free(table[i]);
    free(table);
    return unused;
}

static void *returns(void *block) { return block; }

static void *spawns(void *unused)
{
    while (!is_over) {
        pthread_t thread;
        void *block = malloc(48);
        pthread_create(&thread, NULL, returns, block);
        pthread_join(thread, NULL);
        free(block);
        usleep(200);
    }
    return unused;
}

static void on_signal(int number) { signals_taken += number == SIGRTMIN; }

static void *signals(void *unused)
{
    while (!is_over)
        signals_sent += pthread_kill(pthread_self(), SIGRTMIN) == 0;
    return unused;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "undumpable") == 0)
        prctl(PR_SET_DUMPABLE, 0);
    signal(SIGRTMIN, on_signal);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1000},
               sizeof(struct timeval));
    void *(*const jobs[])(void *) = {resizes, spawns, signals, waits, waits, waits, waits};
    pthread_t threads[7];
    for (long i = 0; i < 7; i++)
        pthread_create(&threads[i], NULL, jobs[i], (void *)(i - 3));

    int changed_errno = 0;
    for (int frame = 0; frame < 20; frame++) {
        usleep(5000);
        errno = EDOM;
        ph_mark_frame();
        changed_errno += errno != EDOM;
    }
    is_over = true;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    printf("interruptions %d, lost signals %d, changed errno %d\n", interruptions,
           signals_sent - signals_taken, changed_errno);
    return 0;
}
