#include "recorder/loader/lookup.h"

#include "arch/entry.h"
#include "recorder/loader/object_ranges.h"

#include <string.h>

struct phi_next phi_next;
struct phi_startup phi_startup;
void *phi_other_wait;

static void *find_from(const phi_object *object, const char *name, __typeof__(phi_object_find) find)
{
    for (; object; object = phi_startup_after(object)) {
        /* The vDSO is in the list, but is not searched. */
        void *found = phi_object_is_vdso(object) ? NULL : find(object, name);
        if (found)
            return found;
    }
    return NULL;
}

void *phi_lookup(const char *name)
{
    return find_from(phi_startup.executable, name, phi_object_find_any);
}

static const phi_object *first_behind_us(void)
{
    return (phi_startup.is_late ? phi_startup.executable : phi_startup.self)->l_next;
}

void *phi_lookup_next(const char *name)
{
    return find_from(first_behind_us(), name, phi_object_find_any);
}

void *phi_lookup_from(const phi_object *object, const char *name)
{
    void *found = NULL;
    for (; object && !found; object = object->l_next)
        found = phi_object_find_any(object, name);
    return found;
}

bool phi_startup_has(const phi_object *object)
{
    const phi_object *at = phi_startup.executable;
    while (at && at != object)
        at = phi_startup_after(at);
    return at != NULL;
}

static const phi_object *loaded_as(const char *needed)
{
    for (const phi_object *object = phi_startup.executable; object; object = object->l_next) {
        uintptr_t soname = phi_object_number(object, DT_SONAME);
        const char *names = phi_object_table(object, DT_STRTAB);
        if ((soname && strcmp(names + soname, needed) == 0) ||
            strcmp(phi_file_name(object->l_name), needed) == 0 ||
            strcmp(object->l_name, needed) == 0)
            return object;
    }
    return NULL;
}

void *phi_lookup_below(const phi_object *root, const char *name)
{
    const phi_object *queue[192] = {root};
    size_t count = 1;
    for (size_t at = 0; at < count; at++) {
        void *found = phi_object_find_any(queue[at], name);
        if (found)
            return found;
        const char *names = phi_object_table(queue[at], DT_STRTAB);
        for (const Elf64_Dyn *entry = queue[at]->l_ld; entry->d_tag != DT_NULL; entry++) {
            const phi_object *needed =
                entry->d_tag == DT_NEEDED ? loaded_as(names + entry->d_un.d_val) : NULL;
            for (size_t i = 0; needed && i < count; i++)
                needed = queue[i] == needed ? NULL : needed;
            if (needed && count < PHI_COUNT(queue))
                queue[count++] = needed;
        }
    }
    return NULL;
}

static bool comes_after(const phi_object *object, const phi_object *other)
{
    while (other && other->l_next != object)
        other = other->l_next;
    return object && other;
}

/* The start-up scope holds all up to the loader, and what those depend on. */
static void find_end_of_startup(phi_object *loader)
{
    phi_startup.last = loader;
    for (const phi_object *at = phi_startup.executable; at; at = phi_startup_after(at)) {
        const char *names = phi_object_table(at, DT_STRTAB);
        for (const Elf64_Dyn *entry = at->l_ld; entry->d_tag != DT_NULL; entry++) {
            const phi_object *needed =
                entry->d_tag == DT_NEEDED ? loaded_as(names + entry->d_un.d_val) : NULL;
            if (comes_after(needed, phi_startup.last))
                phi_startup.last = (phi_object *)needed;
        }
    }
}

/* It runs before there can be a second thread or a dlopen, since both allocate first; or else in
 * the dlopen that loads us. */
void phi_lookup_init(void)
{
    phi_object *self = phi_object_at((uintptr_t)phi_lookup_init);
    phi_startup.self = phi_startup.last = self;
    phi_startup.executable = phi_object_first(self);
    while (phi_startup.last->l_next)
        phi_startup.last = phi_startup.last->l_next;
    phi_object *loader = phi_object_at(phi_loader_state()->r_brk);
    if ((phi_startup.is_late = comes_after(self, loader)))
        find_end_of_startup(loader);
    const phi_object *behind = first_behind_us();

#define FIND_NEXT(name)                                                                            \
    phi_next.name = (__typeof__(phi_next.name))find_from(behind, #name, phi_object_find);
    PHI_NEXT_FUNCTIONS(FIND_NEXT)

    phi_object *allocator = phi_object_at((uintptr_t)phi_next.malloc);
    phi_startup.libc =
        phi_object_at((uintptr_t)find_from(behind, "gnu_get_libc_version", phi_object_find));
    phi_startup.loader = phi_object_range(loader);
    phi_startup.recorder = phi_object_range(self);
    if (allocator != phi_startup.libc)
        phi_startup.allocator = phi_object_range(allocator);
    if (phi_object_at((uintptr_t)phi_next.wait) != phi_startup.libc)
        phi_other_wait = (void *)phi_next.wait;
    phi_startup.malloc_is_replaced =
        !phi_startup.is_late &&
        !phi_in_range(phi_startup.recorder, (uintptr_t)phi_lookup("malloc"));
    phi_object_ranges_init(phi_startup.executable, !phi_startup.malloc_is_replaced);
    atomic_store_explicit(&phi_startup.ready, true, memory_order_release);
}
