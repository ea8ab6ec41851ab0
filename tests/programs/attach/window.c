/* Stands in for SDL; with -DPLUGIN, for a module that comes later. */
#include <stdlib.h>

#ifdef PLUGIN
void *plugin_leaks(void)
{
    void *volatile block = malloc(3001);
    return block;
}

void plugin_frees(void *block) { free(block); }
#else
int presents;

void SDL_GL_SwapWindow(void *window) { presents += window != NULL; }
#endif
