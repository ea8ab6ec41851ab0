/* The arguments and the environment, even before the C library has set `environ`. */
#ifndef PHI_BASE_ENVIRONMENT_H
#define PHI_BASE_ENVIRONMENT_H

#include <stdbool.h>
#include <string.h>
#include <unistd.h>

/* Where the kernel put argc, which argv and the environment follow. */
extern void *__libc_stack_end;

static inline char **phi_arguments(void) { return (char **)__libc_stack_end + 1; }

static inline char **phi_environment(void)
{
    return environ ? environ : phi_arguments() + *(long *)__libc_stack_end + 1;
}

/* `environment` may be NULL. */
static inline size_t phi_environment_count(char *const *environment)
{
    size_t count = 0;
    while (environment && environment[count])
        count++;
    return count;
}

static inline bool phi_entry_is_named(const char *entry, const char *name)
{
    size_t length = strlen(name);
    return strncmp(entry, name, length) == 0 && entry[length] == '=';
}

/* The value of a variable, or NULL. `environment` may be NULL. */
static inline const char *phi_environment_find(char *const *environment, const char *name)
{
    for (; environment && *environment; environment++)
        if (phi_entry_is_named(*environment, name))
            return *environment + strlen(name) + 1;
    return NULL;
}

#endif
