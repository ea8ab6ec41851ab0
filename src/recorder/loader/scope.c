#include "recorder/loader/scope.h"

#include "recorder/loader/lookup.h"

/* glibc's r_scope_elem. */
typedef struct {
    const phi_object *const *objects;
    unsigned count;
} search_list;

/* Three private members of its link_map. Their place differs between releases. */
typedef struct {
    const search_list *first_room[4];
    size_t room_count;
    const search_list *const *lists; /* ends with NULL */
} scope_members;

/* The executable's lists never outgrow their first room. */
static size_t find_scope_members(void)
{
    enum { LINK_MAP_BYTES_MIN = 1100 };
    for (size_t at = sizeof(phi_object); at + sizeof(scope_members) <= LINK_MAP_BYTES_MIN;
         at += sizeof(void *)) {
        const scope_members *found =
            (const scope_members *)((const char *)phi_startup.executable + at);
        if (found->lists == found->first_room && found->room_count == PHI_COUNT(found->first_room))
            return at;
    }
    return 0;
}

void *phi_scope_find(const phi_object *object, const char *name)
{
    static size_t offset;
    if (!offset && !(offset = find_scope_members()))
        return NULL;
    const scope_members *scope = (const scope_members *)((const char *)object + offset);
    for (const search_list *const *list = scope->lists; list && *list; list++) {
        for (unsigned i = 0; i < (*list)->count; i++) {
            const phi_object *other = (*list)->objects[i];
            if (other != phi_startup.self && phi_object_symbol(other, name, PHI_DEFAULT_VERSION))
                return phi_object_find(other, name);
        }
    }
    return NULL;
}
