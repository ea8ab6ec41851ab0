/* Any allocator as a std::pmr::memory_resource, for C++17 containers.
 *
 * The resource has a virtual table, so with hot reload make it, and its containers, on the side
 * that stays loaded, or use allocator.hpp. A container must not outlive a rewind or reset of its
 * allocator.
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

#include <panoheap/allocator.hpp>

#include <cstdint>
#include <cstring>
#include <memory_resource>

namespace ph
{
namespace detail
{

struct question_text {
    virtual ~question_text() = default; /* which makes it the first base in memory */
    std::uintptr_t words[2];
};

/* Passed to another resource's is_equal, it asks: do you use this allocator?
 *
 * Games are often built without RTTI, and each plugin has its own virtual tables, so neither can
 * tell a resource's class. A question is known by the text in front of it instead. That is safe to
 * read, since a cast to void, which needs no RTTI, finds where the whole object starts. */
class question final : question_text, public std::pmr::memory_resource
{
public:
    explicit question(const ph_allocator *allocator) noexcept : question_text()
    {
        words[0] = 0x706165686f6e6170; /* "panoheap" */
        words[1] = reinterpret_cast<std::uintptr_t>(allocator);
    }

    bool is_same_as(const std::pmr::memory_resource &other) const noexcept
    {
        const char *mine = start_of(*this), *theirs = start_of(other);
        return bytes_of(&other) - theirs == bytes_of<std::pmr::memory_resource>(this) - mine &&
               std::memcmp(theirs + (bytes_of(words) - mine), words, sizeof words) == 0;
    }

private:
    template <class T> static const char *bytes_of(const T *object) noexcept
    {
        return reinterpret_cast<const char *>(object);
    }

    static const char *start_of(const std::pmr::memory_resource &resource) noexcept
    {
        return bytes_of(dynamic_cast<const void *>(&resource));
    }

    void *do_allocate(std::size_t, std::size_t) override { std::abort(); }
    void do_deallocate(void *, std::size_t, std::size_t) override {}
    bool do_is_equal(const std::pmr::memory_resource &) const noexcept override { return false; }
};

} // namespace detail

/* Two are equal if they use the same ph_allocator. Running out throws ph::bad_alloc.
 * Cost and threads: as the allocator. */
class memory_resource final : public std::pmr::memory_resource
{
public:
    explicit memory_resource(ph_allocator *allocator) noexcept : allocator_(allocator) {}

    ph_allocator *allocator() const noexcept { return allocator_; }

private:
    void *do_allocate(std::size_t bytes, std::size_t align) override
    {
        return detail::allocate(allocator_, bytes, align);
    }

    void do_deallocate(void *block, std::size_t, std::size_t) override
    {
        ph_free(allocator_, block);
    }

    bool do_is_equal(const std::pmr::memory_resource &other) const noexcept override
    {
        detail::question about_mine(allocator_), about_none(nullptr);
        if (this == &other || about_mine.is_same_as(other))
            return true;
        /* The second question finds out a resource that says yes to everything. */
        return other.is_equal(about_mine) && !other.is_equal(about_none);
    }

    ph_allocator *allocator_;
};

} // namespace ph

#endif
