// ph::pool and the scopes, in normal and in debug mode. It also builds without exceptions and RTTI.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <memory>

#include <panoheap/pool.hpp>
#include <panoheap/reloc.hpp>
#include <panoheap/stack.hpp>

static char memory[1 << 16];
static const ph_region odd_region = {memory + 1, sizeof memory - 1};
static ph_context settings;
static int alive, faults;

struct counted {
    explicit counted([[maybe_unused]] bool fails = false)
    {
#ifdef __cpp_exceptions
        if (fails)
            throw 7;
#endif
        alive++;
    }
    counted(const counted &) = delete;
    ~counted() { alive--; }
};

static void each_object_is_destructed_once()
{
    {
        ph::pool<counted> pool("pool", odd_region, &settings);
        ph::handle<counted> first = pool.create(), second = pool.create(), null;
        assert(alive == 2 && pool.size() == 2 && first != second && !null && !pool.get(null));
        assert(pool.handle_of(pool.get(second)) == second && !pool.handle_of(nullptr));
        assert(pool.destroy(first) && !pool.destroy(first) && !pool.destroy(null) && alive == 1);
        ph::handle<counted> reused = pool.create();
        assert(reused.raw.index == first.raw.index && !pool.get(first) && !pool.destroy(first));
        pool.clear();
        assert(alive == 0 && pool.size() == 0 && !pool.get(second));
        pool.create(), pool.create(), pool.create();
        assert(ph_allocator_check(pool.allocator()));
    }
    assert(alive == 0);
}

static void a_throwing_constructor_gives_its_slot_back()
{
#ifdef __cpp_exceptions
    ph::pool<counted> pool("pool", odd_region, &settings);
    for (std::size_t i = 0; i <= pool.capacity(); i++)
        try {
            pool.create(true);
            assert(false);
        } catch (int) {
            assert(alive == 0 && pool.size() == 0);
        }
    assert(ph_allocator_check(pool.allocator()));
#endif
}

static void a_full_pool_leaves_a_move_only_argument_alone()
{
    using owner = std::unique_ptr<counted>;
    ph::pool<owner> pool("pool", {memory, ph::pool<owner>::region_bytes(1, settings.debug)},
                         &settings);
    owner first(new counted), second(new counted);
    ph::handle<owner> made = pool.try_create(std::move(first));
    ph::handle<owner> refused = pool.try_create(std::move(second));
    // NOLINTNEXTLINE(bugprone-use-after-move)
    assert(*pool.get(made) && !first && !refused && second);
    assert(pool.capacity() == 1 && ph_allocator_stats(pool.allocator()).failures == 1);
}

static void objects_are_aligned_and_value_initialised()
{
    struct alignas(512) wide {
        int value;
    };
    std::memset(memory, 1, sizeof memory);
    ph::pool<wide> pool("pool", odd_region, &settings);
    while (pool.try_create())
        continue;
    std::size_t visited = 0;
    std::as_const(pool).for_each([&](const wide &each) {
        visited += reinterpret_cast<std::uintptr_t>(&each) % 512 == 0 && each.value == 0;
    });
    assert(visited == pool.capacity() && visited > 10);
    pool.for_each([&](wide &each) { pool.destroy(pool.handle_of(&each)); });
    assert(pool.size() == 0 && pool.get(pool.create(5))->value == 5);
}

struct node {
    ph::pool<node> &pool;
    ph::handle<node> self, partner;
    int heirs;
    counted count;

    node(ph::pool<node> &owner, int heir_count)
        : pool(owner), self(owner.handle_of(this)), heirs(heir_count)
    {
    }

    ~node()
    {
        assert(!pool.get(self));
        pool.destroy(partner);
        if (heirs) {
            node *heir = pool.get(pool.try_create(pool, heirs - 1));
            assert(heir && heir != this);
        }
    }
};

static void destructors_may_use_the_pool()
{
    {
        ph::pool<node> pool("pool", odd_region, &settings);
        for (int round = 0; round < 2; round++) {
            node *a = pool.get(pool.create(pool, 0)), *b = pool.get(pool.create(pool, 0));
            a->partner = b->self;
            b->partner = a->self;
            if (round == 0)
                assert(pool.destroy(a->self) && alive == 0 && pool.size() == 0);
        }
        assert(pool.destroy(pool.create(pool, 4)) && alive == 3);
        assert(ph_allocator_check(pool.allocator()));
    }
    assert(alive == 0);
}

static void a_marker_rewinds_its_own_scope()
{
    ph_stack stack;
    ph_allocator_desc desc = {"stack", odd_region, &settings, false};
    ph_stack_init(&stack, &desc);
    auto used = [&] { return ph_allocator_stats(&stack.allocator).used_bytes; };
    ph_stack_alloc(&stack, 100, 0);
    std::size_t before = used();
    {
        ph::scoped_marker outer(&stack);
        ph_stack_alloc(&stack, 100, 0);
        std::size_t between = used();
        {
            ph::scoped_marker inner(&stack);
            ph_stack_alloc(&stack, 100, 0);
            inner.rewind();
            assert(used() == between);
            ph_stack_alloc(&stack, 100, 0);
        }
        assert(used() == between && between > before);
    }
    assert(used() == before);
    ph_stack_fini(&stack);
}

static void a_pin_holds_until_its_last_owner_ends()
{
    ph_reloc heap;
    ph_reloc_desc desc = {"assets", odd_region, &settings, false, 0};
    ph_reloc_init(&heap, &desc);
    ph_reloc_handle hole = ph_reloc_alloc(&heap, 1000, 0), kept = ph_reloc_alloc(&heap, 1000, 0);
    ph_reloc_free(&heap, hole);
    auto settle = [&] {
        while (!ph_reloc_is_compact(&heap))
            ph_reloc_defragment(&heap, 4096);
        return ph_reloc_get(&heap, kept);
    };
    void *place = ph_reloc_get(&heap, kept);
    {
        assert(!ph::scoped_pin<>(&heap, hole));
        ph::scoped_pin<int> outer(&heap, kept);
        {
            ph::scoped_pin<int> first(&heap, kept), second(std::move(first));
            *second = 7;
            outer = std::move(second);
        }
        ph::scoped_pin<int> &same = outer;
        outer = std::move(same);
        assert(settle() == place && outer.get() == place);
    }
    assert(settle() != place && *ph::scoped_pin<const int>(&heap, kept) == 7);
    assert(ph_reloc_free(&heap, kept));
    ph_reloc_fini(&heap);
}

static void an_overrun_is_found_at_the_pools_end()
{
#ifndef __SANITIZE_ADDRESS__
    {
        ph::pool<counted> pool("pool", odd_region, &settings);
        reinterpret_cast<char *>(pool.get(pool.create()))[sizeof(counted)] = 0;
    }
    assert(faults == 1);
#endif
}

int main() // NOLINT(bugprone-exception-escape): the test then fails
{
    settings.handler = [](const ph_report *report, void *) {
        faults += report->kind < PH_WARNING_HIGH_WATER;
    };
    for (bool debug : {false, true}) {
        settings.debug = debug;
        each_object_is_destructed_once();
        a_throwing_constructor_gives_its_slot_back();
        a_full_pool_leaves_a_move_only_argument_alone();
        objects_are_aligned_and_value_initialised();
        destructors_may_use_the_pool();
        a_marker_rewinds_its_own_scope();
        a_pin_holds_until_its_last_owner_ends();
        assert(alive == 0 && faults == 0);
    }
    an_overrun_is_found_at_the_pools_end();
    std::puts("passed");
}
