/* A stack's marker that rewinds when its scope is left, also by an exception.
 *
 * marks.h has the scopes for the profiler: ph_system_scope and ph_no_alloc_scope.
 *
 *     static char memory[1 << 16];
 *     ph_stack stack;
 *     ph_allocator_desc desc = {"temp", {memory, sizeof memory}, nullptr, false};
 *     ph_stack_init(&stack, &desc);
 *     {
 *         ph::scoped_marker marker(&stack);                     // before what it releases
 *         std::vector<float, ph::allocator<float>> weights(100, 0.5f, &stack.allocator);
 *     }
 *     assert(ph_allocator_stats(&stack.allocator).used_bytes == 0);
 *     ph_stack_fini(&stack);
 */
#ifndef PANOHEAP_STACK_HPP
#define PANOHEAP_STACK_HPP

#include <panoheap/allocator.hpp>
#include <panoheap/stack.h>

namespace ph
{

/* Releases all that the stack gave out during its life. It runs no destructors.
 * Cost and threads: as ph_stack_rewind. */
class scoped_marker
{
public:
    [[nodiscard]] explicit scoped_marker(ph_stack *stack) noexcept
        : stack_(stack), marker_(ph_stack_mark(stack))
    {
    }

    scoped_marker(const scoped_marker &) = delete;
    scoped_marker &operator=(const scoped_marker &) = delete;
    ~scoped_marker() { rewind(); }

    /* Releases now too, as at the end of each turn of a loop. */
    void rewind() noexcept { ph_stack_rewind(stack_, marker_); }

private:
    ph_stack *stack_;
    ph_stack_marker marker_;
};

} // namespace ph

#endif
