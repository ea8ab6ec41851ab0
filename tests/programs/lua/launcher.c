/* Loads each plugin from argv[2] on, and has it run the script argv[1]. The library in LATE_GLOBAL
 * becomes global between those two steps. With LINKED, the launcher has a plugin from its start.
 * DEEP loads with RTLD_DEEPBIND, and NAMESPACE loads them all into one new namespace. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

int run_game(int argc, char **argv);

int main(int argc, char **argv)
{
#ifdef LINKED
    if (run_game(2, argv) != 0)
        return 1;
#endif
    const char *late = getenv("LATE_GLOBAL");
    int flags = RTLD_LAZY | (getenv("DEEP") ? RTLD_DEEPBIND : 0);
    Lmid_t space = LM_ID_NEWLM;
    for (int i = 2; i < argc; i++) {
        void *plugin =
            getenv("NAMESPACE") ? dlmopen(space, argv[i], flags) : dlopen(argv[i], flags);
        if (!plugin || dlinfo(plugin, RTLD_DI_LMID, &space) != 0)
            return 1;
        int (*run)(int, char **) = dlsym(plugin, "run_game");
        if (!run || (late && !dlopen(late, RTLD_LAZY | RTLD_GLOBAL)) || run(2, argv) != 0)
            return 1;
    }
    return 0;
}
