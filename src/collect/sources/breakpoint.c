#include "collect/sources/breakpoint.h"

#include "base/page.h"
#include "scan/proc.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* 128 KiB is 5,000 hits a processor, and a quarter of what an ordinary user may lock. */
enum { DATA_BYTES = 128 << 10 };

typedef struct {
    int fd;
    struct perf_event_mmap_page *page;
} buffer;

/* The kernel lets new threads inherit an event only if it is tied to one processor. */
struct phi_breakpoint {
    pid_t pid;
    size_t processor_count;
    PHI_VECTOR(int) fds;
    PHI_VECTOR(buffer) buffers;
};

/* The portable build's headers have no names for these two. The flags follow `read_format`. */
static struct perf_event_attr with_flags_of_linux_5_13(struct perf_event_attr event)
{
    enum { INHERIT_THREAD = 35, REMOVE_ON_EXEC = 36 };
    unsigned char *flags = (unsigned char *)&event + offsetof(struct perf_event_attr, read_format) +
                           sizeof event.read_format;
    flags[INHERIT_THREAD / 8] |= 1 << INHERIT_THREAD % 8;
    flags[REMOVE_ON_EXEC / 8] |= 1 << REMOVE_ON_EXEC % 8;
    return event;
}

static int open_event(pid_t tid, int processor, uint64_t address)
{
    struct perf_event_attr event = {.type = PERF_TYPE_BREAKPOINT,
                                    .size = sizeof event,
                                    .sample_period = 1,
                                    .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
                                    .inherit = 1,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1,
                                    .use_clockid = 1,
                                    .clockid = CLOCK_MONOTONIC,
                                    .bp_type = HW_BREAKPOINT_X,
                                    .bp_addr = address,
                                    .bp_len = PHI_BREAKPOINT_BYTES};
    struct perf_event_attr newer = with_flags_of_linux_5_13(event);
    long fd = syscall(SYS_perf_event_open, &newer, tid, processor, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0 && errno == EINVAL)
        fd = syscall(SYS_perf_event_open, &event, tid, processor, -1, PERF_FLAG_FD_CLOEXEC);
    return (int)fd;
}

int phi_breakpoint_probe(void)
{
    int fd = open_event(0, -1, (uintptr_t)phi_breakpoint_probe);
    if (fd < 0)
        return errno;
    close(fd);
    return 0;
}

/* Each processor's events share the buffer of its first. */
static bool add_event(phi_breakpoint *breakpoint, pid_t tid, int processor, uint64_t address,
                      int *first_fd)
{
    int fd = open_event(tid, processor, address);
    if (fd < 0)
        return errno == ESRCH || errno == ENODEV; /* an ended thread, or a processor that is off */
    *PHI_PUSH(&breakpoint->fds) = fd;
    if (*first_fd >= 0)
        return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, *first_fd) == 0;
    void *page =
        mmap(NULL, phi_page_bytes() + DATA_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return false;
    *PHI_PUSH(&breakpoint->buffers) = (buffer){*first_fd = fd, page};
    return true;
}

typedef PHI_VECTOR(int) processor_list;

/* A virtual machine may have room for hundreds more, whose buffers an ordinary user cannot lock. */
static processor_list online_processors(void)
{
    processor_list list = {0};
    char text[4096] = "", *at = text;
    FILE *file = fopen("/sys/devices/system/cpu/online", "re");
    if (!file || !fgets(text, sizeof text, file))
        snprintf(text, sizeof text, "0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
    if (file)
        fclose(file);
    do { /* as in "0-3,8,10-11" */
        long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        while (first <= last)
            *PHI_PUSH(&list) = (int)first++;
    } while (*at++ == ',');
    return list;
}

phi_breakpoint *phi_breakpoint_open(pid_t pid, const uint64_t *addresses, size_t count)
{
    PHI_AUTO phi_pids threads = {0};
    if (phi_proc_list_threads(pid, &threads) != 0)
        return NULL;

    phi_breakpoint *breakpoint = phi_zalloc(1, sizeof *breakpoint);
    breakpoint->pid = pid;
    bool works = true;
    PHI_AUTO processor_list processors = online_processors();
    breakpoint->processor_count = processors.count;
    for (size_t at = 0; at < processors.count; at++) {
        int first_fd = -1;
        for (size_t i = 0; works && i < threads.count * count; i++)
            works = add_event(breakpoint, threads.items[i / count], processors.items[at],
                              addresses[i % count], &first_fd);
    }
    int error = errno;
    if (works && breakpoint->buffers.count)
        return breakpoint;
    phi_breakpoint_close(breakpoint);
    errno = error;
    return NULL;
}

uint64_t phi_breakpoint_read(phi_breakpoint *breakpoint, phi_hit_times *times)
{
    enum { WORDS = DATA_BYTES / sizeof(uint64_t) };
    uint64_t lost = 0;
    for (size_t i = 0; i < breakpoint->buffers.count; i++) {
        struct perf_event_mmap_page *page = breakpoint->buffers.items[i].page;
        const uint64_t *words = (const uint64_t *)((const char *)page + phi_page_bytes());
        uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);

        /* A header word of type and size, then pid and time; or id and count, if some were lost. */
        for (uint64_t at = page->data_tail / 8; at < head / 8;) {
            uint64_t header = words[at % WORDS], value = words[(at + 2) % WORDS];
            if ((uint32_t)header == PERF_RECORD_LOST)
                lost += value;
            else if ((uint32_t)header == PERF_RECORD_SAMPLE &&
                     (pid_t)words[(at + 1) % WORDS] == breakpoint->pid)
                *PHI_PUSH(times) = value;
            at += PHI_MAX((header >> 48) / 8, 1);
        }
        __atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);
    }
    return lost;
}

bool phi_breakpoint_lacks_processors(const phi_breakpoint *breakpoint)
{
    return (size_t)sysconf(_SC_NPROCESSORS_ONLN) > breakpoint->processor_count;
}

void phi_breakpoint_close(phi_breakpoint *breakpoint)
{
    if (!breakpoint)
        return;
    for (size_t i = 0; i < breakpoint->buffers.count; i++)
        munmap(breakpoint->buffers.items[i].page, phi_page_bytes() + DATA_BYTES);
    for (size_t i = 0; i < breakpoint->fds.count; i++)
        close(breakpoint->fds.items[i]);
    free(breakpoint->buffers.items);
    free(breakpoint->fds.items);
    free(breakpoint);
}
