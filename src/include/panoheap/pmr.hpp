/* Any allocator as a std::pmr::memory_resource, for C++17 containers.
 *
 * The resource has a virtual table, so with hot reload make it, and its containers, on the side
 * that stays loaded. A container must not outlive a rewind or reset of its allocator.
 *
 *     static char memory[1 << 16];
 *     ph_frame scratch;
 *     ph_allocator_desc desc = {"scratch", {memory, sizeof memory}, nullptr, false};
 *     ph_frame_init(&scratch, &desc);
 *     ph::memory_resource resource(&scratch.allocator);
 *     assert(std::pmr::vector<int>(1000, 7, &resource).back() == 7);
 *     ph_frame_fini(&scratch);
 */
#ifndef PANOHEAP_PMR_HPP
#define PANOHEAP_PMR_HPP

#include <cstdlib>
#include <memory_resource>
#include <new>

#include <panoheap/allocator.h>

namespace ph
{

/* Running out throws std::bad_alloc, or aborts where exceptions are off.
 * Cost and threads: as the allocator. */
class memory_resource final : public std::pmr::memory_resource
{
public:
    explicit memory_resource(ph_allocator *allocator) noexcept : allocator_(allocator) {}

    ph_allocator *allocator() const noexcept { return allocator_; }

private:
    void *do_allocate(std::size_t bytes, std::size_t align) override
    {
        if (void *block = ph_alloc(allocator_, bytes, align))
            return block;
#ifdef __cpp_exceptions
        throw std::bad_alloc();
#else
        std::abort();
#endif
    }

    void do_deallocate(void *block, std::size_t, std::size_t) override
    {
        ph_free(allocator_, block);
    }

    /* By identity, since games are often built without RTTI. */
    bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override
    {
        return this == &other;
    }

    ph_allocator *allocator_;
};

} // namespace ph

#endif
