/* A plugin without the usual start-up code, bound lazily and deeply: nothing announces it. With
 * -DHOST, the program that hands it a block to free. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>

#ifdef HOST
int main(int argc, char **argv)
{
    void *plugin = dlopen(argv[argc - 1], RTLD_LAZY | RTLD_DEEPBIND);
    size_t (*consume)(void *) = dlsym(plugin, "consume");
    return consume(malloc(77)) != 77;
}
#else
size_t consume(void *block)
{
    size_t size = malloc_usable_size(block);
    free(realloc(block, 100));
    return size;
}
#endif
