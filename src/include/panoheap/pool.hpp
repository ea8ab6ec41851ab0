/* A pool of objects of one type, which runs their constructors and destructors.
 *
 * Use it as pool.h, whose inline paths it takes. Objects never move, so T need be neither copyable
 * nor movable, and may have any alignment. Constructors and destructors may create and destroy
 * other objects of the pool. It stores no address of code, so it survives a hot reload if T does.
 *
 *     struct enemy { std::string name; int health; };
 *     static char memory[1 << 16];
 *     ph::pool<enemy> enemies("enemies", {memory, sizeof memory});
 *     ph::handle<enemy> boss = enemies.create("ogre", 100);
 *     enemies.for_each([](enemy &each) { each.health -= 10; });
 *     assert(enemies.get(boss)->health == 90);
 *     enemies.destroy(boss);
 *     assert(enemies.get(boss) == nullptr);
 */
#ifndef PANOHEAP_POOL_HPP
#define PANOHEAP_POOL_HPP

#include <panoheap/allocator.hpp>
#include <panoheap/pool.h>

#include <cstdint>
#include <type_traits>
#include <utility>

namespace ph
{

/* Null by default. It means something only to the pool that issued it. T may be incomplete. */
template <class T> struct handle {
    ph_pool_handle raw = {};

    /* Whether it is not null. Only its pool knows whether it is stale. */
    explicit operator bool() const noexcept { return raw.generation != 0; }

    friend bool operator==(handle a, handle b) noexcept
    {
        return a.raw.index == b.raw.index && a.raw.generation == b.raw.generation;
    }

    friend bool operator!=(handle a, handle b) noexcept { return !(a == b); }
};

/* Cost: O(1) and no system call, unless stated.  Threads: as pool.h. */
template <class T> class pool
{
public:
    /* Holds as many as fit. A region that is null or too small for one throws ph::bad_alloc. */
    pool(const char *name, ph_region region, ph_context *context = nullptr)
        : pool(ph_pool_desc{name, region, context, false, 0, 0, 0, 0, false, {}})
    {
    }

    /* For the other options. The item's size comes from T, and the hooks are ignored. */
    explicit pool(ph_pool_desc desc)
    {
        desc = for_items(desc);
        if (ph_pool_init(&pool_, &desc) == 0)
            return;
        desc.capacity = desc.capacity ? desc.capacity : 1;
        if (std::size_t needed_bytes = ph_pool_region_bytes(&desc))
            detail::out_of_room(&pool_.allocator, needed_bytes);
        detail::abort_with(&pool_.allocator, "its capacity or alignment is not valid");
    }

    pool(const pool &) = delete;
    pool &operator=(const pool &) = delete;

    /* Destructs the objects that are still live; `panoheap leaks` lists them.
     * Cost: O(the most that were ever live). */
    ~pool()
    {
        if constexpr (!std::is_trivially_destructible_v<T>)
            destruct_all();
        ph_pool_fini(&pool_);
    }

    /* The size of a region for `capacity` objects. */
    static std::size_t region_bytes(std::uint32_t capacity, bool debug = false) noexcept
    {
        ph_pool_desc desc = for_items({nullptr, {}, nullptr, debug, 0, 0, capacity, 0, false, {}});
        return ph_pool_region_bytes(&desc);
    }

    /* Makes T(arguments...), or T{arguments...} for an aggregate. A full pool gives the null handle
     * and leaves the arguments alone. If the constructor throws, its slot is free again. */
    template <class... Arguments> [[nodiscard]] handle<T> try_create(Arguments &&...arguments)
    {
        handle<T> made;
        void *item = ph_pool_alloc(&pool_, &made.raw);
        if (!item)
            return made;
        unfinished slot = {&pool_, made.raw};
        if constexpr (std::is_constructible_v<T, Arguments...>)
            ::new (item) T(std::forward<Arguments>(arguments)...);
        else
            ::new (item) T{std::forward<Arguments>(arguments)...};
        slot.owner = nullptr;
        return made;
    }

    /* As try_create, but a full pool throws ph::bad_alloc. */
    template <class... Arguments> handle<T> create(Arguments &&...arguments)
    {
        handle<T> made = try_create(std::forward<Arguments>(arguments)...);
        if (!made)
            detail::out_of_room(&pool_.allocator, sizeof(T));
        return made;
    }

    /* Returns false, and does nothing, for a stale or null handle. The handle is already stale
     * while the destructor runs, so objects that destroy each other end once each. */
    bool destroy(handle<T> object) noexcept
    {
        if constexpr (!std::is_trivially_destructible_v<T>) {
            if (!destruct(object))
                return false;
            pool_.slots[object.raw.index].generation = object.raw.generation;
        }
        return ph_pool_free(&pool_, object.raw);
    }

    /* Null for a stale or null handle. */
    T *get(handle<T> object) noexcept { return find(object); }
    const T *get(handle<T> object) const noexcept { return find(object); }

    /* The null handle for anything but a live object. It works in the object's constructor. */
    handle<T> handle_of(const T *object) const noexcept
    {
        return {ph_pool_handle_of(&pool_, object)};
    }

    /* Calls `visit(T &)` for each live object. It may create and destroy any; whether a new one is
     * visited is not stated.  Cost: O(the most that were ever live). */
    template <class Visit> void for_each(Visit &&visit)
    {
        for (std::uint32_t index = 0, end = pool_.touched; index < end; index++)
            if (T *object = find(handle_at(index)))
                visit(*object);
    }

    template <class Visit> void for_each(Visit &&visit) const
    {
        const_cast<pool *>(this)->for_each([&](const T &object) { visit(object); });
    }

    /* Destroys every object. One that a destructor creates may stay.  Cost: as for_each. */
    void clear() noexcept
    {
        for (std::uint32_t index = pool_.touched; index-- > 0;)
            destroy(handle_at(index));
    }

    std::size_t size() const noexcept { return pool_.live; }
    std::size_t capacity() const noexcept { return pool_.capacity; }

    /* For stats, checks and budgets. Do not allocate or free through it. */
    ph_allocator *allocator() noexcept { return &pool_.allocator; }

private:
    /* Frees a slot whose constructor has thrown; `try` would not compile without exceptions. */
    struct unfinished {
        ph_pool *owner;
        ph_pool_handle slot;

        ~unfinished()
        {
            if (owner)
                ph_pool_free(owner, slot);
        }
    };

    static ph_pool_desc for_items(ph_pool_desc desc) noexcept
    {
        desc.item_bytes = sizeof(T);
        desc.item_align = desc.item_align > alignof(T) ? desc.item_align : alignof(T);
        desc.skip_zeroing = true;
        desc.hooks = {};
        return desc;
    }

    handle<T> handle_at(std::uint32_t index) const noexcept
    {
        return {{index, pool_.slots[index].generation}};
    }

    T *find(handle<T> object) const noexcept
    {
        void *item = ph_pool_get(&pool_, object.raw);
        return item ? std::launder(static_cast<T *>(item)) : nullptr;
    }

    /* Leaves the slot stale but on no list, so that the destructor cannot be given its memory. */
    bool destruct(handle<T> object) noexcept
    {
        T *item = find(object);
        if (!item)
            return false;
        pool_.slots[object.raw.index].generation = 0;
        item->~T();
        return true;
    }

    /* Frees nothing, so the profiler sees what was left. Each further pass ends the objects that
     * destructors created in the one before. */
    void destruct_all() noexcept
    {
        if (pool_.allocator.debug)
            ph_allocator_check(&pool_.allocator); /* fini will not see these objects' guards */
        for (bool found = pool_.live != 0; std::exchange(found, false);)
            for (std::uint32_t index = pool_.touched; index-- > 0;)
                found |= destruct(handle_at(index));
    }

    ph_pool pool_;
};

} // namespace ph

#endif
