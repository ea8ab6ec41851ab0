#include "case.h"

#include <malloc.h>

void *__libc_malloc(size_t size);

static void *(*volatile through_import)(size_t) = malloc;

void *malloc(size_t size) { return __libc_malloc(size); }

void free(void *block) { ((void (*)(void *))dlsym(RTLD_NEXT, "free"))(block); }

void *calloc(size_t count, size_t size)
{
    return memset(through_import(count * size), 0, count * size);
}

void *realloc(void *old, size_t size)
{
    void *block = through_import(size);
    size_t old_size = malloc_usable_size(old);
    if (old)
        memcpy(block, old, old_size < size ? old_size : size);
    free(old);
    return block;
}

void keep_from_library(void) { kept = through_import(70); }
