/* Runs the script argv[1] with any Lua. Its C functions are what a game would give it. */
#include <panoheap/marks.h>

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *script;
static __thread lua_State *main_thread;

static int end_frame(lua_State *L)
{
    (void)L;
    ph_mark_frame();
    return 0;
}

static int make_mesh(lua_State *L)
{
    lua_newuserdata(L, (size_t)lua_tointeger(L, 1));
    return 1;
}

static int call_back(lua_State *L)
{
    lua_call(L, 0, 1);
    return 1;
}

static int run_task(lua_State *L)
{
    lua_State *task = lua_newthread(L);
    lua_pushvalue(L, 1);
    lua_xmove(L, task, 1);
#if LUA_VERSION_NUM >= 504
    int results;
    lua_resume(task, L, 0, &results);
#elif LUA_VERSION_NUM >= 502
    lua_resume(task, L, 0);
#else
    lua_resume(task, 0);
#endif
    return 1;
}

static int call_in(lua_State *L, lua_State *other)
{
    lua_pushvalue(L, 1);
    lua_xmove(L, other, 1);
    if (lua_pcall(other, 0, 0, 0))
        abort();
    return 0;
}

static int call_in_new_thread(lua_State *L) { return call_in(L, lua_newthread(L)); }
static int call_in_main_thread(lua_State *L) { return call_in(L, main_thread); }

static int collect_in_c(lua_State *L)
{
    lua_gc(L, LUA_GCCOLLECT, 0);
    return 0;
}

/* Only the child returns. */
static int go_on_in_child(lua_State *L)
{
    (void)L;
    int status = 1;
    if (fork() == 0)
        return 0;
    wait(&status);
    exit(status != 0);
}

typedef struct {
    lua_Alloc inner;
    void *inner_context;
    size_t largest;
} limiter;

static void *allocate_limited(void *context, void *old, size_t old_size, size_t size)
{
    const limiter *limit = context;
    return size > limit->largest ? NULL : limit->inner(limit->inner_context, old, old_size, size);
}

static int limit_blocks(lua_State *L)
{
    static limiter limit;
    limit.largest = (size_t)lua_tointeger(L, 1);
    limit.inner = lua_getallocf(L, &limit.inner_context);
    lua_setallocf(L, allocate_limited, &limit);
    void *context;
    lua_pushboolean(L, lua_getallocf(L, &context) == allocate_limited && context == &limit);
    return 1;
}

static size_t bytes_in(lua_State *L)
{
    return 1024 * (size_t)lua_gc(L, LUA_GCCOUNT, 0) + (size_t)lua_gc(L, LUA_GCCOUNTB, 0);
}

static void *allocate_plain(void *context, void *old, size_t old_size, size_t size)
{
    (void)context, (void)old_size;
    if (size)
        return realloc(old, size);
    free(old);
    return NULL;
}

static lua_State *new_state(void *context)
{
#if LUA_VERSION_NUM >= 505
    return lua_newstate(allocate_plain, context, 1);
#else
    return lua_newstate(allocate_plain, context);
#endif
}

static lua_State *run_script(lua_State *L)
{
    main_thread = L;
    luaL_openlibs(L);
    lua_register(L, "call_in_new_thread", call_in_new_thread);
    lua_register(L, "call_in_main_thread", call_in_main_thread);
    lua_register(L, "collect_in_c", collect_in_c);
    lua_register(L, "go_on_in_child", go_on_in_child);
    lua_register(L, "end_frame", end_frame);
    lua_register(L, "make_mesh", make_mesh);
    lua_register(L, "call_back", call_back);
    lua_register(L, "run_task", run_task);
    lua_register(L, "limit_blocks", limit_blocks);
    if (luaL_dofile(L, script)) {
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
        exit(1);
    }
    return L;
}

static void *run_worker(void *unused)
{
    (void)unused;
    for (int i = 0; i < 20; i++)
        lua_close(run_script(luaL_newstate()));
    return run_script(luaL_newstate());
}

/* Prints how many bytes Lua says that the open states hold. */
int main(int argc, char **argv)
{
    const char *mode = argc > 2 ? argv[2] : "";
    script = argv[1];
    size_t bytes = 0;
    if (strcmp(mode, "threads") == 0) {
        pthread_t workers[4];
        for (int i = 0; i < 4; i++)
            pthread_create(&workers[i], NULL, run_worker, NULL);
        for (int i = 0; i < 4; i++) {
            void *L;
            pthread_join(workers[i], &L);
            bytes += bytes_in(L);
        }
    } else if (strcmp(mode, "own") == 0) {
        lua_State *L = run_script(new_state(&bytes));
        void *context;
        if (lua_getallocf(L, &context) != allocate_plain || context != &bytes)
            return 1;
        bytes = bytes_in(L);
    } else if (strcmp(mode, "close") == 0) {
        lua_close(run_script(luaL_newstate()));
    } else if (strcmp(mode, "crowd") == 0) {
        for (int i = 0; i < 4100; i++)
            bytes += bytes_in(new_state(NULL));
    } else {
        bytes = bytes_in(run_script(luaL_newstate()));
    }
    printf("%zu\n", bytes);
    fflush(stdout); /* in another namespace, exit would not */
    return 0;
}
