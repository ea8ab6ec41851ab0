/* operator new and operator delete, in all twenty forms. */
#ifndef PHI_MALLOC_NEW_H
#define PHI_MALLOC_NEW_H

/* Finds out whether the game has its own. Calls that come earlier do it themselves. */
void phi_new_start(void);

#endif
