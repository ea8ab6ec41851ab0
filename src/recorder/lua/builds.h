/* The builds of Lua in this process: one for each module that has made a state. */
#ifndef PHI_RECORDER_LUA_BUILDS_H
#define PHI_RECORDER_LUA_BUILDS_H

#include "base/code_patch.h"
#include "recorder/lua/vm.h"

typedef struct phi_lua_build phi_lua_build;

/* To be called for each patch with PHI_PATCH_LUA. It says what the module may not export. */
void phi_lua_build_add_patch(const phi_object *object, const phi_code_patch *patch);

/* To be called before the symbol of one of its functions is pointed at a hook. */
void phi_lua_build_add_export(const phi_object *object, unsigned call, void *function);

/* Learns the build from a state that it has just made, and fills in that state's view. Both return
 * NULL unless the build's allocator can be replaced. */
const phi_lua_build *phi_lua_build_study(const phi_object *object, phi_walk *walk, uintptr_t main,
                                         phi_lua_view *view);
const phi_lua_build *phi_lua_build_of(const phi_object *object);

/* These do not pass through our hooks. The allocator's argument stays as it is. */
void *phi_lua_build_allocator(const phi_lua_build *build, uintptr_t thread);
void phi_lua_build_set_allocator(const phi_lua_build *build, uintptr_t thread, void *allocator);

/* What a new state holds. */
size_t phi_lua_build_count_bytes(const phi_lua_build *build, uintptr_t main);

#endif
