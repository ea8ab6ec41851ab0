/* Sizes, times and counts, as people read and type them. For code outside the game. */
#ifndef PHI_UTIL_UNITS_H
#define PHI_UTIL_UNITS_H

#include "util/message.h"

#include <stdbool.h>
#include <stdint.h>

/* Returned by value, so that `printf("%s", phi_show_bytes(size).text)` needs no buffer. */
typedef struct {
    char text[64];
} phi_shown;

phi_shown phi_show(const char *format, ...) PHI_PRINTF(1, 2); /* cut to fit */

phi_shown phi_show_count(uint64_t count);                /* 1,234,567 */
phi_shown phi_show_bytes(uint64_t bytes);                /* 912 B, 1.25 KiB, 48.0 MiB, 256 MiB */
phi_shown phi_show_time(uint64_t ns);                    /* 85 ns, 1.20 us, 16.7 ms, 2.50 s */
phi_shown phi_show_share(uint64_t part, uint64_t whole); /* 51%, 2.5%, <0.1% */
phi_shown phi_show_rate(double rate);                    /* 0.25, 12.5, 1,234 */

/* "s" unless `count` is 1. */
static inline const char *phi_plural(uint64_t count) { return count == 1 ? "" : "s"; }

/* The difference with its sign, as in +1.25 KiB; "0" if there is none. */
phi_shown phi_show_change(uint64_t before, uint64_t after, phi_shown (*show)(uint64_t));

/* The same as a percentage: +12.5%, -0.03%, or "new" if `before` is 0. */
phi_shown phi_show_growth(uint64_t before, uint64_t after);

/* Without rounding, for repeating what a user typed: 32 MiB, 32 MB (30.5 MiB), 1,234 B; 200 us. */
phi_shown phi_show_exact_bytes(uint64_t bytes);
phi_shown phi_show_exact_time(uint64_t ns);

/* Each reads all of `text`, in any letter case, and returns 0, or -1 with `error` filled. A number
 * that countries read differently, such as 1,500, is refused. */
int phi_parse_count(const char *text, uint64_t *count, phi_error *error);

/* Whether a number is accepted although its point could separate thousands, as in 2.048 MB. If so,
 * `warning` says how it was read, and how to write either meaning. */
bool phi_number_is_ambiguous(const char *text, phi_error *warning);

/* K, M, G, T and KiB to TiB are powers of 1024, KB to TB of 1000; no unit means bytes. */
int phi_parse_bytes(const char *text, uint64_t *bytes, phi_error *error);

/* Needs a unit, from ns to min, unless it is 0. */
int phi_parse_time(const char *text, uint64_t *ns, phi_error *error);

/* "2.5%" gives 25,000. */
int phi_parse_percent(const char *text, uint64_t *millionths, phi_error *error);

#endif
