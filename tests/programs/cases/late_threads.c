// about: Has no threads until a plugin brings them, and before glibc 2.34 their library too.
// exit: 0
// live: keep_before_threads 1 77
// live: keep_on_thread 1 333
#include "case.h"

KEEPER(keep_before_threads, 77)

int main(int argc, char **argv)
{
    keep_before_threads();
    void *plugin = dlopen(beside(argv[0], ".plugin.so"), RTLD_NOW);
    if (!plugin)
        errx(1, "%s", dlerror());
    call(plugin, "run_thread");
    return argc - 1;
}
