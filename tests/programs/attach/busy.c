/* Threads that pass blocks to each other and check them, while others come and go, a library is
 * loaded and unloaded, children are forked, and a timer fires. It frees all that it allocates. */
#include "running.h"

#include <dlfcn.h>
#include <errno.h>
#include <panoheap/marks.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { WORKERS = 10, SLOTS = 256 };

static size_t *slots[SLOTS];

static void exchange(uint64_t *random)
{
    *random = *random * 6364136223846793005u + 1442695040888963407u;
    size_t words = 2 + (*random >> 40) % 400;
    size_t *block = *random >> 63 ? malloc(8 * words) : realloc(calloc(1, 24), 8 * words);
    block[0] = words;
    block[words - 1] = ~words;
    block = __atomic_exchange_n(&slots[(*random >> 30) % SLOTS], block, __ATOMIC_ACQ_REL);
    CHECK(!block || block[block[0] - 1] == ~block[0]);
    free(block);
}

static void *work_briefly(void *seed)
{
    uint64_t random = (uintptr_t)seed;
    for (int i = 0; i < 200; i++)
        exchange(&random);
    return (void *)random;
}

static void *work(void *seed)
{
    while (!flags->ends) {
        seed = work_briefly(seed);
        usleep(2000);
    }
    return NULL;
}

static void *load(void *unused)
{
    while (!flags->ends) {
        void *library = dlopen("libm.so.6", RTLD_LAZY);
        CHECK(library && ((double (*)(double))dlsym(library, "sqrt"))(49) == 7);
        CHECK(dlclose(library) == 0);
        usleep(10000);
    }
    return unused;
}

static void fork_one(void)
{
    pid_t child = fork();
    if (child == 0) {
        free(keep(malloc(100)));
        _exit(7);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

static void tick(int number) { (void)number; }

int main(int argc, char **argv)
{
    (void)argc;
    open_flags(argv[1]);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    pthread_t threads[WORKERS + 1], brief;
    for (uintptr_t i = 0; i <= WORKERS; i++)
        CHECK(pthread_create(&threads[i], NULL, i ? work : load, (void *)i) == 0);
    while (goes_on()) {
        CHECK(pthread_create(&brief, NULL, work_briefly, (void *)flags->laps) == 0);
        pthread_join(brief, NULL);
        if (flags->laps % 16 == 0)
            fork_one();
        usleep(1000);
        ph_mark_frame();
    }
    for (int i = 0; i <= WORKERS; i++)
        pthread_join(threads[i], NULL);
    return finish();
}
