/* A library whose fork handlers allocate, as do those of TLS and thread-pool libraries. */
#include "cases/case.h"

static void *volatile saved;

KEEPER(keep_in_handler, 30)

static void save(void) { saved = malloc(20); }
static void drop(void) { free(saved); }

static void drop_and_restart(void)
{
    drop();
    keep_in_handler();
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(save, drop, drop_and_restart);
}
