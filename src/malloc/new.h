/* operator new and operator delete, in all twenty forms. */
#ifndef PHI_MALLOC_NEW_H
#define PHI_MALLOC_NEW_H

/* Finds out whether the game has its own. Calls that come earlier do it themselves. */
void phi_new_start(void);

/* In a C program that was not linked against this library, takes the operators out of its symbol
 * table. A C++ plugin then gets its own, or its runtime's, as it would without us. */
void phi_new_withdraw_unused(void);

#endif
