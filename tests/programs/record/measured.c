/* Known times, mappings, faults and thread names. Its allocator is slow.c. */
#include "cases/case.h"

#include <panoheap/marks.h>
#include <sys/prctl.h>

enum { MIB = 1 << 20, SLOW_TO_ALLOCATE = 7001, SLOW_TO_FREE = 7002 };

NOINLINE static void allocate_slowly(void) { kept = malloc(SLOW_TO_ALLOCATE); }

NOINLINE static void free_slowly(void *block)
{
    free(block);
    kept = NULL;
}

static void *name_and_allocate(void *unused)
{
    prctl(PR_SET_NAME, "loader");
    kept = malloc(1);
    pthread_setname_np(pthread_self(), "mixer");
    kept = malloc(2);
    return unused;
}

static char *map(size_t size)
{
    char *area = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(area, size, MADV_NOHUGEPAGE);
    return area;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, name_and_allocate, NULL);
    pthread_join(thread, NULL);
    ph_mark_frame();

    allocate_slowly();
    ph_mark_frame();

    free_slowly(kept = malloc(SLOW_TO_FREE));
    ph_mark_frame();

    char *area = memset(map(16 * MIB), 1, 16 * MIB);
    usleep(100000);
    ph_mark_frame();

    munmap(area, 4 * MIB);
    kept = mremap(area + 4 * MIB, 12 * MIB, 20 * MIB, MREMAP_MAYMOVE);
    int file = memfd_create("not anonymous", 0);
    kept = mremap(mmap(NULL, MIB, PROT_READ, MAP_SHARED, file, 0), MIB, 2 * MIB, MREMAP_MAYMOVE);
    ph_mark_frame();
    return 0;
}
