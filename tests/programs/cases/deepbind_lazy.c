// about: Loads a C++ plugin with RTLD_DEEPBIND and lazy binding, and fetches malloc from the C library by name.
// exit: 0
// live: keep_from_plugin 3 600
// live: keep_by_name 1 44
// live: release_by_name 0 0
#include "case.h"

static void *libc;

NOINLINE static void keep_by_name(void) { kept = ((void *(*)(size_t))dlsym(libc, "malloc"))(44); }

NOINLINE static void release_by_name(void)
{
    kept = malloc(45);
    ((void (*)(void *))dlsym(libc, "free"))(kept);
}

int main(int argc, char **argv)
{
    (void)argc;
    call(load(beside(argv[0], ".plugin.so"), RTLD_LAZY | RTLD_DEEPBIND), "keep_from_plugin");
    libc = load("libc.so.6", RTLD_NOW);
    if (dlsym(libc, "malloc") != (void *)malloc)
        errx(1, "the C library's malloc is not the program's");
    keep_by_name();
    release_by_name();
    return 0;
}
