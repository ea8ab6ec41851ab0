#include "base/memory.h"

#include "base/message.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (!memory) {
        phi_say("out of memory; close other programs or raise the limit (ulimit -v)");
        _exit(2);
    }
    return memory;
}

void *phi_zalloc(size_t count, size_t item_bytes)
{
    return checked(calloc(count ? count : 1, item_bytes));
}

void *phi_resize(void *items, size_t count, size_t item_bytes)
{
    return checked(reallocarray(items, count ? count : 1, item_bytes));
}

char *phi_strdup(const char *text) { return checked(strdup(text)); }

char *phi_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

void *phi_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
{
    *capacity = PHI_MAX(wanted, *capacity + *capacity / 2 + 8);
    return phi_resize(items, *capacity, item_bytes);
}
