/* The keys with which a [heap NAME] section hooks an allocator: its functions, and `requires`. */
#ifndef PHI_CONFIG_HEAP_KEYS_H
#define PHI_CONFIG_HEAP_KEYS_H

#include "patch/request.h"
#include "util/memory.h"
#include "util/message.h"
#include "util/text.h"

/* The usual spelling of a key; NULL if it is none of these. */
const char *phi_heap_key_find(const char *typed);

void phi_heap_keys_offer(phi_guess *guess);

/* Adds the line of one of these keys to a section. `origin` is its file and line. Returns 0, or -1
 * with the cause and the remedy. */
int phi_heap_key_read(phi_patch_requests *hooks, phi_texts *requirements, const char *key,
                      const char *value, const char *origin, phi_error *error);

void phi_heap_keys_fini(phi_patch_requests *hooks, phi_texts *requirements);

#endif
