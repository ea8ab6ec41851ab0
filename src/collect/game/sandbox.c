#include "collect/game/sandbox.h"

#include "scan/proc.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* Rings that are attached ahead of need take at most this part of a limited address space. */
enum { ADDRESS_SPACE_SHARE = 8 };

/* Before Linux 5.9 there is only the mode, which tells none from some. */
uint64_t phi_sandbox_count_filters(pid_t tid)
{
    uint64_t count = phi_proc_status(tid, "Seccomp_filters");
    return count ? count : phi_proc_status(tid, "Seccomp") != 0;
}

bool phi_sandbox_has_more_filters(const phi_image *image, pid_t own_tid, uint64_t known)
{
    known += image->filters_at_start;
    return phi_sandbox_count_filters(image->pid) > known ||
           phi_sandbox_count_filters(phi_image_host_tid(image, own_tid)) > known;
}

bool phi_sandbox_grant_group(phi_rings *rings, const phi_image *image, uint64_t group)
{
    /* After mlockall, all that is attached would be resident. */
    if (group >= PHI_RING_GROUPS || phi_proc_status(image->pid, "VmLck") * 1024 >= PHI_SENDER_BYTES)
        return false;
    struct rlimit space;
    if (prlimit(image->pid, RLIMIT_AS, NULL, &space) == 0 &&
        phi_ring_group_start(group + 1) * (sizeof(phi_ring) + PHI_SENDER_BYTES) >
            space.rlim_cur / ADDRESS_SPACE_SHARE)
        return false;
    return phi_rings_make_group(rings, group);
}

void phi_sandbox_read_thread_name(const phi_image *image, pid_t own_tid, char *name, size_t size)
{
    /* A thread that has ended already most likely had the name of its process. */
    if (!phi_process_read(phi_image_host_tid(image, own_tid), "comm", name, size))
        phi_process_read(image->pid, "comm", name, size);
    name[strcspn(name, "\n")] = '\0';
}

void phi_sandbox_complete_path(const phi_image *image, char *path, size_t size)
{
    PHI_AUTO char *link = PHI_PROC_PATH(image->pid, "cwd");
    char folder[PATH_MAX];
    ssize_t length = readlink(link, folder, sizeof folder);
    if (length <= 0)
        return;
    PHI_AUTO char *whole = phi_format("%.*s/%s", (int)length, folder, path);
    snprintf(path, size, "%s", whole);
}
