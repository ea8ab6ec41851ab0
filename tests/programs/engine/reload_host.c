/* usage: reload_host OLD.so NEW.so
 * Runs the old game code, unloads it, and lets the new code carry on with the same allocators. */
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>

#include "reload.h"

static void print_report(const ph_report *report, void *user)
{
    (void)user;
    printf("%s: %s\n", report->name, report->message);
}

static void run(const char *path, const char *function, struct world *world)
{
    void *library = dlopen(path, RTLD_NOW);
    assert(library);
    void (*entry)(struct world *) = dlsym(library, function);
    entry(world);

    Dl_info code;
    assert(dladdr(entry, &code) && dlclose(library) == 0);
    /* This fails if the code is still there; and it keeps new code from taking the same address, so
     * that any pointer into the old would crash. */
    assert(mmap(code.dli_fbase, (size_t)((char *)entry - (char *)code.dli_fbase), PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == code.dli_fbase);
    ph_context_code_unloaded(&world->context);
}

int main(int argc, char **argv)
{
    ph_region all;
    assert(argc == 3 && ph_region_map(&all, 4 << 20, 0) == 0);
    struct world *world = ph_region_take(&all, sizeof *world).base;
    world->context.handler = print_report;
    world->rest = all;
    run(argv[1], "begin", world);
    run(argv[2], "resume", world);
    return 0;
}
