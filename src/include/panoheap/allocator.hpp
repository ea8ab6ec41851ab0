/* Any allocator as a standard one, for containers, strings and std::allocate_shared.
 *
 * It is one pointer and has no virtual table, so its containers survive a hot reload. It is part of
 * a container's type; to pass containers between functions that take std::pmr types, use pmr.hpp.
 * A container must not outlive a rewind or reset of its allocator.
 *
 * Running out throws ph::bad_alloc, here and in the other C++ headers. Where exceptions are off,
 * its text goes to the context's handler as PH_FAULT_MISUSE, and the program then aborts.
 *
 *     static char memory[1 << 16];
 *     ph_heap heap;
 *     ph_allocator_desc desc = {"ai", {memory, sizeof memory}, nullptr, false};
 *     ph_heap_init(&heap, &desc);
 *     {
 *         std::vector<int, ph::allocator<int>> path(&heap.allocator);
 *         path.push_back(7);
 *         auto goal = std::allocate_shared<int>(path.get_allocator(), 9);
 *         assert(ph_allocator_stats(&heap.allocator).allocations == 2);
 *     }
 *     ph_heap_fini(&heap);
 */
#ifndef PANOHEAP_ALLOCATOR_HPP
#define PANOHEAP_ALLOCATOR_HPP

#if __cplusplus < 201703L
#error "panoheap's .hpp headers need -std=c++17 or later; its .h headers work from C++11"
#endif

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <type_traits>

#include <panoheap/allocator.h>
#include <panoheap/marks.h>

namespace ph
{

/* It holds its text itself, so it allocates nothing and may outlive the allocator. It is exported
 * so that one shared library can catch what another throws. */
class __attribute__((visibility("default"))) bad_alloc : public std::bad_alloc
{
public:
    bad_alloc(const char *arena, std::size_t bytes) noexcept : bytes_(bytes)
    {
        std::snprintf(arena_, sizeof arena_, "%s", arena);
        std::snprintf(what_, sizeof what_, "arena %s has no room for %zu bytes", arena_, bytes);
    }

    const char *what() const noexcept override { return what_; }
    const char *arena() const noexcept { return arena_; }
    std::size_t bytes() const noexcept { return bytes_; }

private:
    std::size_t bytes_;
    char arena_[PH_NAME_BYTES];
    char what_[PH_NAME_BYTES + 64];
};

namespace detail
{

[[noreturn]] inline void abort_with(const ph_allocator *allocator, const char *message)
{
    ph_mark_fault fault = {PH_MARK_MISUSE, allocator->name, message, nullptr, nullptr, 0, {}};
    ph_mark_arena_fault(allocator->arena, &fault);
    const ph_context *context = allocator->context;
    ph_report report = {PH_FAULT_MISUSE, allocator->name, nullptr, ph_context_frame(context),
                        message};
    if (context && context->handler)
        context->handler(&report, context->user);
    else
        ph_report_print(&report, nullptr);
    std::abort();
}

[[noreturn, gnu::cold]] inline void out_of_room(const ph_allocator *allocator, std::size_t bytes)
{
#ifdef __cpp_exceptions
    throw bad_alloc(allocator->name, bytes);
#else
    abort_with(allocator, bad_alloc(allocator->name, bytes).what());
#endif
}

[[noreturn, gnu::cold]] inline void too_many_items([[maybe_unused]] const ph_allocator *allocator)
{
#ifdef __cpp_exceptions
    throw std::bad_array_new_length();
#else
    abort_with(allocator, "the size of an array overflows");
#endif
}

inline void *allocate(ph_allocator *allocator, std::size_t bytes, std::size_t align)
{
    void *block = ph_alloc(allocator, bytes, align);
    if (!block)
        out_of_room(allocator, bytes);
    return block;
}

} // namespace detail

/* Two are equal if they use the same ph_allocator.  Cost and threads: as that allocator. */
template <class T> class allocator
{
public:
    using value_type = T;

    /* A container keeps its arena when it is assigned to, so a level's list that is moved from a
     * frame's does not die with the frame. A swap exchanges arenas, or it would be undefined. */
    using propagate_on_container_copy_assignment = std::false_type;
    using propagate_on_container_move_assignment = std::false_type;
    using propagate_on_container_swap = std::true_type;
    using is_always_equal = std::false_type;

    /* There is no default arena, so using this fails to compile or link. It is declared because
     * clang with libstdc++ 16 otherwise refuses a map of strings or vectors. */
#if __has_cpp_attribute(gnu::error)
    [[gnu::error("give the container an arena, such as &heap.allocator")]]
#endif
    allocator() noexcept;

    allocator(ph_allocator *arena) noexcept : arena_(arena) {}
    template <class U> allocator(const allocator<U> &other) noexcept : arena_(other.arena()) {}

    /* A count above max_size throws std::bad_array_new_length. */
    [[nodiscard]] T *allocate(std::size_t count)
    {
        if (count > max_size())
            detail::too_many_items(arena_);
        return static_cast<T *>(detail::allocate(arena_, count * sizeof(T), alignof(T)));
    }

    void deallocate(T *items, std::size_t) noexcept { ph_free(arena_, items); }

    std::size_t max_size() const noexcept { return PTRDIFF_MAX / sizeof(T); }
    ph_allocator *arena() const noexcept { return arena_; }

private:
    ph_allocator *arena_;
};

template <class T, class U> bool operator==(const allocator<T> &a, const allocator<U> &b) noexcept
{
    return a.arena() == b.arena();
}

template <class T, class U> bool operator!=(const allocator<T> &a, const allocator<U> &b) noexcept
{
    return !(a == b);
}

} // namespace ph

#endif
