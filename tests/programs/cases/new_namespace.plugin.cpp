#include "case.h"

#include <string>

extern "C" void keep_in_namespace() { kept = malloc(77); }

/* Each block is allocated on one side of the plugin's boundary, and freed on the other. */
extern "C" void build_strings()
{
    free(kept = strdup("shield"));
    const char *volatile words = "longer than a string holds by itself";
    std::string text(words, words + 36);
    text.append(500, 'y');
    kept = &text[0];
}
