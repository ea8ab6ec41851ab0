/* A game of 20 frames for `replay`. Each frame, a short thread makes blocks that the main thread
 * resizes and frees. Frame 7 holds 24 MiB. The sizes are odd, so that spy.c can tell them. */
#include <panoheap/marks.h>

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCKS = 3000 };

static void *blocks[BLOCKS];

static void *make_blocks(void *unused)
{
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = i % 3 == 0 ? malloc(1001) : i % 3 == 1 ? calloc(17, 59) : memalign(128, 1005);
    return unused;
}

static int free_in_a_child(void)
{
    make_blocks(NULL);
    if (fork() != 0)
        return wait(NULL) < 0;
    for (int i = 0; i < BLOCKS; i++)
        free(realloc(blocks[i], 1007));
    for (int i = 0; i < BLOCKS; i++)
        free(malloc(8));
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "fork") == 0)
        return free_in_a_child();
    for (int frame = 1; frame <= 20; frame++) {
        pthread_t thread;
        pthread_create(&thread, NULL, make_blocks, NULL);
        pthread_join(thread, NULL);
        for (int i = 0; i < BLOCKS; i++)
            free(realloc(blocks[i], 1007));
        if (frame == 7)
            free(malloc(24 << 20));
        if (frame == 12)
            free(malloc(1009));
        ph_mark_frame();
    }
    return 0;
}
