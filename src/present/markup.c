#include "present/markup.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

/* Printable text holds nothing else that XML forbids. */
void phi_put_xml(FILE *out, const char *text, const char *after)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            putc(*text, out);
    }
    fputs(after, out);
}

void phi_put_markdown(FILE *out, const char *text, const char *after)
{
    for (const char *at = text; *at; at++) {
        /* Between letters an underscore is never emphasis, and keys read better without escapes. */
        bool is_inner = *at == '_' && at > text && isalnum((unsigned char)at[-1]) &&
                        isalnum((unsigned char)at[1]);
        if (strchr("<>&", *at))
            fprintf(out, "&#%d;", *at);
        else if (strchr("\\`*_[]|~$#@!", *at) && !is_inner)
            fprintf(out, "\\%c", *at);
        else
            putc(*at, out);
    }
    fputs(after, out);
}
