// ph::allocator and ph::memory_resource under the standard containers. It also builds without
// exceptions and RTTI. The heaps are in debug mode, so a block freed in the wrong one aborts.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include <panoheap/engine.hpp>

template <class T> using vector = std::vector<T, ph::allocator<T>>;
using string = std::basic_string<char, std::char_traits<char>, ph::allocator<char>>;

static char memory[2][1 << 18];
static ph_heap heaps[2];
static ph_allocator *const one = &heaps[0].allocator, *const two = &heaps[1].allocator;

static bool is_in(const ph_allocator *arena, const void *block)
{
    return reinterpret_cast<std::uintptr_t>(block) -
               reinterpret_cast<std::uintptr_t>(arena->region.base) <
           arena->region.bytes;
}

struct alignas(256) wide {
    char bytes[256];
};

struct tree {
    vector<tree> children; // of a type that is not complete yet
};

static void it_rebinds_for_nodes_and_shared_pointers()
{
    ph::allocator<void> any(one);
    assert(any == ph::allocator<wide>(one) && any != ph::allocator<wide>(two));
    std::map<int, string, std::less<>, ph::allocator<std::pair<const int, string>>> names(any);
    std::unordered_map<int, int, std::hash<int>, std::equal_to<>,
                       ph::allocator<std::pair<const int, int>>>
        squares(any);
    for (int i = 0; i < 100; i++) {
        names.emplace(i, string(100, 'x', two));
        squares[i] = i * i;
    }
    assert(is_in(one, &names.at(7)) && is_in(two, names.at(7).data()) && is_in(one, &squares[7]));

    std::list<int, ph::allocator<int>> first(3, 7, one), second(one);
    second.splice(second.end(), first);
    assert(second.size() == 3 && is_in(one, &second.back()));

    tree root = {vector<tree>(one)};
    root.children.push_back({vector<tree>(two)});
    vector<wide> wides(3, wide(), one);
    std::shared_ptr<wide> shared = std::allocate_shared<wide>(any);
    for (const wide *each : {wides.data(), shared.get()})
        assert(is_in(one, each) && reinterpret_cast<std::uintptr_t>(each) % 256 == 0);
}

static void assignment_keeps_the_arena_and_a_swap_exchanges_it()
{
    vector<int> here(10, 1, one), there(20, 2, two), near(30, 3, one);
    here = there;
    assert(here.size() == 20 && is_in(one, here.data()));
    here = vector<int>(50, 4, two);
    assert(here.size() == 50 && is_in(one, here.data()));
    const int *items = near.data();
    here = std::move(near);
    assert(here.data() == items && is_in(one, vector<int>(here).data()));
    swap(here, there);
    assert(there.data() == items && there.get_allocator().arena() == one);
    assert(here.get_allocator().arena() == two);
}

struct foreign_base {
    virtual ~foreign_base() = default;
    std::uintptr_t words[2] = {};
};

struct agreeable : std::pmr::memory_resource {
    void *do_allocate(std::size_t, std::size_t) override { std::abort(); }
    void do_deallocate(void *, std::size_t, std::size_t) override {}
    bool do_is_equal(const memory_resource &) const noexcept override { return true; }
};

struct laid_out_like_a_question : foreign_base, agreeable {
    bool do_is_equal(const memory_resource &other) const noexcept override
    {
        return other.is_equal(*this);
    }
};

static void resources_are_equal_if_their_heap_is()
{
    ph::memory_resource first(one), second(one), other(two);
    assert(first.is_equal(first) && first == second && second == first && first != other);
    assert(first != *std::pmr::new_delete_resource() && first != *std::pmr::null_memory_resource());
    assert(first != std::pmr::monotonic_buffer_resource(&first));
    assert(first != agreeable() && first != laid_out_like_a_question());

    ph_locked locked;
    ph_locked_init(&locked, one);
    assert(first != ph::memory_resource(&locked.allocator));
    ph_locked_fini(&locked);

    std::pmr::vector<int> from(100, 7, &first), to(&second);
    const int *items = from.data();
    to = std::move(from);
    assert(to.data() == items);
}

static void running_out_leaves_the_container_as_it_was()
{
#ifdef __cpp_exceptions
    vector<int> numbers(3, 7, one);
    try {
        numbers.reserve(1000000);
        assert(false);
    } catch (const ph::bad_alloc &error) {
        assert(error.bytes() == 4000000 && !std::strcmp(error.arena(), "one"));
    }
    assert(numbers.size() == 3 && ph_allocator_stats(one).failures == 1);

    std::string name(PH_NAME_BYTES - 1, 'x');
    assert(ph::bad_alloc((name + "cut").c_str(), SIZE_MAX).what() ==
           "arena " + name + " has no room for 18446744073709551615 bytes");
#endif
}

int main() // NOLINT(bugprone-exception-escape): the test then fails
{
    for (int i = 0; i < 2; i++) {
        ph_allocator_desc desc = {i ? "two" : "one", {memory[i], sizeof memory[i]}, nullptr, true};
        ph_heap_init(&heaps[i], &desc);
    }
    it_rebinds_for_nodes_and_shared_pointers();
    assignment_keeps_the_arena_and_a_swap_exchanges_it();
    resources_are_equal_if_their_heap_is();
    running_out_leaves_the_container_as_it_was();
    for (ph_heap &heap : heaps) {
        assert(ph_allocator_stats(&heap.allocator).used_bytes == 0);
        ph_heap_fini(&heap);
    }
    std::puts("passed");
}
