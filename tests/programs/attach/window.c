/* Stands in for SDL; with -DPLUGIN, for a module that comes later. */
#include <stdlib.h>

#ifdef PLUGIN
void *plugin_leaks(void)
{
    void *volatile block = malloc(3001);
    return block;
}

static void (*volatile initial_free)(void *) = free;

void plugin_frees(void *block)
{
    static unsigned calls;
    if (calls++ % 2)
        free(block);
    else
        initial_free(block);
}
#else
int presents;

void SDL_GL_SwapWindow(void *window) { presents += window != NULL; }
#endif
