/* The words for the parts of resident memory, which the terminal and the page share. */
#ifndef PHI_PRESENT_ACCOUNT_TEXT_H
#define PHI_PRESENT_ACCOUNT_TEXT_H

#include "analysis/account/account.h"

/* "live blocks", "thread stacks". */
const char *phi_part_kind_title(enum phi_part_kind kind);

/* To be freed: a file's path, a thread's name, the function that made a mapping, and so on. */
char *phi_part_name(const phi_scope *scope, const phi_part *part);

/* To be freed, or NULL: what one kind consists of, and what to do about it if it is large. */
char *phi_part_kind_detail(const phi_scope *scope, const phi_split *split, enum phi_part_kind kind);
char *phi_part_kind_next_step(const phi_scope *scope, const phi_split *split,
                              enum phi_part_kind kind);

/* Fills `kinds` with those that have resident bytes, largest first, and returns how many. */
size_t phi_part_kinds_rank(const phi_split *split, enum phi_part_kind kinds[PHI_PART_KINDS]);

/* A sentence on where the heap `gpu` lies, to be freed; NULL if it is empty. */
char *phi_split_gpu_place(const phi_split *split);

/* 0 unless sampling leaves the size of that kind in doubt. */
uint64_t phi_part_kind_error(const phi_scope *scope, const phi_split *split,
                             enum phi_part_kind kind);

#endif
