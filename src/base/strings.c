#include "base/strings.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

uint32_t phi_strings_intern(phi_strings *strings, const char *text)
{
    /* Texts whose hashes collide take the following keys. */
    for (uint64_t key = XXH3_64bits(text, strlen(text));; key++) {
        uint64_t *number = phi_map_put(&strings->ids, key);
        if (!*number) {
            *PHI_PUSH(&strings->texts) = phi_strdup(text);
            *number = strings->texts.count;
        }
        if (strcmp(strings->texts.items[*number - 1], text) == 0)
            return (uint32_t)(*number - 1);
    }
}

void phi_strings_fini(phi_strings *strings)
{
    for (size_t i = 0; i < strings->texts.count; i++)
        free(strings->texts.items[i]);
    free(strings->texts.items);
    phi_map_fini(&strings->ids);
    *strings = (phi_strings){0};
}
