/* Reads another process's memory through a window. It reads only the pages that the process has
 * touched, so a scan makes nothing resident, and costs nothing for address space in reserve. */
#ifndef PHI_SCAN_READER_H
#define PHI_SCAN_READER_H

#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { PHI_WINDOW_PAGES = 64 };

enum phi_page_state { PHI_PAGE_READ, PHI_PAGE_UNTOUCHED, PHI_PAGE_UNREADABLE };

typedef struct {
    pid_t tid;
    int pagemap; /* -1 if the system has none; every page then counts as touched */
    int error;   /* the first errno that means more than an unreadable page */

    /* Set it to take a file's unchanged pages for untouched. It applies from the next window on. */
    bool skips_files;

    uint64_t start, end; /* of the window */
    uint8_t states[PHI_WINDOW_PAGES];
    uint8_t *bytes;
} phi_reader;

/* `tid` is any live thread of the process. */
void phi_reader_init(phi_reader *reader, pid_t tid);
void phi_reader_fini(phi_reader *reader);

/* Moves the window to the page of `address`, and reads ahead no further than `limit`. */
void phi_reader_load(phi_reader *reader, uint64_t address, uint64_t limit);

/* What is known of one address; the bytes are valid for PHI_PAGE_READ, up to the page's end. */
static inline enum phi_page_state phi_reader_at(phi_reader *reader, uint64_t address,
                                                uint64_t limit, const uint8_t **bytes)
{
    if (address < reader->start || address >= reader->end)
        phi_reader_load(reader, address, limit);
    *bytes = reader->bytes + (address - reader->start);
    return reader->states[(address - reader->start) / PHI_PAGE];
}

/* A small read beside the window. Returns whether all of it could be read. */
bool phi_reader_copy(const phi_reader *reader, uint64_t address, void *out, size_t bytes);

#endif
