/* Structure-of-arrays storage whose live rows are always 0 to count - 1.
 *
 * Use it for what is updated in bulk: particles, transforms. A loop reads only the columns that it
 * needs and meets no holes. Removing a row moves the last one into its place, so keep a handle, not
 * a row number or a pointer. Objects that must not move belong in pool.h.
 *
 *     enum { X, SPEED };
 *     static char memory[1 << 16];
 *     ph_columns sparks;
 *     ph_columns_desc desc = PH_DEFAULTS;
 *     desc.name = "sparks";
 *     desc.region = ph_region_of(memory, sizeof memory);
 *     desc.capacity = 1000;
 *     desc.column_bytes[X] = desc.column_bytes[SPEED] = sizeof(float);
 *     ph_columns_init(&sparks, &desc);
 *     float *x = (float *)ph_columns_data(&sparks, X);
 *     float *speed = (float *)ph_columns_data(&sparks, SPEED);
 *     ph_row_handle handle;
 *     speed[ph_columns_add(&sparks, &handle)] = 3;
 *     for (uint32_t row = 0; row < ph_columns_count(&sparks); row++)
 *         x[row] += speed[row];
 *     assert(x[ph_columns_row(&sparks, handle)] == 3);
 *     ph_columns_fini(&sparks);
 */
#ifndef PANOHEAP_COLUMNS_H
#define PANOHEAP_COLUMNS_H

#include <panoheap/allocator.h>
#include <panoheap/slots.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PH_MAX_COLUMNS 32
#define PH_NO_ROW UINT32_MAX

/* All zeros is the null handle. */
typedef struct ph_row_handle {
    uint32_t index, generation;
} ph_row_handle;

typedef struct ph_columns_desc {
    const char *name;
    ph_region region;
    ph_context *context;
    bool debug;           /* rows past the count hold 0xDD, and ASan and Valgrind refuse them */
    uint32_t capacity;    /* required. A row takes its columns and 4 bytes */
    uint32_t max_handles; /* 8 bytes each; default: one for every row */
    size_t column_bytes[PH_MAX_COLUMNS]; /* the size of one element; the first 0 ends the list */
} ph_columns_desc;

typedef struct ph_columns {
    ph_allocator allocator; /* for stats and budgets, with a row as a block; it cannot allocate */
    ph_slots slots;
    uint32_t *slot_of_row;
    uint32_t count, capacity, column_count;
    size_t row_bytes;
    char *data[PH_MAX_COLUMNS];
    size_t column_bytes[PH_MAX_COLUMNS];
} ph_columns;

/* The size of a region that is large enough; 0 if the descriptor is bad. */
size_t ph_columns_region_bytes(const ph_columns_desc *desc);

int ph_columns_init(ph_columns *table, const ph_columns_desc *desc);
void ph_columns_fini(ph_columns *table);

/* Appends a row of zeros and returns its number, with a handle unless `handle` is null. Returns
 * PH_NO_ROW and changes nothing if no row, or no handle, is left.
 * Cost: O(columns).  Threads: one at a time, as for every function that changes the table. */
uint32_t ph_columns_add(ph_columns *table, ph_row_handle *handle);

/* Removes a row. To remove in a loop, go from the last row down. A row past the count is a fault.
 * Cost: O(columns). */
void ph_columns_remove_row(ph_columns *table, uint32_t row);

/* Returns false for a stale or null handle.
 * Cost: O(columns). */
bool ph_columns_remove(ph_columns *table, ph_row_handle handle);

/* Removes every row.
 * Cost: O(rows). */
void ph_columns_reset(ph_columns *table);

/* The row's handle; the null handle if it was added without one, or is past the count.
 * Cost: O(1). */
ph_row_handle ph_columns_handle(const ph_columns *table, uint32_t row);

/* Verifies that rows and handles agree. On damage it calls the handler and returns false.
 * Cost: O(rows). */
bool ph_columns_check(const ph_columns *table);

static inline uint32_t ph_columns_count(const ph_columns *table) { return table->count; }

/* A column's array: aligned to PH_CACHE_LINE, and at this address until fini. */
static inline void *ph_columns_data(const ph_columns *table, uint32_t column)
{
    return column < table->column_count ? table->data[column] : NULL;
}

/* Where the handle's row is now; PH_NO_ROW for a stale or null handle.
 * Cost: O(1). */
static inline uint32_t ph_columns_row(const ph_columns *table, ph_row_handle handle)
{
    if (!ph_slots_holds(&table->slots, handle.index, handle.generation))
        return PH_NO_ROW;
    return table->slots.at[handle.index].value;
}

#ifdef __cplusplus
}
#endif

#endif
