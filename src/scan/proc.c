#include "scan/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

int phi_proc_open(pid_t pid, const char *name)
{
    PHI_AUTO char *path = PHI_PROC_PATH(pid, "%s", name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static int list_numbers(const char *path, phi_pids *ids)
{
    DIR *folder = opendir(path);
    if (!folder)
        return -errno;
    for (struct dirent *entry; (entry = readdir(folder));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            *PHI_PUSH(ids) = id;
    }
    closedir(folder);
    return 0;
}

int phi_proc_list_processes(phi_pids *pids) { return list_numbers(phi_proc_folder(), pids); }

int phi_proc_list_threads(pid_t pid, phi_pids *tids)
{
    PHI_AUTO char *path = PHI_PROC_PATH(pid, "task");
    return list_numbers(path, tids);
}

enum { STATUS_BYTES = 8192 };

/* What follows the field's name on its line, or NULL. */
static char *read_field(pid_t pid, const char *field, char status[STATUS_BYTES])
{
    phi_process_read(pid, "status", status, STATUS_BYTES);
    PHI_AUTO char *label = phi_format("\n%s:", field);
    char *line = strstr(status, label);
    if (line)
        *strchrnul(line + 1, '\n') = '\0';
    return line ? line + strlen(label) : NULL;
}

void phi_proc_status_numbers(pid_t pid, const char *field, int base, uint64_t *numbers,
                             size_t count)
{
    char status[STATUS_BYTES], *at = read_field(pid, field, status);
    for (size_t i = 0; at && *at && i < count; i++)
        numbers[i] = strtoull(at, &at, base);
}

uint64_t phi_proc_status(pid_t pid, const char *field)
{
    char status[STATUS_BYTES];
    const char *line = read_field(pid, field, status), *last = line ? strrchr(line, '\t') : NULL;
    return last ? strtoull(last, NULL, 10) : 0;
}
