/* Starts an engine's modules in the order of their needs, and stops them in reverse.
 *
 * Use it in place of static constructors and a hand-kept list. What a module allocates while it
 * starts appears in panoheap under its name. Threads: one at a time. It allocates nothing.
 *
 *     static int start_window(void *open) { *(int *)open = 1; return 0; }
 *     static int start_renderer(void *open) { return *(int *)open ? 0 : -1; }
 *
 *     int main(void)
 *     {
 *         static ph_modules modules;
 *         int open = 0;
 *         ph_modules_init(&modules, NULL);
 *         ph_module_desc renderer = PH_DEFAULTS, window = PH_DEFAULTS;
 *         renderer.name = "renderer";
 *         renderer.needs[0] = window.name = "window";
 *         renderer.hooks.init = start_renderer;
 *         window.hooks.init = start_window;
 *         renderer.hooks.user = window.hooks.user = &open;
 *         ph_modules_add(&modules, &renderer);
 *         ph_modules_add(&modules, &window);
 *         if (ph_modules_start(&modules) != 0)
 *             return 1;                                         // ph_modules_error says why
 *         ph_modules_stop(&modules);
 *     }
 */
#ifndef PANOHEAP_MODULES_H
#define PANOHEAP_MODULES_H

#include <panoheap/context.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PH_MAX_MODULES 128
#define PH_MAX_NEEDS 16

/* Any may be null. `init` and `post_init` return 0 for success. */
typedef struct ph_module_hooks {
    int (*init)(void *user);
    int (*post_init)(void *user); /* runs when every module's init has */
    void (*shutdown)(void *user);
    void *user;
} ph_module_hooks;

typedef struct ph_module_desc {
    const char *name;
    const char *needs[PH_MAX_NEEDS];
    int priority; /* of the modules whose needs are met, the highest starts; then the first added */
    ph_module_hooks hooks;
} ph_module_desc;

/* Private. */
typedef struct ph_module {
    char name[PH_NAME_BYTES];
    char needs[PH_MAX_NEEDS][PH_NAME_BYTES];
    uint32_t need_count;
    int priority;
    ph_module_hooks hooks;
    uint64_t bound_at;
} ph_module;

/* About 110 KiB, so keep it off small stacks. */
typedef struct ph_modules {
    ph_context *context;
    uint32_t count, started;
    bool running;
    uint8_t order[PH_MAX_MODULES];
    ph_module at[PH_MAX_MODULES];
    char error[1024];
} ph_modules;

/* `context` may be null. */
void ph_modules_init(ph_modules *modules, ph_context *context);

/* Returns 0; -EINVAL for a name that is empty or too long, -EEXIST, -ENOSPC, or -EBUSY once
 * started. */
int ph_modules_add(ph_modules *modules, const ph_module_desc *desc);

/* Runs every init, then every post_init in the same order. Returns 0, or:
 * -ENOENT for a missing need, -ELOOP for a cycle, -ESTALE for unbound hooks, -EBUSY if it is
 * running, all before any hook is called; or -ECANCELED if a hook failed, after shutting down, in
 * reverse, each module whose init had succeeded. */
int ph_modules_start(ph_modules *modules);

/* Runs every shutdown, last started first. The registry can then be started again. */
void ph_modules_stop(ph_modules *modules);

/* Replaces a module's hooks. After ph_context_code_unloaded the old ones are never called: a stop
 * without this is a fault. Returns 0 or -ENOENT. */
int ph_modules_bind(ph_modules *modules, const char *name, const ph_module_hooks *hooks);

/* Why the last call failed, such as "modules need each other: ai -> physics -> ai". */
const char *ph_modules_error(const ph_modules *modules);

#ifdef __cplusplus
}
#endif

#endif
