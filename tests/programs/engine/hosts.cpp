// Real Lua, real SDL and the standard containers on the engine's allocators.
#include <cassert>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include <SDL2/SDL.h>
#include <lua5.4/lua.hpp>

#include <panoheap/engine.h>
#include <panoheap/pmr.hpp>

static char memory[8 << 20];
static ph_heap heap;
static ph_locked shared;
PH_DEFINE_MALLOC_HOOKS(sdl, &shared)

static void run_lua(ph_allocator *allocator)
{
    lua_State *lua = lua_newstate(ph_lua_alloc, allocator);
    luaL_openlibs(lua);
    assert(luaL_dostring(lua, "local t = {} for i = 1, 5000 do t[i] = ('x'):rep(i % 70) .. i end "
                              "print(#table.concat(t))") == 0);
    assert(luaL_dostring(lua, "print(pcall(function() local t = {} "
                              "for i = 1, 1e9 do t[i] = {i} end end))") == 0);
    assert(ph_allocator_check(allocator));
    lua_close(lua);
}

static void run_sdl()
{
    assert(SDL_SetMemoryFunctions(sdl_malloc, sdl_calloc, sdl_realloc, sdl_free) == 0);
    assert(SDL_Init(SDL_INIT_TIMER | SDL_INIT_EVENTS) == 0);
    SDL_Surface *surface = SDL_CreateRGBSurfaceWithFormat(0, 256, 256, 32, SDL_PIXELFORMAT_RGBA32);
    assert(SDL_FillRect(surface, nullptr, 7) == 0);
    char *pixels = static_cast<char *>(surface->pixels);
    assert(pixels > memory && pixels < memory + sizeof memory);
    SDL_FreeSurface(surface);
    SDL_Quit();
    assert(ph_allocator_check(&shared.allocator));
}

static void run_containers()
{
    struct alignas(256) wide {
        char bytes[256];
    };
    ph::memory_resource resource(&heap.allocator);
    std::pmr::map<int, std::pmr::string> names(&resource);
    for (int i = 0; i < 1000; i++)
        names[i].assign(100, 'x');
    assert(ph_allocator_stats(&heap.allocator).used_bytes > 100000);
    std::pmr::vector<wide> wides(3, &resource);
    assert(reinterpret_cast<uintptr_t>(wides.data()) % 256 == 0);
    try {
        wides.resize(sizeof memory / 256);
    } catch (const std::bad_alloc &) {
        std::printf("bad_alloc, and still %zu\n", wides.size());
    }
}

int main()
{
    ph_region rest = {memory, sizeof memory};
    ph_bins_desc small = {"lua",          ph_region_take(&rest, 2 << 20), nullptr, false, 0,
                          &heap.allocator};
    ph_allocator_desc large = {"heap", rest, nullptr, false};
    ph_bins bins;
    assert(ph_heap_init(&heap, &large) == 0 && ph_bins_init(&bins, &small) == 0);
    run_lua(&bins.allocator);
    run_containers();
    std::printf("%zu bytes left\n", ph_allocator_stats(&heap.allocator).used_bytes +
                                        ph_allocator_stats(&bins.allocator).used_bytes);
    ph_locked_init(&shared, &heap.allocator);
    run_sdl();
}
