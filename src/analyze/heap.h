/* The two ledgers that most commands start from: the heap by system, and the arenas. */
#ifndef PHI_ANALYZE_HEAP_H
#define PHI_ANALYZE_HEAP_H

#include "analyze/arenas.h"
#include "analyze/systems.h"

enum { PHI_HEAP_CONSUMERS = 2 };

typedef struct {
    const phi_scope *scope;
    phi_systems systems;
    phi_arenas arenas;
    phi_consumer consumers[PHI_HEAP_CONSUMERS];
} phi_heap;

void phi_heap_init(phi_heap *heap, const phi_scope *scope);

/* Runs one pass for the heap and then `count` more consumers. */
void phi_heap_run(phi_heap *heap, const phi_consumer *more, size_t count);

void phi_heap_fini(phi_heap *heap);

/* An account of either ledger. */
typedef struct {
    const phi_ledger *ledger; /* NULL if there is no such account */
    uint32_t account;
    bool is_arena;
} phi_subject;

static inline const phi_account *phi_subject_account(phi_subject subject)
{
    return phi_ledger_account(subject.ledger, subject.account);
}

static inline const char *phi_subject_kind(phi_subject subject)
{
    return subject.is_arena ? "arena" : "system";
}

/* The heap's total for NULL. Otherwise the system of that name; or the arena, if no such system
 * has had a block. */
phi_subject phi_heap_find(const phi_heap *heap, const char *name);

#endif
