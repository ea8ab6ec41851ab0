/* What happens to a level's memory when the level ends. */
#include "scenario.h"

#include <dirent.h>
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define EVENTUALLY(fact)                                                                           \
    for (int waits = 0; !(fact); waits++, usleep(20000))                                           \
    CHECK(waits < 2000 && #fact)

static char *blocks[1 << 18];
static size_t count, start_bytes;

static void load(size_t bytes)
{
    uint64_t seed = 1;
    for (count = 0; bytes > MIB; count++) {
        size_t size = 1 + mixed_size(&seed);
        blocks[count] = filled(size, (int)count);
        bytes -= size;
    }
}

/* In no order, so that what stays in the bins is scattered. */
static void *unload(void *survivors_one_in)
{
    for (size_t i = 0; i < count; i++) {
        size_t at = i * 1000003 % count;
        if (!survivors_one_in || at % (uintptr_t)survivors_one_in)
            free(blocks[at]);
    }
    return NULL;
}

static long thread_count(void) { return status_number("Threads:"); }
static bool is_back(size_t bytes) { return resident_bytes() < start_bytes + bytes; }

static void goes_back_without_a_call(void)
{
    for (int level = 0; level < 2; level++) {
        load(128 * MIB);
        unload(NULL);
        EVENTUALLY(is_back(12 * MIB));
        EVENTUALLY(thread_count() == 1);
    }
    CHECK(ph_malloc_stats().returned_bytes > 200 * MIB);
}

static void check_survivors(void)
{
    for (size_t i = 0; i < count; i += 500)
        CHECK(*blocks[i] == (char)i);
}

/* They are enough to keep every region from falling empty. */
static void goes_back_around_survivors(void)
{
    load(128 * MIB);
    unload((void *)500);
    EVENTUALLY(is_back(16 * MIB));
    check_survivors();
}

static void malloc_trim_reaches_around_survivors(void)
{
    load(128 * MIB);
    unload((void *)500);
    CHECK(!is_back(64 * MIB) && malloc_trim(0) == 1 && is_back(16 * MIB) && malloc_trim(0) == 0);
    check_survivors();
}

/* By then the holes between them, of less than a page each, have been looked at and left. */
static void goes_back_when_the_survivors_end(void)
{
    for (size_t size = 256; size <= 320; size += 64) {
        char **level = NULL;
        for (size_t i = 0; i < 48 * MIB / size; i++) {
            char **block = filled(size, 1);
            *block = (char *)level;
            if (i % 12)
                level = block;
            else
                blocks[count++] = (char *)block;
        }
        for (char **next; level; level = next) {
            next = (char **)*level;
            free(level);
        }
    }
    malloc_trim(0);
    for (size_t i = 0; i < count; i++)
        if (i % 1400) /* so that about every other region falls empty */
            free(blocks[i]);
    EVENTUALLY(is_back(8 * MIB));
}

static void goes_back_when_another_thread_frees(void)
{
    load(28 * MIB);
    pthread_join(start_thread(unload, 0), NULL);
    EVENTUALLY(is_back(6 * MIB));
}

static void a_small_part_goes_back_too(void)
{
    void *kept = filled(96 * MIB, 1);
    free(filled(16 * MIB, 1));
    EVENTUALLY(is_back(100 * MIB));
    free(kept);
}

static void goes_back_in_a_forked_child(void)
{
    void *level = filled(32 * MIB, 1);
    free(filled(32 * MIB, 1));
    pid_t child = fork();
    if (child == 0) {
        free(level);
        EVENTUALLY(is_back(12 * MIB));
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* The gaps are too often in use to go back for any other reason. */
static void gaps_go_back_while_larger_blocks_load(void)
{
    for (size_t i = 0; i < 128; i++)
        CHECK(blocks[i] = malloc(MIB));
    for (size_t loads = 0; ph_malloc_stats().returned_bytes < 16 * MIB; loads++, usleep(20000)) {
        for (size_t i = 0; i < 128; i += 2)
            blocks[i] = loads ? malloc(MIB) : blocks[i];
        for (size_t i = 0; i < 128; i += 2)
            free(blocks[i]);
        CHECK(loads < 20 && malloc(32 * MIB));
    }
}

static void starts_no_thread(void)
{
    const char *level = getenv("LEVEL_MIB");
    load((level ? strtoul(level, NULL, 10) : 64) * MIB);
    unload(NULL);
    CHECK(thread_count() == 1 && ph_malloc_stats().returned_bytes == 0);
}

static void the_thread_takes_no_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    errno = EDOM;
    free(filled(32 * MIB, 1));
    CHECK(errno == EDOM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR1);
    EVENTUALLY(is_back(12 * MIB));
    CHECK(sigwaitinfo(&set, NULL) == SIGUSR1);
}

static void on_clone(uint32_t action)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                  &(struct sock_fprog){COUNT(code), code}) == 0);
}

static void a_refused_thread_is_done_without(void)
{
    on_clone(SECCOMP_RET_ERRNO | EPERM);
    errno = EDOM;
    starts_no_thread();
    CHECK(errno == EDOM && malloc_trim(0) == 1 && is_back(12 * MIB));
}

/* A thread that is there ends first, although it has work left. */
static void a_filter_that_kills_finds_no_thread(void)
{
    free(filled(32 * MIB, 1));
    on_clone(SECCOMP_RET_KILL_PROCESS);
    size_t returned_bytes = ph_malloc_stats().returned_bytes;
    EVENTUALLY(thread_count() == 1);
    free(filled(32 * MIB, 1));
    CHECK(thread_count() == 1 && ph_malloc_stats().returned_bytes == returned_bytes);
    CHECK(malloc_trim(0) == 1);
    CHECK(prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER && prctl(-1) == -1 && errno == EINVAL);
}

static void goes_back_under_a_filter(void)
{
    on_clone(SECCOMP_RET_ALLOW);
    free(filled(32 * MIB, 1));
    EVENTUALLY(is_back(12 * MIB));
}

static void goes_back_when_blocks_shrink(void)
{
    for (size_t i = 0; i < 400; i++)
        blocks[i] = filled(200000, 1);
    for (size_t i = 0; i < 400; i++)
        CHECK(blocks[i] = realloc(blocks[i], 100));
    EVENTUALLY(is_back(12 * MIB));
}

static bool has_ordinary_thread(const cpu_set_t *all_cores)
{
    free(filled(32 * MIB, 1));
    bool found = false;
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; (entry = readdir(threads));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        cpu_set_t cores;
        found |= id && id != getpid() && sched_getscheduler(id) == SCHED_OTHER &&
                 sched_getaffinity(id, sizeof cores, &cores) == 0 && CPU_EQUAL(&cores, all_cores);
    }
    closedir(threads);
    return found;
}

/* The priority needs a privilege, and is left out without it. */
static void the_thread_leaves_its_starters_core_and_priority(void)
{
    cpu_set_t all_cores, one = {0};
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_getaffinity(0, sizeof all_cores, &all_cores) == 0);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    EVENTUALLY(has_ordinary_thread(&all_cores));
}

/* The allocator makes its system calls through this. With $MREMAP it acts as an older kernel, which
 * unmaps the target and only then finds that the source is several mappings; or as a sandbox. */
long syscall(long number, ...)
{
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < COUNT(a); i++)
        a[i] = va_arg(arguments, long);
    va_end(arguments);

    static unsigned moves;
    const char *mode = number == SYS_mremap ? getenv("MREMAP") : NULL;
    if (mode && strcmp(mode, "refused") == 0) {
        errno = EPERM;
        return -1;
    }
    if (mode && (a[1] > 3 * (long)MIB || (strcmp(mode, "stuck") == 0 && moves++ % 20 > 3))) {
        munmap((void *)a[4], a[2]);
        errno = EFAULT;
        return -1;
    }
    long (*next)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return next(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static void grown_buffers_keep_their_contents(void)
{
    enum { STEP = 100000, STEPS = 320 };
    char *buffers[2] = {0};
    for (size_t step = 0; step < STEPS; step++) {
        for (size_t i = 0; i < COUNT(buffers); i++) {
            CHECK(buffers[i] = realloc(buffers[i], (step + 1) * STEP));
            memset(buffers[i] + step * STEP, (int)(step + i), STEP);
        }
    }
    for (size_t i = 0; i < COUNT(buffers) * STEPS; i++)
        CHECK(is_filled(buffers[i % 2] + i / 2 * STEP, STEP, (unsigned char)(i / 2 + i % 2)));
    printf("peak_mib=%ld\n", status_number("VmHWM:") / 1024 - (long)(start_bytes / MIB));

    /* The places that they have left are zero, and usable. */
    for (int i = 0; i < 32; i++) {
        char *block = calloc(1, MIB);
        CHECK(is_filled(block, MIB, 0));
        block[MIB - 1] = 1;
    }
    ph_malloc_counts counts = ph_malloc_stats();
    CHECK(counts.used_bytes <= counts.held_bytes && counts.held_bytes <= counts.mapped_bytes);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {
        SCENARIO(goes_back_without_a_call),
        SCENARIO(goes_back_around_survivors),
        SCENARIO(malloc_trim_reaches_around_survivors),
        SCENARIO(goes_back_when_the_survivors_end),
        SCENARIO(goes_back_when_another_thread_frees),
        SCENARIO(a_small_part_goes_back_too),
        SCENARIO(goes_back_in_a_forked_child),
        SCENARIO(gaps_go_back_while_larger_blocks_load),
        SCENARIO(starts_no_thread),
        SCENARIO(the_thread_takes_no_signal),
        SCENARIO(a_refused_thread_is_done_without),
        SCENARIO(a_filter_that_kills_finds_no_thread),
        SCENARIO(goes_back_under_a_filter),
        SCENARIO(goes_back_when_blocks_shrink),
        SCENARIO(the_thread_leaves_its_starters_core_and_priority),
        SCENARIO(grown_buffers_keep_their_contents),
    };
    memset(blocks, 0, sizeof blocks);
    start_bytes = resident_bytes();
    return run_scenario(all, COUNT(all), argc > 1 ? argv[1] : NULL);
}
