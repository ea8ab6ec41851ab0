#include "alloc/tlsf.h"

typedef phi_tlsf_block block;
typedef phi_tlsf_region region;
typedef phi_tlsf_footer footer;

enum {
    FREE = PHI_TLSF_FREE,
    AFTER_FREE = PHI_TLSF_AFTER_FREE,
    MARKED = PHI_TLSF_MARKED,
    FLAGS = PHI_TLSF_FLAGS,
    WORD = PHI_TLSF_BLOCK_OVERHEAD,
    MIN_BLOCK = PHI_TLSF_MIN_BLOCK,
    COLUMN_BITS = 5,
    LINEAR_BITS = 9, /* row 0 has one column for each size below 512 */
};

_Static_assert((sizeof(region) + WORD) % PHI_TLSF_ALIGN == 0, "the first payload is aligned");
_Static_assert(sizeof(region) + WORD + WORD == PHI_TLSF_REGION_OVERHEAD, "as the header says");
_Static_assert(sizeof(block) + sizeof(footer) == MIN_BLOCK, "a free block holds its links");

/* Lists are numbered row * PHI_TLSF_COLUMNS + column, in order of size. */
static unsigned list_of(size_t size)
{
    unsigned top = 63 ^ (unsigned)__builtin_clzl(size | 1u << LINEAR_BITS);
    return ((top - LINEAR_BITS) << COLUMN_BITS) + (unsigned)(size >> (top - COLUMN_BITS));
}

static size_t size_of(const block *b) { return phi_tlsf_block_bytes(b); }
static block *at(const void *base, size_t offset) { return (block *)((char *)base + offset); }
static block *block_of(const void *memory) { return phi_tlsf_block_of(memory); }
static block *first_block(const region *r) { return at(r, sizeof *r); }
static footer *size_before(const block *b) { return (footer *)b - 1; }

static region *region_at(const void *memory)
{
    return (region *)((char *)memory + (-(uintptr_t)memory & FLAGS));
}

/* Atomic, because another thread may be reading the size of a used neighbour. */
static void set_word(block *b, size_t word) { __atomic_store_n(&b->word, word, __ATOMIC_RELAXED); }

/* Whether a list has more blocks cannot be predicted. So rather than branch, the code below writes
 * to a block where that does no harm. */
PHI_INLINE block *or_else(block *b, block *other)
{
    return (block *)((uintptr_t)b | ((uintptr_t)other & -(uintptr_t)!b));
}

/* Makes `size` bytes at `b`, which follow a used block, into a free block. */
PHI_INLINE void link_block(phi_tlsf *heap, block *b, size_t size)
{
    PHI_ASSERT(size >= MIN_BLOCK && size % PHI_TLSF_ALIGN == 0);
    unsigned list = list_of(size), row = list >> COLUMN_BITS, column = list % PHI_TLSF_COLUMNS;
    b->word = size | FREE;
    b->next = heap->lists[list];
    or_else(b->next, b)->previous = b;
    b->previous = NULL;
    heap->lists[list] = b;
    heap->column_bits[row] |= 1u << column;
    heap->row_bits |= 1u << row;
    heap->free_bytes += size;
    *size_before(at(b, size)) = size;
}

PHI_INLINE void set_head(phi_tlsf *heap, unsigned list, block *head)
{
    unsigned row = list >> COLUMN_BITS, column = list % PHI_TLSF_COLUMNS;
    heap->lists[list] = head;
    uint32_t columns = heap->column_bits[row] &= ~((uint32_t)!head << column);
    heap->row_bits &= ~((uint32_t)!columns << row);
}

PHI_INLINE size_t unlink_head(phi_tlsf *heap, block *b, unsigned list)
{
    heap->free_bytes -= size_of(b);
    or_else(b->next, b)->previous = NULL;
    set_head(heap, list, b->next);
    return size_of(b);
}

PHI_INLINE size_t unlink_block(phi_tlsf *heap, block *b)
{
    size_t size = size_of(b);
    block *next = b->next, *previous = b->previous;
    heap->free_bytes -= size;
    or_else(next, b)->previous = previous;

    unsigned list = list_of(size);
    block **links[] = {&heap->lists[list], (block **)((uintptr_t)previous + offsetof(block, next))};
    *links[previous != NULL] = next;
    set_head(heap, list, heap->lists[list]);
    return size;
}

/* Frees `size` bytes at `b`, which follow a used block, merging them with what comes after. */
PHI_INLINE void release(phi_tlsf *heap, block *b, size_t size)
{
    block *after = at(b, size);
    if (after->word & FREE)
        size += unlink_block(heap, after);
    else
        set_word(after, after->word | AFTER_FREE);
    link_block(heap, b, size);
}

/* Uses `size` of the `room` bytes at `b`, whose end was free, and leaves the rest free. */
PHI_INLINE void occupy(phi_tlsf *heap, block *b, size_t room, size_t size, size_t flags)
{
    if (room - size >= MIN_BLOCK) {
        link_block(heap, at(b, size), room - size);
    } else {
        size = room;
        set_word(at(b, size), at(b, size)->word & ~(size_t)AFTER_FREE);
    }
    b->word = size | flags;
}

bool phi_tlsf_add(phi_tlsf *heap, void *memory, size_t bytes)
{
    region *r = region_at(memory);
    size_t lost = (size_t)((char *)r - (char *)memory) + sizeof *r + WORD;
    if (bytes < lost + MIN_BLOCK || bytes > PHI_TLSF_REGION_MAX)
        return false;
    size_t size = (bytes - lost) & ~(size_t)FLAGS;
    *r = (region){.next = heap->regions, .end = at(first_block(r), size)};
    if (r->next)
        r->next->previous = r;
    heap->regions = r;
    r->end->word = AFTER_FREE;
    link_block(heap, first_block(r), size);
    return true;
}

bool phi_tlsf_is_empty(const void *memory)
{
    const region *r = region_at(memory);
    const block *first = first_block(r);
    return (first->word & FREE) && at(first, size_of(first)) == r->end;
}

void phi_tlsf_remove(phi_tlsf *heap, void *memory)
{
    region *r = region_at(memory);
    unlink_block(heap, first_block(r));
    if (r->next)
        r->next->previous = r->previous;
    *(r->previous ? &r->previous->next : &heap->regions) = r->next;
}

/* The first list from `list` on that has a block, or 0, which is for sizes that no block has. */
PHI_INLINE unsigned first_from(const phi_tlsf *heap, unsigned list)
{
    unsigned row = list >> COLUMN_BITS;
    if (row >= PHI_TLSF_ROWS)
        return 0;
    uint32_t columns = heap->column_bits[row] & ~0u << list % PHI_TLSF_COLUMNS;
    if (!columns) {
        uint32_t rows = heap->row_bits & ~1u << row;
        if (!rows)
            return 0;
        row = (unsigned)__builtin_ctz(rows);
        columns = heap->column_bits[row];
    }
    return row << COLUMN_BITS | (unsigned)__builtin_ctz(columns);
}

/* How far into `b` an aligned block can start. What is skipped must make a block of its own. */
static size_t gap_in(const block *b, size_t align, size_t offset)
{
    size_t gap = -((uintptr_t)b + WORD + offset) & (align - 1);
    return gap && gap < MIN_BLOCK ? gap + align : gap;
}

PHI_INLINE void *allocate(phi_tlsf *heap, size_t request, size_t align, size_t offset, bool at_end)
{
    if (request > PHI_TLSF_REGION_MAX || align > PHI_TLSF_REGION_MAX)
        return NULL;
    bool aligned = align > PHI_TLSF_ALIGN;
    size_t size = phi_tlsf_bytes_for(request);

    /* The closest list may fit, and then reuses a hole exactly. The second look is sure to. */
    unsigned list = first_from(heap, list_of(size));
    block *b = heap->lists[list];
    if (b && size_of(b) < size + (aligned ? gap_in(b, align, offset) : 0)) {
        list =
            first_from(heap, aligned ? list_of(size + align + PHI_TLSF_ALIGN - 1) + 1 : list + 1);
        b = heap->lists[list];
    }
    if (!b)
        return NULL;

    size_t room = unlink_head(heap, b, list), gap = aligned ? gap_in(b, align, offset) : 0;
    if (at_end)
        gap += (room - gap - size) & -align;
    if (gap)
        link_block(heap, b, gap);
    occupy(heap, at(b, gap), room - gap, size, gap ? AFTER_FREE : 0);
    return at(b, gap + WORD);
}

void *phi_tlsf_alloc(phi_tlsf *heap, size_t size, size_t align)
{
    return align > PHI_TLSF_ALIGN ? phi_tlsf_alloc_offset(heap, size, align, 0)
                                  : allocate(heap, size, 0, 0, false);
}

void *phi_tlsf_alloc_offset(phi_tlsf *heap, size_t size, size_t align, size_t offset)
{
    return allocate(heap, size, align, offset, false);
}

void *phi_tlsf_alloc_at_end(phi_tlsf *heap, size_t size, size_t align)
{
    PHI_ASSERT(align >= MIN_BLOCK);
    return allocate(heap, size, align, 0, true);
}

size_t phi_tlsf_free(phi_tlsf *heap, void *memory)
{
    block *b = block_of(memory);
    size_t size = size_of(b);
    if (b->word & AFTER_FREE) {
        b->word |= FREE; /* for phi_tlsf_is_free */
        b = (block *)((char *)b - *size_before(b));
        size += unlink_block(heap, b);
    }
    release(heap, b, size);
    return size_of(b) - WORD;
}

bool phi_tlsf_resize(phi_tlsf *heap, void *memory, size_t size)
{
    if (size > PHI_TLSF_REGION_MAX)
        return false;
    block *b = block_of(memory);
    size_t wanted = phi_tlsf_bytes_for(size), held = size_of(b), flags = b->word & AFTER_FREE;
    block *after = at(b, held);
    if (wanted > held) {
        if (!(after->word & FREE) || held + size_of(after) < wanted)
            return false;
        occupy(heap, b, held + unlink_block(heap, after), wanted, flags);
    } else if (held - wanted >= MIN_BLOCK) {
        b->word = wanted | flags;
        release(heap, at(b, wanted), held - wanted);
    }
    return true;
}

void phi_tlsf_split(void *memory, size_t offset)
{
    block *b = block_of(memory);
    PHI_ASSERT(offset % PHI_TLSF_ALIGN == 0 && offset >= MIN_BLOCK &&
               size_of(b) >= offset + MIN_BLOCK);
    at(b, offset)->word = size_of(b) - offset;
    b->word = offset | (b->word & AFTER_FREE);
}

size_t phi_tlsf_usable_size(const void *memory)
{
    return phi_tlsf_usable_in(phi_tlsf_shared_word(memory));
}

bool phi_tlsf_is_free(const void *memory) { return phi_tlsf_shared_word(memory) & FREE; }

PHI_INLINE bool has_sound_size(const region *r, const block *b)
{
    return size_of(b) >= MIN_BLOCK && size_of(b) <= (size_t)((char *)r->end - (char *)b);
}

bool phi_tlsf_seems_used(const void *memory, const void *address)
{
    return phi_tlsf_region_uses(region_at(memory), address);
}

size_t phi_tlsf_largest(const phi_tlsf *heap)
{
    if (!heap->row_bits)
        return 0;
    int row = 31 - __builtin_clz(heap->row_bits);
    return size_of(
               heap->lists[row * PHI_TLSF_COLUMNS + 31 - __builtin_clz(heap->column_bits[row])]) -
           WORD;
}

bool phi_tlsf_walk(const phi_tlsf *heap, phi_tlsf_cursor *cursor)
{
    const region *r = cursor->region;
    block *b = r ? at(cursor->memory, cursor->usable_bytes) : NULL;
    if (!r || b >= r->end) {
        r = r ? r->next : heap->regions;
        if (!r)
            return false;
        b = first_block(r);
    }
    *cursor =
        (phi_tlsf_cursor){at(b, WORD), size_of(b) - WORD, !(b->word & FREE), b->word & MARKED, r};
    return true;
}

static const char *check_region(const region *r, size_t *free_bytes, const block **where)
{
    bool after_free = false;
    for (const block *b = first_block(r);; b = at(b, size_of(b))) {
        *where = b;
        if (!(b->word & AFTER_FREE) == after_free)
            return "a block is wrong about the one before it";
        if (b == r->end)
            return b->word & ~(size_t)AFTER_FREE ? "the end of a region is overwritten" : NULL;
        if (!has_sound_size(r, b) || (b->word & FLAGS & ~(size_t)(FREE | AFTER_FREE | MARKED)))
            return "a block's size is overwritten";
        if (after_free && (b->word & FREE))
            return "two free blocks touch";
        after_free = b->word & FREE;
        if (after_free && *size_before(at(b, size_of(b))) != size_of(b))
            return "the end of a free block is overwritten";
        *free_bytes += after_free ? size_of(b) : 0;
    }
}

bool phi_tlsf_holds(const phi_tlsf *heap, const block *b)
{
    for (const region *r = heap->regions; r; r = r->next)
        if (b >= first_block(r) && b < r->end)
            return ((uintptr_t)b + WORD) % PHI_TLSF_ALIGN == 0;
    return false;
}

static const char *check_list(const phi_tlsf *heap, unsigned list, size_t *free_bytes,
                              const block **where)
{
    unsigned row = list >> COLUMN_BITS, column = list % PHI_TLSF_COLUMNS;
    const block *b = heap->lists[list];
    if ((b != NULL) != (heap->column_bits[row] >> column & 1) ||
        (heap->column_bits[row] != 0) != (heap->row_bits >> row & 1))
        return "the bitmaps disagree with the free lists";
    for (const block *previous = NULL; b; previous = b, b = b->next) {
        if (!phi_tlsf_holds(heap, b))
            return "a free block's links are overwritten";
        *where = b;
        if (b->previous != previous)
            return "a free block's links are overwritten";
        if (!(b->word & FREE) || list_of(size_of(b)) != list)
            return "a block is on the wrong free list";
        *free_bytes += size_of(b);
    }
    return NULL;
}

const char *phi_tlsf_check(const phi_tlsf *heap, const void **where)
{
    const char *fault = NULL;
    const block *b = NULL;
    size_t in_regions = 0, in_lists = 0;
    for (const region *r = heap->regions; r && !fault; r = r->next)
        fault = check_region(r, &in_regions, &b);
    for (unsigned list = 0; list < PHI_TLSF_ROWS * PHI_TLSF_COLUMNS && !fault; list++) {
        b = NULL;
        fault = check_list(heap, list, &in_lists, &b);
    }
    if (!fault && (in_regions != heap->free_bytes || in_lists != heap->free_bytes))
        fault = "a free block is on no list";
    if (where)
        *where = fault && b ? at(b, WORD) : NULL;
    return fault;
}
