/* Writes a user's or a game's text into XML or Markdown so that it stays text. */
#ifndef PHI_PRESENT_MARKUP_H
#define PHI_PRESENT_MARKUP_H

#include <stdio.h>

/* Both take printable text, and write `after` as it is. */
void phi_put_xml(FILE *out, const char *text, const char *after);
void phi_put_markdown(FILE *out, const char *text, const char *after);

#endif
