// about: Allocates before the environment exists, in thread teardown, and after the last destructor.
// exit: 0
// live: keep_before_environment 1 11
// live: keep_in_teardown 4 88
// live: borrow_until_teardown 0 0
// live: keep_in_last_flush 1 33
#include "case.h"

KEEPER(keep_before_environment, 11)
KEEPER(keep_in_teardown, 22)
KEEPER(keep_in_last_flush, 33)

__attribute__((section(".preinit_array"),
               used)) static void (*earliest)(void) = keep_before_environment;

static pthread_key_t key;
static int rounds;

NOINLINE static void borrow_until_teardown(void) { pthread_setspecific(key, malloc(500)); }

/* Setting the key again keeps the thread in teardown for all four rounds. */
static void tear_down(void *block)
{
    keep_in_teardown();
    free(block);
    if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS)
        borrow_until_teardown();
}

static void *work(void *unused)
{
    borrow_until_teardown();
    return unused;
}

/* exit flushes streams after every handler and destructor. */
static ssize_t write_last(void *cookie, const char *data, size_t size)
{
    (void)cookie, (void)data;
    keep_in_last_flush();
    return (ssize_t)size;
}

int main(void)
{
    pthread_t thread;
    pthread_key_create(&key, tear_down);
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    fputs("late", fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_last}));
    return 0;
}
