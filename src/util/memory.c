#include "util/memory.h"

#include "base/linux.h"
#include "base/page.h"
#include "util/message.h"

#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void phi_out_of_memory(void)
{
    phi_say("out of memory; close other programs or raise the limit (ulimit -v)");
    _exit(2);
}

static void *checked(void *memory)
{
    if (!memory)
        phi_out_of_memory();
    return memory;
}

void *phi_zalloc(size_t count, size_t item_bytes)
{
    return checked(calloc(count ? count : 1, item_bytes));
}

void *phi_alloc_aligned(size_t align, size_t bytes)
{
    void *memory = NULL;
    return checked(posix_memalign(&memory, align, PHI_MAX(bytes, 1)) == 0 ? memory : NULL);
}

enum { LINE_BYTES = 64, HUGE_PAGE_BYTES = 2 << 20 };

void *phi_zalloc_table(size_t count, size_t item_bytes)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes))
        phi_out_of_memory();
    char *table = phi_alloc_aligned(LINE_BYTES, bytes);
    size_t skipped = phi_page_up((uintptr_t)table) - (uintptr_t)table;
    if (bytes >= 2 * (size_t)HUGE_PAGE_BYTES)
        madvise(table + skipped, bytes - skipped, MADV_HUGEPAGE);
    if (bytes >= 16 * phi_page_bytes())
        madvise(table + skipped, bytes - skipped, MADV_POPULATE_WRITE);
    return memset(table, 0, bytes);
}

void phi_keep_large_blocks_mapped(void)
{
    enum { LARGE_BYTES = 4 << 20 };
    mallopt(M_MMAP_THRESHOLD, LARGE_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BYTES);
}

void *phi_map_pages(size_t bytes)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return checked(pages == MAP_FAILED ? NULL : pages);
}

void *phi_resize(void *items, size_t count, size_t item_bytes)
{
    return checked(reallocarray(items, count ? count : 1, item_bytes));
}

char *phi_strdup(const char *text) { return checked(strdup(text)); }

char *phi_vformat(const char *format, va_list arguments)
{
    char *text;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *phi_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = phi_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void *phi_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
{
    *capacity = PHI_MAX(wanted, *capacity + *capacity / 2 + 8);
    return phi_resize(items, *capacity, item_bytes);
}

void phi_texts_fini(phi_texts *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        free(texts->items[i]);
    free(texts->items);
}
