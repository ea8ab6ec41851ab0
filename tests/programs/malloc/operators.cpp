// Every form of new and delete, and running out. With -DREPLACED it expects that replacement.cpp
// sees every call. It is a program, or a plugin for host.c.
#include <cstdint>
#include <err.h>
#include <new>

#define CHECK(fact) ((fact) ? (void)0 : errx(1, "line %d: not so: %s", __LINE__, #fact))

extern "C" int replaced_news, replaced_deletes;

static volatile std::size_t too_much = PTRDIFF_MAX;
static int handler_calls;

static void *aligned(void *block, std::size_t align)
{
    CHECK(block && reinterpret_cast<std::uintptr_t>(block) % align == 0);
    return block;
}

static void use_every_form(std::size_t size)
{
    const std::align_val_t wide{256};
    operator delete(aligned(operator new(size), 16));
    operator delete[](aligned(operator new[](size), 16));
    operator delete(aligned(operator new(size), 16), size);
    operator delete[](aligned(operator new[](size), 16), size);
    operator delete(aligned(operator new(size, std::nothrow), 16), std::nothrow);
    operator delete[](aligned(operator new[](size, std::nothrow), 16), std::nothrow);
    operator delete(aligned(operator new(size, wide), 256), wide);
    operator delete[](aligned(operator new[](size, wide), 256), wide);
    operator delete(aligned(operator new(size, wide), 256), size, wide);
    operator delete[](aligned(operator new[](size, wide), 256), size, wide);
    operator delete(aligned(operator new(size, wide, std::nothrow), 256), wide, std::nothrow);
    operator delete[](aligned(operator new[](size, wide, std::nothrow), 256), wide, std::nothrow);
}

static void give_up_at_last()
{
    if (++handler_calls % 3 == 0)
        throw std::bad_alloc();
}

template <typename... Extra> static void run_out(Extra... extra)
{
    handler_calls = 0;
    try {
        errx(1, "got %p", operator new[](too_much, extra...));
    } catch (const std::bad_alloc &) {
        CHECK(handler_calls == 3);
    }
    CHECK(!operator new(too_much, extra..., std::nothrow) && handler_calls == 6);
}

extern "C" int use_operators()
{
    for (std::size_t size = 0; size < 100; size++)
        use_every_form(size * size * size / 2);
#ifdef REPLACED
    CHECK(replaced_news == 600 && replaced_deletes == 600);
#else
    std::set_new_handler(give_up_at_last);
    run_out();
    run_out(std::align_val_t{64});
#endif
    return 0;
}

int main() { return use_operators(); }
