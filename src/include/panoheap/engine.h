/* All of libpanoheap-engine. Each header also stands alone, and is the manual of its part.
 * Build with `pkg-config --cflags --libs panoheap-engine`, or link CMake's
 * panoheap::engine. */
#ifndef PANOHEAP_ENGINE_H
#define PANOHEAP_ENGINE_H

#include <panoheap/adapters.h>
#include <panoheap/allocator.h>
#include <panoheap/bins.h>
#include <panoheap/budget.h>
#include <panoheap/columns.h>
#include <panoheap/context.h>
#include <panoheap/double_frame.h>
#include <panoheap/flyweight.h>
#include <panoheap/frame.h>
#include <panoheap/frame_blocks.h>
#include <panoheap/heap.h>
#include <panoheap/locked.h>
#include <panoheap/loop.h>
#include <panoheap/marks.h>
#include <panoheap/modules.h>
#include <panoheap/pool.h>
#include <panoheap/queue.h>
#include <panoheap/region.h>
#include <panoheap/reloc.h>
#include <panoheap/stack.h>

#endif
