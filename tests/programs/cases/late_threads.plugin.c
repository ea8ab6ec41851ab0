#include "case.h"

KEEPER(keep_on_thread, 333)

static void *work(void *unused)
{
    if (pthread_setname_np(pthread_self(), "late") != 0)
        errx(1, "the thread got no name");
    keep_on_thread();
    return unused;
}

void run_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, NULL) != 0 || pthread_join(thread, NULL) != 0)
        errx(1, "the thread did not run");
}
