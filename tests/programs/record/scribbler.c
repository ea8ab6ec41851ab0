/* scribbler SEED: allocates on several threads and in two children, and writes over the recorder's
 * shared memory on the way. The seed picks what is written, where and when; 0 writes nothing. */
#include "cases/case.h"

#include <panoheap/marks.h>
#include <stdint.h>

enum { FRAMES = 12, THREADS = 3, CALLS = 1000, SEGMENTS_MAX = 32, PAGE = 4096, PAGES_MAX = 4096 };
enum { RANDOM, ZEROS, ONES, ONE_BIT, SMALL_NUMBER, COPY, PATTERNS };
enum { USED_WORD, SESSION_WORD, USED_PAGE, ANYWHERE, PLACES };

typedef struct {
    char *start;
    size_t size;
} segment;

static uint64_t seed;
static segment segments[SEGMENTS_MAX], session;
static size_t segment_count, page_count;
static char *pages[PAGES_MAX]; /* those that are in use */

KEEPER(keep_one, 1000)

static uint64_t pick(uint64_t count)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (seed >> 24) % count;
}

static void add_segment(segment found)
{
    static unsigned char is_resident[1 << 16];
    segments[segment_count++] = found;
    if (found.size > session.size) /* it has the pool of segments */
        session = found;
    size_t count = found.size / PAGE < sizeof is_resident ? found.size / PAGE : sizeof is_resident;
    mincore(found.start, count * PAGE, is_resident);
    for (size_t i = 0; i < count && page_count < PAGES_MAX; i++)
        if (is_resident[i] & 1)
            pages[page_count++] = found.start + i * PAGE;
}

static void find_segments(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    segment_count = page_count = 0;
    for (char line[512], *end; fgets(line, sizeof line, maps) && segment_count < SEGMENTS_MAX;) {
        uintptr_t start = strtoull(line, &end, 16);
        if (strstr(line, "/SYSV"))
            add_segment((segment){(char *)start, strtoull(end + 1, NULL, 16) - start});
    }
    fclose(maps);
}

/* Most words are zero and mean nothing, so this looks for one that is not. */
static char *pick_used_word(char *page)
{
    uint64_t *word = (uint64_t *)page;
    for (int tries = 0; tries < 1000 && !*(word = (uint64_t *)page + pick(PAGE / 8));)
        tries++;
    return (char *)word;
}

static segment pick_place(uint64_t place)
{
    char *page = pages[pick(page_count)];
    if (place == USED_WORD)
        return (segment){pick_used_word(page), 8};
    if (place == SESSION_WORD) {
        char *start = session.start + PAGE * pick(2);
        return (segment){pick(2) ? pick_used_word(start) : start + 8 * pick(96), 8};
    }
    if (place == USED_PAGE) {
        size_t offset = pick(2) * pick(PAGE);
        return (segment){page + offset, 1 + pick(PAGE - offset)};
    }
    segment whole = segments[pick(segment_count)];
    size_t offset = pick(2) * pick(whole.size), room = whole.size - offset;
    return (segment){whole.start + offset, room < 1 << 18 ? room : 1 << 18};
}

static void scribble(uint64_t pattern, segment at)
{
    if (pattern == ZEROS || pattern == ONES)
        memset(at.start, pattern == ONES ? 0xff : 0, at.size);
    else if (pattern == ONE_BIT)
        at.start[pick(at.size)] ^= (char)(1 << pick(8));
    else if (pattern == SMALL_NUMBER)
        memcpy(at.start, &(uint32_t){1 + (uint32_t)pick(4)}, at.size < 4 ? at.size : 4);
    else if (pattern == COPY)
        memmove(at.start, pages[pick(page_count)], at.size < PAGE ? at.size : PAGE);
    else
        for (size_t i = 0; i < at.size; i++)
            at.start[i] = (char)pick(256);
}

NOINLINE static void *churn(void *unused)
{
    for (int i = 0; i < CALLS; i++) {
        void *volatile block = malloc(24);
        block = realloc(block, 40);
        free(block);
    }
    keep_one();
    return unused;
}

static void run_child(char *program)
{
    int status;
    if (fork() == 0) {
        churn(NULL);
        if (program)
            execl(program, program, NULL);
        _exit(0);
    }
    if (wait(&status) < 0 || status)
        errx(1, "a child failed");
}

int main(int argc, char **argv)
{
    if (argc == 1)
        return churn(NULL) != NULL;
    uint64_t number = seed = strtoull(argv[1], NULL, 10);
    uint64_t pattern = number % PATTERNS, place = number / PATTERNS % PLACES;
    uint64_t first = pick(FRAMES), last = pick(2) ? first : FRAMES, count = 1 + pick(2) * pick(20);
    for (uint64_t frame = 0; frame < FRAMES; frame++) {
        pthread_t threads[THREADS];
        find_segments();
        for (int i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, churn, NULL);
        churn(NULL);
        for (uint64_t i = 0; number && frame >= first && frame <= last && i < count; i++)
            scribble(pattern, pick_place(place));
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        if (frame == FRAMES / 2 || frame == FRAMES - 2)
            run_child(frame == FRAMES / 2 ? argv[0] : NULL);
        ph_mark_frame();
    }
    puts("played");
    return 0;
}
