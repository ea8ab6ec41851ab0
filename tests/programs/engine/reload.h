/* The state that the host keeps for the game's code. */
#ifndef TESTS_ENGINE_RELOAD_H
#define TESTS_ENGINE_RELOAD_H

#include "subjects.h"

struct world {
    ph_context context;
    ph_region rest;
    subject subjects[SUBJECTS];
    char *blocks[SUBJECTS];
    ph_pool enemies;
    ph_pool_handle enemy;
    ph_flyweights types;
    ph_flyweight_id type;
    ph_columns rows;
    ph_row_handle row;
    ph_modules modules;
    ph_budgets budgets;
};

#endif
