/* fetches LIBRARY HOW NAME: presents five times through a function of graphics.c. Built with
 * LINKED, as a program or as a plugin, it calls the one that it is linked to. */
#include "cases/case.h"

typedef long present(long);

static void show_frames(present *show)
{
    for (long frame = 0; frame < 5; frame++) {
        kept = malloc(1);
        if (show(frame) != frame + 1)
            errx(1, "the present's argument or result was changed");
    }
}

#ifdef LINKED
long LINKED(long value);

static long call_linked(long value) { return LINKED(value); }

void play(void) { show_frames(call_linked); }

int main(void)
{
    play();
    return 0;
}
#else
int main(int argc, char **argv)
{
    (void)argc;
    const char *how = argv[2], *name = argv[3];
    void *library = load(argv[1], RTLD_LAZY | (strcmp(how, "default") ? RTLD_LOCAL : RTLD_GLOBAL));
    if (!strcmp(how, "plugin")) {
        call(library, "play");
    } else if (!strcmp(how, "dlsym") || !strcmp(how, "default")) {
        show_frames(dlsym(strcmp(how, "default") ? library : RTLD_DEFAULT, name));
    } else if (!strcmp(how, "vulkan")) {
        void *(*find)(void *, const char *) = dlsym(library, "vkGetInstanceProcAddr");
        find = find(NULL, "vkGetDeviceProcAddr");
        show_frames(find(NULL, name));
    } else {
        void *(*find)(const char *) = dlsym(library, how);
        if (find("glNoSuchFunction"))
            errx(1, "a missing function was found");
        show_frames(find(name));
    }
    return 0;
}
#endif
