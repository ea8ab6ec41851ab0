#include "util/process.h"

#include "base/page.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *phi_proc_folder(void)
{
    static const char *_Atomic folder;
    if (!folder) {
        char self[16] = "";
        bool is_ours =
            readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
        folder = is_ours ? "/proc" : "/proc/none";
    }
    return folder;
}

size_t phi_process_read(pid_t pid, const char *name, char *text, size_t capacity)
{
    char path[96];
    snprintf(path, sizeof path, "%s/%d/%s", phi_proc_folder(), pid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, capacity - 1);
    if (fd >= 0)
        close(fd);
    size_t length = got > 0 ? (size_t)got : 0;
    text[length] = '\0';
    return length;
}

bool phi_process_read_stat(pid_t pid, phi_process_stat *stat)
{
    /* Numbered as in proc(5). */
    enum {
        STATE = 3,
        MINOR_FAULTS = 10,
        MAJOR_FAULTS = 12,
        THREADS = 20,
        START_STACK = 28,
        START_BRK = 47,
        EXIT_CODE = 52
    };
    char text[1280];
    phi_process_read(pid, "stat", text, sizeof text);

    /* The fields follow the process's name, which may itself hold brackets and spaces. */
    char *at = strrchr(text, ')');
    if (!at || strlen(at) < 4)
        return false;
    char state = at[2];
    at += 3;
    uint64_t fields[EXIT_CODE + 1] = {0};
    for (size_t i = STATE + 1; i <= EXIT_CODE; i++)
        fields[i] = strtoull(at, &at, 10);
    *stat = (phi_process_stat){state,
                               fields[THREADS],
                               fields[MINOR_FAULTS],
                               fields[MAJOR_FAULTS],
                               fields[START_BRK],
                               fields[START_STACK],
                               fields[EXIT_CODE]};
    return true;
}

bool phi_process_is_alive(pid_t pid)
{
    phi_process_stat stat;
    if (pid <= 0)
        return false;
    if (phi_process_read_stat(pid, &stat))
        return (stat.state != 'Z' && stat.state != 'X') || stat.threads > 1;
    return kill(pid, 0) == 0 || errno == EPERM;
}

int phi_process_check_writer(pid_t pid, const char *path)
{
    char folder[32];
    snprintf(folder, sizeof folder, "%s/%d/fd", phi_proc_folder(), pid);
    struct stat wanted, file, link;
    DIR *descriptors = stat(path, &wanted) == 0 ? opendir(folder) : NULL;
    if (!descriptors)
        return errno;
    bool writes = false;
    for (const struct dirent *entry; !writes && (entry = readdir(descriptors));)
        writes = fstatat(dirfd(descriptors), entry->d_name, &file, 0) == 0 &&
                 file.st_dev == wanted.st_dev && file.st_ino == wanted.st_ino &&
                 fstatat(dirfd(descriptors), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
                 link.st_mode & S_IWUSR;
    closedir(descriptors);
    return writes ? 0 : ESRCH;
}

uint64_t phi_process_rss(pid_t pid)
{
    char text[128], *resident;
    if (!phi_process_read(pid, "statm", text, sizeof text))
        return 0;
    strtoull(text, &resident, 10);
    return phi_page_bytes() * strtoull(resident, NULL, 10);
}

void phi_close_from(int first)
{
    if (syscall(__NR_close_range, first, ~0u, 0) != 0) /* before Linux 5.9 */
        for (int fd = first, end = getdtablesize(); fd < end; fd++)
            close(fd);
}

const char *phi_signal_name(int number)
{
#define NAME(name) [SIG##name] = #name
    static const char *const names[] = {
        NAME(HUP),  NAME(INT),  NAME(QUIT), NAME(ILL),    NAME(TRAP), NAME(ABRT),   NAME(BUS),
        NAME(FPE),  NAME(KILL), NAME(USR1), NAME(SEGV),   NAME(USR2), NAME(PIPE),   NAME(ALRM),
        NAME(TERM), NAME(CHLD), NAME(CONT), NAME(STKFLT), NAME(STOP), NAME(TSTP),   NAME(TTIN),
        NAME(TTOU), NAME(URG),  NAME(XCPU), NAME(XFSZ),   NAME(PROF), NAME(VTALRM), NAME(WINCH),
        NAME(POLL), NAME(PWR),  NAME(SYS)};
    return (size_t)number < sizeof names / sizeof *names ? names[number] : NULL;
}
