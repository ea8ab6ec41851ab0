// about: The main thread ends, and another goes on long after the process looks like a zombie.
// exit: 0
// live: keep_after_main 30 3000
#include "case.h"

KEEPER(keep_after_main, 100)

static void *work(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    for (int i = 0; i < 30; i++) {
        usleep(10000);
        keep_after_main();
    }
    return NULL;
}

int main(void)
{
    static pthread_t self, thread;
    self = pthread_self();
    pthread_create(&thread, NULL, work, &self);
    pthread_exit(NULL);
}
