// about: Allocates far more than a ring holds with a cancellation pending, which no allocation may act on.
// exit: 0
// live: keep_before_cancel 1 66
// calls: churn 1200000
#include "case.h"

KEEPER(keep_before_cancel, 66)

NOINLINE static void churn(void)
{
    kept = malloc(32);
    free(kept);
    kept = NULL;
}

static void *work(void *unused)
{
    pthread_cancel(pthread_self());
    for (int i = 0; i < 1200000; i++)
        churn();
    keep_before_cancel();
    pthread_testcancel();
    return unused;
}

int main(void)
{
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, &result);
    return result != PTHREAD_CANCELED;
}
