/* Follows the executable and its libraries as they come and go.
 *
 * Neither dlopen nor dlclose is wrapped, since a wrapper would change what dlopen finds. Loading is
 * seen because the start-up code of every object calls __gmon_start__, if there is one, before its
 * constructors. Unloading is seen because the loader frees the object's link_map. */
#ifndef PHI_PRELOAD_MODULES_H
#define PHI_PRELOAD_MODULES_H

#include "preload/lane.h"
#include "preload/object.h"

void phi_modules_init(void);
void phi_modules_forget_all(void);

/* Starts the image, and prepares the objects of the start-up scope unless that was done. */
void phi_modules_start(void);

/* Prepares an object that was loaded later, unless that was done: tells the collector of it, and
 * routes its calls through our hooks. Threads: with the loader's lock held. */
void phi_modules_prepare(phi_object *object);
/* The same for those that follow it: they came with it, and their code can run before their turn.
 */
void phi_modules_prepare_from(phi_object *object);
bool phi_modules_is_prepared(const phi_object *object);

/* Makes sure that the collector knows the object, so that its addresses may appear in stacks. */
void phi_modules_announce(phi_lane *lane, phi_object *object);
void phi_modules_announce_executable(phi_lane *lane, const char *path);

/* To be called with every block that the loader frees. */
void phi_modules_loader_frees(const void *block);

#endif
