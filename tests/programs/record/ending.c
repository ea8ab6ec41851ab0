/* usage: ending HOW [overrun] [leak] [twice] [headless] [supervised]
 *                   [run=COMMAND] [then=COMMAND]
 *
 * Plays 20 frames and then ends in the way that HOW names, or by the signal of that number. */
#include "cases/case.h"
#include "machine.h"

#include <panoheap/marks.h>
#include <sys/syscall.h>

static char *volatile name;
static char **words;

static const char *option(const char *prefix)
{
    for (char **word = words + 2; *word; word++)
        if (!strncmp(*word, prefix, strlen(prefix)))
            return *word + strlen(prefix);
    return NULL;
}

NOINLINE static void lose_level(void)
{
    kept = malloc(4321);
    kept = NULL;
}

NOINLINE static void wipe_stack(void)
{
    volatile char stale[1 << 15];
    for (size_t i = 0; i < sizeof stale; i++)
        stale[i] = 0;
}

static void run(const char *command)
{
    if (command && system(command) < 0) // NOLINT(cert-env33-c)
        err(1, "system");
}

/* Returns in the child. The parent allocates more, and then only waits. */
static void supervise(void)
{
    for (int i = 0; i < 2000; i++)
        free(kept = malloc(40));
    if (fork())
        exit(wait(NULL) < 0);
}

static void play(void)
{
    name = malloc(33);
    if (option("leak"))
        lose_level();
    if (option("twice")) {
        free(kept = malloc(7));
        free(kept); // NOLINT(clang-analyzer-unix.Malloc)
    }
    run(option("run="));
    for (int frame = 0; frame < 20; frame++) {
        for (int i = 0; i < 20; i++)
            free(kept = malloc(100));
        if (!option("headless"))
            ph_mark_frame();
    }
    if (option("overrun"))
        name[33] = '!';
}

static void *exit_from_thread(void *unused) { exit(unused != NULL); }

static void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void end(const char *how)
{
    pthread_t thread;
    if (!strcmp(how, "_exit"))
        _exit(0);
    if (!strcmp(how, "quick_exit"))
        quick_exit(0);
    if (!strcmp(how, "pthread_exit"))
        pthread_exit(NULL);
    if (!strcmp(how, "thread") && !pthread_create(&thread, NULL, exit_from_thread, NULL))
        pthread_join(thread, NULL);
    if (!strcmp(how, "syscall"))
        syscall(SYS_exit_group, 0);
    if (!strcmp(how, "failed_exec"))
        execl("/no/such/program", "program", NULL);
    if (!strcmp(how, "instruction") || !strcmp(how, "failed_exec"))
        raw_syscall(SYS_exit_group, 0, 0, 0, 0, 0, 0);
    if (!strcmp(how, "exec"))
        execlp("true", "true", NULL);
    if (!strcmp(how, "exec_then_crash"))
        execlp("sh", "sh", "-c", "kill -SEGV $$", NULL);
    if (!strcmp(how, "handler") && signal(SIGTERM, raise_again) != SIG_ERR)
        raise(SIGTERM);
    if (atoi(how))
        kill(getpid(), atoi(how));
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(1, "say how to end");
    words = argv;
    if (option("supervised"))
        supervise();
    play();
    run(option("then="));
    wipe_stack();
    end(argv[1]);
    return !strcmp(argv[1], "failure") ? 3 : 0;
}
