/* Reads labels as users type them: KEY=VALUE, split at the first sign. */
#ifndef PHI_HISTORY_LABELS_H
#define PHI_HISTORY_LABELS_H

#include "history/schema.h"
#include "util/message.h"
#include "util/options.h"

/* Keys are kept in `texts`, and values point into `words`. Returns 0, or -1 with `error` filled. */
int phi_label_pairs_parse(const char *option, const phi_words *words, phi_label_pairs *pairs,
                          phi_strings *texts, phi_error *error);

#endif
