#include "scan/reader.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* Bits of an entry in /proc/PID/pagemap. */
#define IS_PRESENT ((uint64_t)1 << 63)
#define IS_SWAPPED ((uint64_t)1 << 62)
#define IS_OF_FILE ((uint64_t)1 << 61)

void phi_reader_init(phi_reader *reader, pid_t tid)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/pagemap", tid);
    *reader = (phi_reader){.tid = tid,
                           .pagemap = open(path, O_RDONLY | O_CLOEXEC),
                           .bytes = phi_zalloc(PHI_WINDOW_PAGES, PHI_PAGE)};
}

void phi_reader_fini(phi_reader *reader)
{
    if (reader->pagemap >= 0)
        close(reader->pagemap);
    free(reader->bytes);
}

static ssize_t copy(const phi_reader *reader, uint64_t address, void *out, size_t bytes)
{
    struct iovec local = {out, bytes}, remote = {(void *)address, bytes};
    return process_vm_readv(reader->tid, &local, 1, &remote, 1, 0);
}

bool phi_reader_copy(const phi_reader *reader, uint64_t address, void *out, size_t bytes)
{
    return copy(reader, address, out, bytes) == (ssize_t)bytes;
}

static void find_touched(phi_reader *reader, size_t pages)
{
    uint64_t entries[PHI_WINDOW_PAGES];
    size_t bytes = pages * sizeof *entries;
    off_t offset = (off_t)(reader->start / PHI_PAGE * sizeof *entries);
    bool is_known =
        reader->pagemap >= 0 && pread(reader->pagemap, entries, bytes, offset) == (ssize_t)bytes;
    for (size_t i = 0; i < pages; i++) {
        bool is_touched = !is_known || (entries[i] & (IS_PRESENT | IS_SWAPPED) &&
                                        !(reader->skips_files && entries[i] & IS_OF_FILE));
        reader->states[i] = is_touched ? PHI_PAGE_READ : PHI_PAGE_UNTOUCHED;
    }
}

void phi_reader_load(phi_reader *reader, uint64_t address, uint64_t limit)
{
    reader->start = address / PHI_PAGE * PHI_PAGE;
    size_t pages = (PHI_MAX(limit, address + 1) - reader->start - 1) / PHI_PAGE + 1;
    pages = PHI_MIN(pages, PHI_WINDOW_PAGES);
    reader->end = reader->start + pages * PHI_PAGE;
    if (reader->error) {
        memset(reader->states, PHI_PAGE_UNREADABLE, pages);
        return;
    }
    find_touched(reader, pages);

    for (size_t first = 0; first < pages;) {
        size_t end = first;
        while (end < pages && reader->states[end] == PHI_PAGE_READ)
            end++;
        ssize_t got = end == first
                          ? 0
                          : copy(reader, reader->start + first * PHI_PAGE,
                                 reader->bytes + first * PHI_PAGE, (end - first) * PHI_PAGE);
        if (got < 0 && errno != EFAULT)
            reader->error = errno;
        first += (size_t)PHI_MAX(got, 0) / PHI_PAGE;
        if (first < end)
            reader->states[first] = PHI_PAGE_UNREADABLE;
        first++;
    }
}
