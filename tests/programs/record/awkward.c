/* Does the awkward thing that its argument names. */
#include "cases/case.h"
#include "machine.h"

#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/time.h>

static pthread_barrier_t barrier;

KEEPER(keep_one, 1000)

static void run_threads(int count, void *(*function)(void *), void *argument)
{
    pthread_t threads[count];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], &small, function, argument) != 0)
            errx(1, "cannot start a thread");
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void *stampede(void *unused)
{
    pthread_barrier_wait(&barrier);
    keep_one();
    pthread_barrier_wait(&barrier);
    return unused;
}

static void *free_late(void *block)
{
    usleep(100000);
    free(block);
    keep_one();
    keep_one();
    keep_one();
    return NULL;
}

/* The child's thread gets a stack that is cached, so it is the first there to allocate. */
static void fork_then_thread(void)
{
    run_threads(1, stampede, NULL);
    if (fork() == 0)
        run_threads(1, free_late, kept);
}

/* Keeps one mapping in ten. */
static void *remap(void *unused)
{
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 1000; i++) {
        void *pages = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mremap(pages, 8192, (size_t)1 << 46, 0) != MAP_FAILED)
            errx(1, "a mapping grew beyond belief");
        pages = mremap(pages, 8192, 65536, MREMAP_MAYMOVE);
        if (i % 10)
            munmap(pages, 65536);
    }
    return unused;
}

static volatile sig_atomic_t is_child, forks;

static void fork_now(int number)
{
    (void)number;
    if (!is_child && forks < 30 && (forks++, _Fork() == 0))
        is_child = 1;
}

NOINLINE static void churn(void) { free(kept = malloc(3)); }

/* Each child returns to the call that was interrupted. Prints how many the parent made. */
static void fork_in_handler(void)
{
    long count = 0;
    signal(SIGALRM, fork_now);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (; !is_child && forks < 30; count++)
        churn();
    if (is_child) {
        keep_one();
        _exit(0);
    }
    for (int status; wait(&status) > 0;)
        if (status)
            errx(1, "a child failed");
    printf("%ld\n", count);
}

static void use_plugin_as_daemon(void)
{
    void *plugin = load("./plugin.so", RTLD_NOW);
    if (daemon(0, 1) != 0)
        err(1, "daemon");
    for (int i = 0; i < 100; i++)
        call(plugin, "keep_in_namespace");
}

/* The first call in the raw child comes from its vfork child, whose end looks like its own. */
static void seem_to_end(bool asks)
{
    if (raw_fork() == 0) {
        if (vfork() == 0) {
            churn();
            _exit(0);
        }
        usleep(300000);
        if (asks && fork() == 0)
            _exit(0);
        keep_one();
        _exit(write(STDOUT_FILENO, "ran on\n", 7) < 0);
    }
    wait(NULL);
}

static struct sigaction earlier;

static void pass_on(int number, siginfo_t *info, void *context)
{
    if (earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN)
        earlier.sa_sigaction(number, info, context);
}

/* As a library does that stands in for sigaction itself. */
static void chain_handlers(void)
{
    __typeof__(sigaction) *next = (__typeof__(sigaction) *)dlsym(RTLD_NEXT, "sigaction");
    const int numbers[] = {SIGUSR1, SIGPIPE, SIGTERM};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        next(numbers[i], &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO},
             &earlier);
        raise(numbers[i]);
    }
    keep_one();
}

static int run_shell(const char *how, const char *command)
{
    clearenv();
    return !strcmp(how, "system") ? system(command) : pclose(popen(command, "w"));
}

int main(int argc, char **argv)
{
    const char *what = argv[argc - 1];
    if (argc == 3)
        return run_shell(argv[1], argv[2]) != 0;
    if (!strcmp(what, "stampede"))
        run_threads(2000, stampede, NULL);
    else if (!strcmp(what, "fork_then_thread"))
        fork_then_thread();
    else if (!strcmp(what, "remap"))
        run_threads(4, remap, NULL);
    else if (!strcmp(what, "fork_in_handler"))
        fork_in_handler();
    else if (!strncmp(what, "seem_to_end", 11))
        seem_to_end(what[11]);
    else if (!strcmp(what, "chain_handlers"))
        chain_handlers();
    else if (!strcmp(what, "daemon"))
        use_plugin_as_daemon();
    else
        for (int i = strcmp(what, "many") ? 1 : 1000; i > 0; i--)
            keep_one();
    return 0;
}
