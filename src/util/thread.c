#include "util/thread.h"

#include "util/message.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

pthread_t phi_start_thread(void *(*run)(void *), void *argument, const char *name)
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        phi_say("cannot start a thread: %s; raise the limit (ulimit -u, -v)", strerror(error));
        _exit(125);
    }
    pthread_setname_np(thread, name);

    /* A batch thread does not preempt the game when it wakes. */
    pthread_setschedparam(thread, SCHED_BATCH, &(struct sched_param){0});
    return thread;
}

bool phi_has_second_core(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) > 1;
}
