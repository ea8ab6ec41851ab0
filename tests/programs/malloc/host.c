/* A C program with a plugin. It runs the plugin's operators, or trades blocks with a plugin that
 * looks in libc first. With -DPLUGIN it is the latter. */
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

#ifdef PLUGIN
void *trade(void *block)
{
    free(realloc(block, 5000));
    return calloc(1, 100);
}
#else
int main(int argc, char **argv)
{
    if (dlerror())
        errx(1, "a message was left for dlerror");
    void *plugin = dlopen(argv[1], RTLD_NOW | (argc > 2 ? RTLD_DEEPBIND : 0));
    if (!plugin)
        errx(1, "%s", dlerror());
    if (argc == 2)
        return ((int (*)(void))dlsym(plugin, "use_operators"))();
    for (int i = 0; i < 100; i++)
        free(((void *(*)(void *))dlsym(plugin, "trade"))(malloc(700)));
    return 0;
}
#endif
