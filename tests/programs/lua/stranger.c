/* A library with Lua's API and other structures; with -DGAME, a program that uses it; with
 * -DPLUGIN, both in one. */
#include <stdlib.h>

typedef void *allocator(void *context, void *old, size_t old_size, size_t size);

typedef struct {
    allocator *allocate;
    void *context, *block;
} state;

state *luaL_newstate(void);
void lua_newuserdata(state *L, size_t size);

#if GAME || PLUGIN
int main(void)
{
    lua_newuserdata(luaL_newstate(), 5000);
    return 0;
}
#endif

#if !GAME
static void *allocate(void *context, void *old, size_t old_size, size_t size)
{
    (void)context, (void)old_size;
    return realloc(old, size);
}

state *luaL_newstate(void)
{
    static state only = {allocate, NULL, NULL};
    return &only;
}

void lua_newuserdata(state *L, size_t size) { L->block = L->allocate(L->context, NULL, 0, size); }

#if CAN_WRAP
allocator *lua_getallocf(state *L, void **context)
{
    *context = L->context;
    return L->allocate;
}

void lua_setallocf(state *L, allocator *function, void *context)
{
    L->allocate = function;
    L->context = context;
}
#endif
#endif
