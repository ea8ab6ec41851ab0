#include "collect/code.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void phi_code_init(phi_code *code, phi_tables *tables)
{
    *code = (phi_code){.tables = tables,
                       .steps = phi_zalloc(2 * (size_t)PHI_CODE_STEPS, sizeof *code->steps)};
    code->last_steps = code->steps + PHI_CODE_STEPS;
}

void phi_code_fini(phi_code *code)
{
    free(code->modules.items);
    free(code->steps);
}

static int open_regular(char *path)
{
    struct stat file;
    int fd =
        stat(path, &file) == 0 && S_ISREG(file.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    free(path);
    return fd;
}

int phi_code_open_file(pid_t pid, const char *path)
{
    if (path[0] != '/')
        return -1;
    if (strncmp(path, "/proc/self/", 11) == 0)
        return open_regular(phi_format("/proc/%d/%s", pid, path + 11));
    if (strncmp(path, "/dev/fd/", 8) == 0)
        return open_regular(phi_format("/proc/%d/fd/%s", pid, path + 8));

    /* The game may be in a container, as under Steam, with files of its own. */
    int fd = open_regular(phi_format("/proc/%d/root%s", pid, path));
    return fd >= 0 ? fd : open_regular(phi_strdup(path));
}

/* The index of the first module that ends after the address. */
static size_t position_of(const phi_code *code, uint64_t address)
{
    size_t low = 0;
    for (size_t high = code->modules.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (code->modules.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void remove_at(phi_code *code, size_t at)
{
    phi_loaded_module *modules = code->modules.items;
    memmove(modules + at, modules + at + 1, (--code->modules.count - at) * sizeof *modules);
    memset(code->steps, 0, 2 * sizeof *code->steps * PHI_CODE_STEPS);
}

static uint32_t define_module(phi_tables *tables, int fd, const char *path, const char *build_id)
{
    char *tidy = phi_strdup(path), *dot;
    while ((dot = strstr(tidy, "/./")))
        memmove(dot, dot + 2, strlen(dot + 2) + 1);

    struct stat file = {0};
    if (!*build_id && fd >= 0)
        fstat(fd, &file);
    char *identity = phi_format("%s %s %lu %ld %ld.%ld", tidy, build_id, file.st_ino, file.st_size,
                                file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
    uint32_t module = phi_tables_module(tables, identity, tidy, build_id);
    free(identity);
    free(tidy);
    return module;
}

void phi_code_load(phi_code *code, phi_loaded_module loaded, int fd, const char *path,
                   const char *build_id)
{
    phi_tables *tables = code->tables;
    loaded.module = define_module(tables, fd, path, build_id);
    if (fd >= 0)
        phi_namer_offer(tables->namer, tables->module_files.items[loaded.module], fd);

    size_t at = position_of(code, loaded.start);
    while (at < code->modules.count && code->modules.items[at].start < loaded.end)
        remove_at(code, at);
    (void)PHI_PUSH(&code->modules);
    phi_loaded_module *modules = code->modules.items;
    memmove(modules + at + 1, modules + at, (code->modules.count - 1 - at) * sizeof *modules);
    modules[at] = loaded;
}

void phi_code_unload(phi_code *code, uint64_t start)
{
    size_t at = position_of(code, start);
    if (at == code->modules.count || code->modules.items[at].start != start)
        return;
    phi_loaded_module gone = code->modules.items[at];
    remove_at(code, at);
    if (gone.flags & PHI_MODULE_IS_PLUGIN) {
        phi_tables *tables = code->tables;
        phi_tables_flush(tables);
        phi_output_keep_alive(tables->output, true);
        phi_namer_withdraw(tables->namer, tables->module_files.items[gone.module]);
        phi_output_keep_alive(tables->output, false);
    }
}

uint32_t phi_code_step_slow(phi_code *code, uint32_t parent, uint64_t return_address,
                            phi_code_step *step)
{
    phi_tables *tables = code->tables;
    size_t at = position_of(code, return_address - 1);
    const phi_loaded_module *loaded = at < code->modules.count ? &code->modules.items[at] : NULL;

    /* Not cached, since a module may yet be loaded there. */
    if (!loaded || loaded->start >= return_address)
        return phi_tables_stack(tables, parent, phi_tables_location(tables, 0, return_address));

    /* Our own hooks are no part of the game's stacks. */
    uint32_t stack = parent;
    if (!(loaded->flags & PHI_MODULE_IS_RECORDER))
        stack = phi_tables_stack(
            tables, parent,
            phi_tables_location(tables, loaded->module, return_address - loaded->bias));
    code->last_steps[parent % PHI_CODE_STEPS] = *step =
        (phi_code_step){return_address, parent, stack};
    return stack;
}
