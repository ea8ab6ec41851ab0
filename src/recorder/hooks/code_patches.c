#include "recorder/hooks/code_patches.h"

#include "arch/entry.h"
#include "recorder/hooks/frames.h"
#include "recorder/lua/builds.h"
#include "recorder/transport/image.h"

enum { SLOTS_BYTES = 192 << 10 /* whole pages of any size */, PLACE_STEP_BYTES = 1 << 20 };

_Static_assert(PHI_PATCHES_MAX * sizeof(phi_code_patch) <= SLOTS_BYTES, "the slots must fit");

/* Where the slots of each patched module are, so that a forked child knows what it inherited. */
enum { PATCHED_MAX = 64 };
static const phi_code_patch *patched[PATCHED_MAX];
static unsigned patched_count;

static bool ask(phi_sender *sender, uintptr_t module, enum phi_patch_step step, const void *slot)
{
    return phi_sender_ask(sender,
                          &(phi_note){PHI_NOTE_PATCH, PHI_VALUES(module, step, (uintptr_t)slot)});
}

/* Below the module if possible, since the heap grows up from an executable. A hint never replaces a
 * mapping, and where it is taken, the kernel's own choice is often near enough. */
static phi_code_patch *map_slots(uintptr_t module)
{
    const uintptr_t reach = PHI_JUMP_REACH_BYTES;
    for (uintptr_t tried = SLOTS_BYTES; tried < 2 * reach; tried += PLACE_STEP_BYTES) {
        if (tried < reach && tried >= module)
            continue;
        uintptr_t hint = phi_page_down(module) + (tried < reach ? -tried : tried - reach);
        long got = PHI_SYS(mmap, hint, SLOTS_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (got < 0)
            break;
        if ((uintptr_t)got - module + reach < 2 * reach)
            return (phi_code_patch *)got;
        PHI_SYS(munmap, got, SLOTS_BYTES);
    }
    return NULL;
}

static bool is_patched(const phi_object *object)
{
    for (unsigned i = 0; i < PHI_MIN(patched_count, (unsigned)PATCHED_MAX); i++)
        if (phi_object_protection(object, patched[i]->address) & PROT_READ &&
            memcmp((const void *)patched[i]->address, patched[i]->jump, patched[i]->jump_bytes) ==
                0)
            return true;
    return false;
}

static enum phi_patch_step check(const phi_code_patch *patch, const phi_object *object)
{
    if (patch->checksum != phi_code_patch_checksum(patch) ||
        ((patch->role == PHI_PATCH_WINDOW || patch->role == PHI_PATCH_LUA) &&
         !phi_spec_named(patch->spec_name)) ||
        (~phi_object_protection(object, patch->address) & (PROT_READ | PROT_EXEC)) ||
        memcmp((const void *)patch->address, patch->displaced, patch->displaced_bytes) != 0)
        return PHI_PATCHING_CHANGED;
    return patch->imitates_call && phi_has_shadow_stack() ? PHI_PATCHING_SHADOW_STACK
                                                          : PHI_PATCHING_DONE;
}

static void publish_code(const void *start, size_t bytes)
{
    __builtin___clear_cache((char *)start, (char *)start + bytes);
}

/* The page stays executable throughout: a policy such as SELinux's might not give that back. */
static bool write_jump(const phi_code_patch *patch, const phi_object *object)
{
    uintptr_t start = phi_page_down(patch->address),
              bytes = patch->address + patch->jump_bytes - start;
    int protection = phi_object_protection(object, patch->address);
    bool is_writable = PHI_SYS(mprotect, start, bytes, protection | PROT_WRITE) == 0;
    if (is_writable) {
        publish_code(patch->code, sizeof patch->code);
        publish_code(memcpy((void *)patch->address, patch->jump, patch->jump_bytes),
                     patch->jump_bytes);
    }
    PHI_SYS(mprotect, start, bytes, protection);
    return is_writable;
}

/* Fills the slots, and leaves the module as it is. */
static enum phi_patch_step fetch(phi_sender *sender, const phi_object *object,
                                 phi_code_patch *slots, size_t *count)
{
    uintptr_t module = phi_object_range(object).start;
    while (*count < PHI_PATCHES_MAX && ask(sender, module, PHI_PATCHING_NEXT, slots + *count)) {
        phi_code_patch *patch =
            memcpy(&slots[(*count)++], &sender->ring.ring->patch, sizeof *patch);
        enum phi_patch_step step = check(patch, object);
        if (step != PHI_PATCHING_DONE)
            return step;
        patch->entry =
            (uintptr_t)(phi_patch_wraps(patch->role) ? phi_wrap_entry : phi_notify_entry);
    }
    return PHI_SYS(mprotect, slots, SLOTS_BYTES, PROT_READ | PROT_EXEC) == 0
               ? PHI_PATCHING_DONE
               : PHI_PATCHING_FORBIDDEN;
}

/* The slots outlive the module, as thunks do. */
static enum phi_patch_step apply(phi_sender *sender, const phi_object *object)
{
    if (!phi_sender_may(sender, PHI_NEED_PATCHING))
        return PHI_PATCHING_FORBIDDEN;
    phi_code_patch *slots = map_slots(phi_object_range(object).start);
    if (!slots)
        return PHI_PATCHING_NO_ROOM;
    size_t count = 0;
    enum phi_patch_step step = fetch(sender, object, slots, &count);
    if (step != PHI_PATCHING_DONE || !count) {
        PHI_SYS(munmap, slots, SLOTS_BYTES);
        return step;
    }
    phi_entries_prepare();
    patched[patched_count++ % PATCHED_MAX] = slots;
    for (const phi_code_patch *patch = slots; patch < slots + count; patch++) {
        if (patch->role == PHI_PATCH_WINDOW)
            phi_frames_note_hook(phi_spec_named(patch->spec_name), object);
        if (patch->role == PHI_PATCH_LUA)
            phi_lua_build_add_patch(object, patch);
        if (!write_jump(patch, object))
            return PHI_PATCHING_FORBIDDEN;
    }
    return PHI_PATCHING_DONE;
}

void phi_code_patches_apply(phi_sender *sender, const phi_object *object, bool is_idle)
{
    uintptr_t module = phi_object_range(object).start;
    if (!phi_sealed_get(&phi_recorder.session->modules_to_patch) ||
        !ask(sender, module, PHI_PATCHING_ANY, NULL))
        return;
    enum phi_patch_step outcome = is_patched(object) ? PHI_PATCHING_INHERITED
                                  : is_idle          ? apply(sender, object)
                                                     : PHI_PATCHING_THREADS;
    ask(sender, module, outcome, NULL);
}
