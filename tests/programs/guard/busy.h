/* With BUSY in its environment, a program first frees so many blocks that the guards use slabs. */
#ifndef BUSY_H
#define BUSY_H

#include <stdlib.h>

__attribute__((constructor)) static void be_busy(void)
{
    for (size_t i = getenv("BUSY") ? 60000 : 0; i; i--) {
        void *volatile block = malloc(i % 7 * 16);
        free(block);
    }
}

#endif
