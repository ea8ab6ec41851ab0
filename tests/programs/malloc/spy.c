/* An allocator that says what it saw of replayed.c's calls, and aborts on a free of no live block.
 * With SPY=slow one call takes 150 ms; SPY=crash and SPY=refuse fail in that call.
 * With SPY_COUNT=FILE it is not slow in the third and fourth process, which are the second run. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    size_t size;
    pid_t thread;
    uint32_t live;
} header;

static char arena[1 << 30];
static size_t used;
static int mallocs, callocs, aligned, reallocs, frees, threads, foreign;

static int is_mode(const char *mode)
{
    const char *chosen = getenv("SPY");
    return chosen && strcmp(chosen, mode) == 0;
}

static int is_spared(void)
{
    const char *path = getenv("SPY_COUNT");
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_APPEND, 0600) : -1;
    return fd >= 0 && write(fd, "x", 1) == 1 && (lseek(fd, 0, SEEK_CUR) - 1) / 2 == 1;
}

static pid_t this_thread(void)
{
    static __thread pid_t id __attribute__((tls_model("initial-exec")));
    if (!id) {
        id = gettid();
        threads++;
    }
    return id;
}

static void *take(size_t size, size_t align)
{
    uintptr_t start =
        (uintptr_t)arena + __atomic_fetch_add(&used, size + align + 16, __ATOMIC_SEQ_CST);
    header *block = (header *)((start + sizeof *block + align - 1) & -align);
    block[-1] = (header){size, this_thread(), 1};
    return block;
}

void *malloc(size_t size)
{
    mallocs += size == 1001;
    if (size == 1009 && is_mode("slow") && !is_spared())
        usleep(150000);
    if (size == 1009 && is_mode("crash"))
        abort();
    return size == 1009 && is_mode("refuse") ? NULL : take(size, 16);
}

void *calloc(size_t count, size_t size)
{
    callocs += count * size == 1003;
    return take(count * size, 16);
}

int posix_memalign(void **block, size_t align, size_t size)
{
    aligned += size == 1005 && align == 128;
    *block = take(size, align);
    return 0;
}

void free(void *block)
{
    header *before = (header *)block - 1;
    if (block && before->live-- != 1)
        abort();
    frees += block && before->size == 1007;
}

void *realloc(void *block, size_t size)
{
    void *moved = take(size, 16);
    if (block) {
        const header *before = (header *)block - 1;
        reallocs += size == 1007;
        foreign += size == 1007 && before->thread != this_thread();
        memcpy(moved, block, size < before->size ? size : before->size);
        free(block);
    }
    return moved;
}

__attribute__((destructor)) static void report(void)
{
    if (mallocs)
        fprintf(
            stderr,
            "spy: mallocs=%d callocs=%d aligned=%d reallocs=%d foreign=%d frees=%d threads=%d\n",
            mallocs, callocs, aligned, reallocs, foreign, frees, threads);
}
