/* Advice as JSON, for `advise` and the report. */
#ifndef PHI_CLI_ADVICE_JSON_H
#define PHI_CLI_ADVICE_JSON_H

#include "analyze/advice.h"
#include "base/json.h"

/* Writes `advice`, `withheld` and the totals into an open object; each list is cut at `top`. */
void phi_json_advice(phi_json *json, const phi_advice *advice, size_t top);

#endif
