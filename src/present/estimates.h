/* The errors of a sampled trace, in text and JSON. Answers about any other trace have none. */
#ifndef PHI_PRESENT_ESTIMATES_H
#define PHI_PRESENT_ESTIMATES_H

#include "query/stats_errors.h"
#include "util/json.h"
#include "util/units.h"

/* Each writes nothing unless the document is about a sampled trace. */
void phi_json_error(phi_json *json, const char *key, uint64_t error);

/* `error_bytes` is that of the peak. */
void phi_json_errors(phi_json *json, phi_errors errors);

/* "48.0 MiB ± 1.50 MiB", or without an error "48.0 MiB". */
phi_shown phi_show_estimate(uint64_t value, uint64_t error, phi_shown (*show)(uint64_t));

/* "± 1.50 MiB" for a column of its own, or "". */
phi_shown phi_show_error(uint64_t error_bytes);

/* "48.0 MiB ± 1.50 MiB in about 3 blocks", or without an error "48.0 MiB in 3 blocks". */
phi_shown phi_show_estimated_amount(phi_amount amount, uint64_t error_bytes, const char *unit);

#endif
