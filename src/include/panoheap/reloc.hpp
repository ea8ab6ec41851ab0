/* A pin on a block of a relocating heap that ends when its scope is left, also by an exception.
 *
 *     static char memory[1 << 16];
 *     ph_reloc assets;
 *     ph_reloc_desc desc = PH_DEFAULTS;
 *     desc.name = "assets";
 *     desc.region = {memory, sizeof memory};
 *     ph_reloc_init(&assets, &desc);
 *     ph_reloc_handle sound = ph_reloc_alloc(&assets, 100 * sizeof(float), 0);
 *     if (ph::scoped_pin<float> samples{&assets, sound}) {
 *         ph_reloc_defragment(&assets, 64 << 10);               // leaves them where they are
 *         std::fill_n(samples.get(), 100, 0.5f);
 *     }
 *     ph_reloc_free(&assets, sound);
 *     ph_reloc_fini(&assets);
 */
#ifndef PANOHEAP_RELOC_HPP
#define PANOHEAP_RELOC_HPP

#include <panoheap/allocator.hpp>
#include <panoheap/reloc.h>

#include <type_traits>
#include <utility>

namespace ph
{

/* Keeps a block where it is, and points to it as a T. It is empty for a stale or null handle.
 * Cost and threads: as ph_reloc_pin, so another thread may use the block but not end the pin. */
template <class T = void> class scoped_pin
{
public:
    scoped_pin() noexcept = default;

    [[nodiscard]] scoped_pin(ph_reloc *heap, ph_reloc_handle handle) noexcept
        : heap_(heap), handle_(handle), block_(static_cast<T *>(ph_reloc_pin(heap, handle)))
    {
        static_assert(std::is_void_v<T> || std::is_trivially_copyable_v<T>,
                      "a relocating heap moves its blocks with memmove");
    }

    scoped_pin(scoped_pin &&other) noexcept { *this = std::move(other); }

    scoped_pin &operator=(scoped_pin &&other) noexcept
    {
        T *block = std::exchange(other.block_, nullptr);
        reset();
        heap_ = other.heap_;
        handle_ = other.handle_;
        block_ = block;
        return *this;
    }

    ~scoped_pin() { reset(); }

    /* Unpins now, and leaves it empty. */
    void reset() noexcept
    {
        if (std::exchange(block_, nullptr))
            ph_reloc_unpin(heap_, handle_);
    }

    explicit operator bool() const noexcept { return block_ != nullptr; }
    T *get() const noexcept { return block_; }
    T *operator->() const noexcept { return block_; }
    std::add_lvalue_reference_t<T> operator*() const noexcept { return *block_; }

private:
    ph_reloc *heap_ = nullptr;
    ph_reloc_handle handle_ = {};
    T *block_ = nullptr;
};

} // namespace ph

#endif
