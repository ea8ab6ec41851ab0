// Built as a host and as the plugin that it loads, each with its own virtual tables.
#include <cstdio>
#include <dlfcn.h>

#include <panoheap/heap.h>
#include <panoheap/pmr.hpp>

extern "C" [[gnu::visibility("default")]] std::pmr::memory_resource *resource_on(ph_heap *heap)
{
    static ph::memory_resource resource(&heap->allocator);
    return &resource;
}

int main(int, char **argv)
{
    static ph_heap one, two;
    auto in_plugin =
        reinterpret_cast<decltype(&resource_on)>(dlsym(dlopen(argv[1], RTLD_NOW), "resource_on"));
    std::pmr::memory_resource &theirs = *in_plugin(&one);
    ph::memory_resource same(&one.allocator), another(&two.allocator);
    std::printf("same heap: %d %d, another: %d %d\n", same == theirs, theirs == same,
                another == theirs, theirs == another);
}
