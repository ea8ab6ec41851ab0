#include "recorder/loader/object_ranges.h"

#include "arch/sys.h"
#include "base/compiler.h"

enum { OBJECTS_MAX = 4096 };

/* Whoever sets `object` fills in the rest, and `size` last, which is 0 in an entry not in use. */
typedef struct {
    _Atomic uintptr_t start, size;
    phi_object *_Atomic object;
    const Elf64_Dyn *_Atomic dynamic;
    _Atomic uint64_t first_value; /* of its dynamic section */
} entry;

static struct {
    bool is_used;
    uint32_t trusted; /* the entries before this one need no check */
    _Atomic uint32_t count;
    entry entries[OBJECTS_MAX];
} table;

static bool covers(const entry *at, uintptr_t address)
{
    uintptr_t size = at->size;
    return address - at->start < size;
}

static bool is_still_mapped(const entry *at)
{
    const Elf64_Dyn *dynamic = at->dynamic;
    return phi_sys_can_read((uintptr_t)&dynamic->d_un) && dynamic->d_un.d_val == at->first_value;
}

static phi_object *search(uintptr_t address)
{
    for (uint32_t i = 0, count = table.count; i < count; i++) {
        const entry *at = &table.entries[i];
        if (!covers(at, address))
            continue;
        /* The entry may have been reused while we read it. And a library may lie in a gap between
         * the executable's segments. */
        phi_object *object = at->object;
        if (object && covers(at, address) && (i < table.trusted || is_still_mapped(at)) &&
            phi_object_segment_at(object, PT_LOAD, address))
            return object;
    }
    return NULL;
}

static void clear(entry *at)
{
    if (atomic_exchange(&at->size, 0))
        at->object = NULL;
}

/* Also clears what the object has replaced, in case its unloading was not seen. */
static bool is_known(const phi_object *object)
{
    phi_mem_range range = phi_object_range(object);
    if (!range.size || !object->l_ld)
        return false;
    bool is_found = false;
    for (entry *at = table.entries; at < table.entries + table.count; at++) {
        if (at->object == object && at->start == range.start && at->size == range.size &&
            at->dynamic == object->l_ld && at->first_value == object->l_ld->d_un.d_val)
            is_found = true;
        else if (at->object == object || at->dynamic == object->l_ld ||
                 (at >= table.entries + table.trusted && covers(at, range.start)))
            clear(at);
    }
    return is_found;
}

static void add(phi_object *object)
{
    phi_mem_range range = phi_object_range(object);
    for (uint32_t i = 0; range.size && object->l_ld && i < OBJECTS_MAX; i++) {
        entry *at = &table.entries[i];
        phi_object *none = NULL;
        if (at->object || !atomic_compare_exchange_strong(&at->object, &none, object))
            continue;
        at->dynamic = object->l_ld;
        at->first_value = object->l_ld->d_un.d_val;
        at->start = range.start;
        at->size = range.size;
        for (uint32_t count = table.count; count <= i;)
            atomic_compare_exchange_weak(&table.count, &count, i + 1);
        return;
    }
}

/* The loader appends. So unless an entry may be stale, all before a known object are known. */
static phi_object *skip_known(phi_object *object)
{
    while (object->l_next)
        object = object->l_next;
    while (object->l_prev && !(table.trusted == OBJECTS_MAX && is_known(object)))
        object = object->l_prev;
    return object;
}

void phi_object_ranges_add(phi_object *any)
{
    for (phi_object *object = table.is_used ? skip_known(any) : NULL; object;
         object = object->l_next)
        if (!is_known(object))
            add(object);
}

void phi_object_ranges_remove(const void *block)
{
    for (entry *at = table.entries; at < table.entries + table.count; at++)
        if (at->object == block)
            clear(at);
}

void phi_object_ranges_init(phi_object *first, bool sees_unloads)
{
    if (phi_loader_finds_objects())
        return;
    table.is_used = true;
    table.trusted = OBJECTS_MAX;
    phi_object_ranges_add(first);
    if (!sees_unloads)
        table.trusted = table.count;
    phi_object_search = search;
}
