#include "config/heap_keys.h"

#include "config/ini.h"
#include "config/signature.h"

#include <stdlib.h>

/* The keys are numbered as the roles of functions, and this one follows them. */
enum { REQUIRES = PHI_PATCH_RESET + 1, KEYS };

static const char *spelling_of(int key)
{
    return key == REQUIRES ? "requires" : phi_signature_key(key);
}

static int number_of(const char *typed)
{
    int key = 0;
    while (key < KEYS && !phi_ini_is_key(typed, spelling_of(key)))
        key++;
    return key;
}

const char *phi_heap_key_find(const char *typed)
{
    int key = number_of(typed);
    return key < KEYS ? spelling_of(key) : NULL;
}

void phi_heap_keys_offer(phi_guess *guess)
{
    for (int key = 0; key < KEYS; key++)
        phi_guess_offer(guess, spelling_of(key));
}

int phi_heap_key_read(phi_patch_requests *hooks, phi_texts *requirements, const char *key,
                      const char *value, const char *origin, phi_error *error)
{
    int number = number_of(key);
    if (number == REQUIRES) {
        *PHI_PUSH(requirements) = phi_strdup(value);
        return 0;
    }
    phi_patch_request request;
    if (phi_signature_parse(number, value, &request, error) != 0)
        return -1;
    request.origin = phi_strdup(origin);
    request.signature = phi_strdup(value);
    request.requires = requirements->count ? requirements->items[requirements->count - 1] : NULL;
    *PHI_PUSH(hooks) = request;
    return 0;
}

void phi_heap_keys_fini(phi_patch_requests *hooks, phi_texts *requirements)
{
    for (size_t i = 0; i < hooks->count; i++) {
        free((char *)hooks->items[i].function);
        free((char *)hooks->items[i].origin);
        free((char *)hooks->items[i].signature);
    }
    free(hooks->items);
    phi_texts_fini(requirements);
}
