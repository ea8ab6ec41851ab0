/* Starts a child in the way that its argument names. Each process keeps blocks of its own. */
#include "cases/case.h"
#include "machine.h"

#include <spawn.h>
#include <sys/syscall.h>

static void *volatile inherited[3];

KEEPER(keep_in_parent, 1000)
KEEPER(keep_after_fork, 7)
KEEPER(keep_in_child, 50)

NOINLINE static void lend_to_child(void)
{
    for (int i = 0; i < 3; i++)
        inherited[i] = malloc(200);
}

NOINLINE static void grow_in_child(void) { kept = realloc(inherited[1], 900); }

static int be_child(void)
{
    for (int i = 0; i < 1000; i++)
        keep_in_child();
    free(inherited[0]);
    grow_in_child();
    return 4;
}

static pid_t spawn_with_nothing(char *program)
{
    pid_t child;
    if (chdir("/") != 0 || clearenv() != 0 ||
        posix_spawn(&child, program, NULL, NULL, (char *[]){program, "spawned", NULL}, NULL) != 0)
        err(1, "cannot spawn");
    return child;
}

int main(int argc, char **argv)
{
    const char *how = argv[argc - 1];
    if (!strcmp(how, "spawned"))
        return environ[0] ? 1 : be_child();
    keep_in_parent();
    lend_to_child();

    if (!strcmp(how, "daemon")) {
        if (daemon(0, 0) != 0)
            err(1, "daemon");
        usleep(400000);
        return be_child();
    }
    pid_t child = !strcmp(how, "fork")    ? fork()
                  : !strcmp(how, "_Fork") ? _Fork()
                  : !strcmp(how, "clone") ? raw_fork()
                                          : spawn_with_nothing(argv[0]);
    if (child == 0)
        exit(be_child());
    if (strcmp(how, "clone") != 0)
        keep_after_fork();
    int status;
    return waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 4 ? 0 : 1;
}
