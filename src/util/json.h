/* Streams one JSON value. For code outside the game.
 *
 *     phi_json json = {.out = stdout};
 *     phi_json_object(&json, NULL);
 *     phi_json_uint(&json, "frames", 2000);
 *     phi_json_end(&json);
 *
 * `key` is NULL for the outermost value and inside an array. Strings may hold any bytes: invalid
 * UTF-8 becomes U+FFFD. A failed write shows in ferror(out). One thread at a time may use `out`. */
#ifndef PHI_UTIL_JSON_H
#define PHI_UTIL_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { PHI_JSON_DEPTH_MAX = 32 };

typedef struct {
    FILE *out;
    unsigned depth;
    bool has_items;  /* the innermost open container has some */
    bool has_errors; /* the figures are estimates, so their writers add errors */
    char closers[PHI_JSON_DEPTH_MAX];
} phi_json;

void phi_json_object(phi_json *json, const char *key);
void phi_json_array(phi_json *json, const char *key);

/* Closes the innermost object or array, and ends the line after the outermost. */
void phi_json_end(phi_json *json);

/* A NULL `value` is written as null. */
void phi_json_string(phi_json *json, const char *key, const char *value);
void phi_json_uint(phi_json *json, const char *key, uint64_t value);
void phi_json_int(phi_json *json, const char *key, int64_t value);
void phi_json_bool(phi_json *json, const char *key, bool value);

/* With three decimals; null if it is not finite. */
void phi_json_real(phi_json *json, const char *key, double value);

#endif
