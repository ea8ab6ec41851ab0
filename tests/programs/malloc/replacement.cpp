// An engine's own operator new, with a header, so that mixing it with another would crash.
#include <cstdlib>
#include <new>

extern "C" {
int replaced_news, replaced_deletes;
}

void *operator new(std::size_t size)
{
    replaced_news++;
    char *header = static_cast<char *>(std::malloc(size + 16));
    return header + 16;
}

void operator delete(void *block) noexcept
{
    replaced_deletes++;
    std::free(static_cast<char *>(block) - 16);
}
