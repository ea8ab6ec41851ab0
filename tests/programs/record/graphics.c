/* Stands in for the graphics libraries, whose layers present through each other. Every present
 * returns its first argument plus one. */
#include <string.h>

typedef long present(long);

long glXSwapBuffers(long value) { return value + 1; }
long eglSwapBuffers(long value) { return value + 1; }

static long queue_present(long value) { return value + 1; }
static long swap_with_damage(long value) { return eglSwapBuffers(value); }

long SDL_GL_SwapBuffers(long value) { return glXSwapBuffers(value); }
long SDL_Flip(long value) { return SDL_GL_SwapBuffers(value); }
long SDL_GL_SwapWindow(long value) { return eglSwapBuffers(value); }

void *glXGetProcAddressARB(const char *name)
{
    return strcmp(name, "glXSwapBuffers") ? NULL : (void *)glXSwapBuffers;
}

void *eglGetProcAddress(const char *name)
{
    return strcmp(name, "eglSwapBuffersWithDamageKHR") ? NULL : (void *)swap_with_damage;
}

static void *device_function(void *device, const char *name)
{
    (void)device;
    return strcmp(name, "vkQueuePresentKHR") ? NULL : (void *)queue_present;
}

void *vkGetInstanceProcAddr(void *instance, const char *name)
{
    (void)instance;
    return strcmp(name, "vkGetDeviceProcAddr") ? NULL : (void *)device_function;
}
