#include "util/message.h"

#include "base/escape.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_BYTES_MAX = 8192 };

static int log_fd = -1;

void phi_say_also_to(int fd) { log_fd = fd; }

int phi_fail(phi_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return -1;
}

/* Must not allocate: it also reports that memory has run out. */
void phi_say(const char *format, ...)
{
    /* Formatting it again without the format's newlines shows which ones came from arguments. */
    char flat_format[MESSAGE_BYTES_MAX], flat[MESSAGE_BYTES_MAX], text[MESSAGE_BYTES_MAX];
    snprintf(flat_format, sizeof flat_format, "%s", format);
    for (char *at = flat_format; (at = strchr(at, '\n'));)
        *at = ' ';
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    vsnprintf(text, sizeof text, format, arguments);
    vsnprintf(flat, sizeof flat, flat_format, again);
    va_end(again);
    va_end(arguments);

    char printable[4 * MESSAGE_BYTES_MAX], *end = printable;
    for (const char *at = text; *at;) {
        if (*at == '\n' && flat[at - text] == ' ')
            *end++ = *at++;
        else
            end = phi_escape_next(end, &at);
    }
    fprintf(stderr, "panoheap: %.*s\n", (int)(end - printable), printable);
    if (log_fd >= 0)
        dprintf(log_fd, "panoheap: %.*s\n", (int)(end - printable), printable);
}
