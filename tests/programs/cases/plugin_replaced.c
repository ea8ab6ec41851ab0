// about: Loads builds of a plugin from one path, which it overwrites in place, deletes at once, or keeps only in memory.
// exit: 0
// live: keep_from_first_build 10 1000
// live: keep_from_second_build 5 1000
// live: keep_from_third_build 1 300
#include "case.h"

#include <fcntl.h>
#include <sys/sendfile.h>

static void copy(const char *from, int to)
{
    int source = open(from, O_RDONLY);
    if (source < 0 || sendfile(to, source, NULL, 1 << 30) <= 0)
        err(1, "cannot copy %s", from);
    close(source);
}

static void run(const char *build, const char *path, int deletes)
{
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0700);
    copy(build, file);
    close(file);
    void *plugin = load(path, RTLD_NOW);
    if (deletes)
        unlink(path);
    call(plugin, "update");
    dlclose(plugin);
}

int main(int argc, char **argv)
{
    (void)argc;
    for (int round = 0; round < 5; round++) {
        run(beside(argv[0], ".plugin.so"), "./live.so", 0);
        run(beside(argv[0], ".plugin2.so"), "./live.so", 0);
        run(beside(argv[0], ".plugin.so"), "./live.so", 1);
    }
    char path[64];
    int memory = memfd_create("plugin", 0);
    copy(beside(argv[0], ".plugin3.so"), memory);
    snprintf(path, sizeof path, "/proc/self/fd/%d", memory);
    void *plugin = load(path, RTLD_NOW);
    close(memory);
    call(plugin, "update");
    return 0;
}
