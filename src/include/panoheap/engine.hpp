/* All of libpanoheap-engine, with its header-only layer for C++17 and later. */
#ifndef PANOHEAP_ENGINE_HPP
#define PANOHEAP_ENGINE_HPP

#include <panoheap/allocator.hpp>
#include <panoheap/engine.h>
#include <panoheap/pool.hpp>
#include <panoheap/reloc.hpp>
#include <panoheap/stack.hpp>

/* libc++ has it from version 16. */
#if __has_include(<memory_resource>)
#include <panoheap/pmr.hpp>
#endif

#endif
