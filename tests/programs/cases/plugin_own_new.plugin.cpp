#include "case.h"

#include <stdexcept>

alignas(16) static char pool[1 << 16];
static size_t used;

void *operator new(size_t size)
{
    void *block = pool + used;
    used += (size + 15) & ~size_t{15};
    return block;
}

void operator delete(void *) noexcept {}
void operator delete(void *, size_t) noexcept {}

extern "C" void use_pool()
{
    const std::runtime_error made_by_runtime("a text that the runtime copies with operator new");
    const char *text = made_by_runtime.what();
    if (text < pool || text >= pool + sizeof pool)
        errx(1, "the plugin's operator new was bypassed");
}
