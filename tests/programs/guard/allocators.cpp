/* Mixes operator new and malloc with the own functions of whichever allocator is preloaded. With an
 * argument, it overruns each block by a byte, and prints "overrun SIZE OFFSET". */
#include "busy.h"

#include <cassert>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <new>

static bool bug;

__attribute__((noipa)) static void *fill(void *block, size_t size)
{
    if (bug)
        std::printf("overrun %zu %zu\n", size, size);
    return std::memset(block, 'x', size + bug);
}

template <typename Result, typename... Arguments>
static Result call(const char *name, Arguments... arguments)
{
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

static void with_jemalloc()
{
    call<void>("dallocx", fill(std::malloc(31), 31), 0);
    call<void>("sdallocx", fill(std::malloc(32), 32), size_t{32}, 0);
    void *block = fill(call<void *>("mallocx", size_t{33}, 8), 33);
    assert(reinterpret_cast<uintptr_t>(block) % 256 == 0 &&
           call<size_t>("sallocx", block, 0) == 33);
    assert(call<size_t>("xallocx", block, size_t{4000}, size_t{0}, 0) == 33);
    void *small = std::malloc(34);
    assert(call<size_t>("xallocx", small, size_t{4000}, size_t{0}, 0) == 34 &&
           call<size_t>("xallocx", small, size_t{40}, size_t{0}, 0) == 40);
    std::free(fill(small, 40));
    block = call<void *>("rallocx", block, size_t{9000}, 0);
    assert(static_cast<char *>(block)[32] == 'x');
    std::free(block);
}

static void with_mimalloc()
{
    call<void>("mi_free", fill(std::malloc(41), 41));
    void *block = fill(call<void *>("mi_zalloc_aligned", size_t{42}, size_t{128}), 42);
    assert(reinterpret_cast<uintptr_t>(block) % 128 == 0 &&
           call<size_t>("mi_usable_size", block) == 42);
    auto *grown = call<char *>("mi_rezalloc", block, size_t{500});
    assert(grown[41] == 'x' && grown[42] == 0 && grown[499] == 0);
    std::free(grown);

    void *heap = call<void *>("mi_heap_new");
    call<void *>("mi_heap_malloc", heap, size_t{1} << 20);
    call<void>("mi_heap_destroy", heap);
}

int main(int argc, char **)
{
    bug = argc > 1;
    ::operator delete(fill(::operator new(21), 21), 21);
    ::operator delete[](fill(::operator new[](22, std::nothrow), 22));
    ::operator delete (fill(::operator new (23, std::align_val_t{128}), 23), std::align_val_t{128});
    std::free(std::realloc(strdup("text"), 24));
    if (dlsym(RTLD_DEFAULT, "mallocx"))
        with_jemalloc();
    if (dlsym(RTLD_DEFAULT, "mi_free"))
        with_mimalloc();
    if (dlsym(RTLD_DEFAULT, "tc_free"))
        call<void>("tc_free", fill(call<void *>("tc_realloc", std::malloc(5), size_t{51}), 51));
}
