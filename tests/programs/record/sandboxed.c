/* sandboxed HOW THREADS ALLOWED...: installs a seccomp filter that kills it for any system call but
 * those with the given numbers, and plays. HOW is prctl, syscall, assembly or strict; with `none`
 * there is no filter. With no threads it plays without a system call. */
#include "cases/case.h"
#include "machine.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <panoheap/marks.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

enum { ALLOWED_MAX = 100, FRAMES = 20, PAGE = 4096, PAGES = 2000 };

static pthread_barrier_t barrier;

KEEPER(keep_one, 1000)

static long install(const char *how, const struct sock_fprog *program)
{
    if (!strcmp(how, "none"))
        return 0;
    if (!strcmp(how, "strict"))
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    if (!strcmp(how, "prctl"))
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program);
    if (!strcmp(how, "syscall")) {
        /* libseccomp makes these two first, to see what the kernel has. */
        syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL);
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, NULL);
        return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, program);
    }
    return raw_syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)program, 0, 0, 0);
}

static void enter_sandbox(const char *how, char **allowed)
{
    struct sock_filter steps[2 * ALLOWED_MAX + 2] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    unsigned short count = 1;
    for (; *allowed && count < 2 * ALLOWED_MAX; allowed++) {
        steps[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, atoi(*allowed), 0, 1);
        steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    }
    steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (install(how, &(struct sock_fprog){count, steps}) != 0)
        err(77, "seccomp");
}

static void *work(void *unused)
{
    keep_one();
    pthread_barrier_wait(&barrier);
    return unused;
}

static void run_threads(int count)
{
    pthread_t threads[count];
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* A stack through a signal frame, and often inside a hook. */
static void on_alarm(int number)
{
    munmap(mmap(NULL, 1, 0, MAP_PRIVATE | MAP_ANON, -1, 0), number);
}

static void churn_under_signals(void)
{
    signal(SIGALRM, on_alarm);
    for (int i = 0; i < 100000; i++) {
        if (i % 1000 == 0)
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20}, NULL);
        free(kept = malloc(3));
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void fork_and_allocate(void)
{
    int status;
    if (fork() == 0) {
        kept = malloc(77);
        _exit(0);
    }
    if (wait(&status) < 0 || status)
        _exit(1);
}

/* Alone in its frame, with a rest on each side for a collector that reads the count late. */
static void touch_pages(void)
{
    char *area = mmap(NULL, PAGES * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    madvise(area, PAGES * PAGE, MADV_NOHUGEPAGE);
    usleep(200000);
    memset(area, 1, PAGES * PAGE);
    ph_mark_frame();
    usleep(200000);
}

int main(int argc, char **argv)
{
    int threads = argc > 2 ? atoi(argv[2]) : 0;
    free(kept = malloc(1));
    enter_sandbox(argv[1], argv + 3);
    for (int frame = 0; frame < FRAMES; frame++) {
        keep_one();
        ph_mark_frame();
    }
    if (threads) {
        touch_pages();
        run_threads(threads);
        churn_under_signals();
        call(load("./plugin.so", RTLD_NOW), "keep_in_namespace");
        fork_and_allocate();
    }
    if (write(STDOUT_FILENO, "played\n", 7) != 7 || !strcmp(argv[1], "strict"))
        syscall(SYS_exit, 0);
    return 0;
}
