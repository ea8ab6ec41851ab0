#include "recorder/transport/modules.h"

#include "recorder/loader/lookup.h"
#include "recorder/unwind/rule_cache.h"

/* With more loaded at once, the rest are announced each time that they are met. */
enum { MODULES_MAX = 4096 };

typedef struct {
    phi_object *_Atomic object;
    phi_mem_range range;
    uint32_t position; /* in the loader's list when it was patched, or 0 */
    atomic_bool is_announced, is_patched;
} entry;

/* A forked child starts with none, and announces its modules anew. Two threads may both add an
 * object, which costs no more than doing the work twice. */
static struct {
    PHI_OWN_PAGES _Atomic uint32_t count;
    entry entries[MODULES_MAX];
} table;

void phi_modules_init(void) { phi_process_wipe_on_fork(&table, sizeof table); }
void phi_modules_forget_all(void) { memset(&table, 0, sizeof table); }

void phi_modules_note_change(void)
{
    phi_recorder.code_generation++;
    phi_recorder.generation++;
}

static entry *find(const void *object)
{
    for (uint32_t i = 0, count = table.count; i < count; i++)
        if (atomic_load_explicit(&table.entries[i].object, memory_order_acquire) == object)
            return &table.entries[i];
    return NULL;
}

static entry *find_or_add(phi_object *object)
{
    entry *found = find(object);
    for (uint32_t i = 0; !found && i < MODULES_MAX; i++) {
        phi_object *none = NULL;
        if (table.entries[i].object ||
            !atomic_compare_exchange_strong(&table.entries[i].object, &none, object))
            continue;
        found = &table.entries[i];
        found->range = phi_object_range(object);
        found->position = 0;
        for (uint32_t count = table.count; count <= i;)
            atomic_compare_exchange_weak(&table.count, &count, i + 1);
    }
    return found;
}

void phi_modules_announce(phi_sender *sender, phi_object *object, const char *path)
{
    entry *known = find(object);
    if (known && known->is_announced)
        return;
    phi_mem_range range = phi_object_range(object);
    uint64_t values[6 + PHI_BUILD_ID_MAX / 8] = {range.start, range.start + range.size,
                                                 object->l_addr};
    values[3] = object == phi_startup.self ? PHI_MODULE_IS_RECORDER : 0;
    if (!phi_startup_has(object) && !phi_path_is_system(object->l_name))
        values[3] = PHI_MODULE_IS_PLUGIN;
    values[4] = phi_object_build_id(object, values + 5, PHI_BUILD_ID_MAX);
    if (!phi_startup_has(object))
        values[PHI_COUNT(values) - 1] = PHI_LOADED_LATE + (known ? known->position : 0);
    phi_sender_write(sender, &(phi_note){PHI_NOTE_MODULE, values, PHI_COUNT(values), .text = path,
                                         .is_path = !phi_object_is_vdso(object)});

    /* The collector opens the file now, before it can be deleted. And since no other thread uses
     * the entry before then, no stack can reach the collector ahead of its module. While
     * --pid joins, nothing is recorded yet, and the collector catches up without holding the game.
     */
    if (!phi_recorder.off)
        phi_sender_wait_for_collector(sender);
    if ((known = find_or_add(object)))
        known->is_announced = true;
}

bool phi_modules_is_patched(const phi_object *object)
{
    const entry *known = find(object);
    return known && known->is_patched;
}

void phi_modules_set_patched(phi_object *object)
{
    entry *known = find_or_add(object);
    if (!known)
        return;
    uint32_t position = 0;
    for (const phi_object *earlier = object->l_prev; earlier; earlier = earlier->l_prev)
        position++;
    known->position = position;
    known->is_patched = true;
}

void phi_modules_loader_frees(phi_sender *sender, const void *block)
{
    for (entry *known; (known = find(block));) {
        if (sender && known->is_announced) {
            phi_rule_cache_forget(known->range);

            phi_modules_note_change();
            /* The collector finishes copying a plugin before the game can write over it. */
            phi_sender_write(sender, &(phi_note){PHI_NOTE_UNLOAD, PHI_VALUES(known->range.start)});
            phi_sender_wait_for_collector(sender);
        }
        known->is_announced = known->is_patched = false;
        known->object = NULL;
    }
}
