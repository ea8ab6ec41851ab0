/* Joins and leaves the recordings of `record --pid`, for which we were loaded into a running game.
 * Everything here changes under the lock that dlopen takes. Nothing allocates or waits for a lock.
 */
#include "protocol/attach.h"
#include "recorder/hooks/rebind.h"
#include "recorder/loader/lookup.h"
#include "recorder/sample/live_set.h"
#include "recorder/transport/image.h"
#include "recorder/transport/modules.h"

#include <string.h>

/* A live collector comes to unhook us from an idle thread, which spares the game's frame. */
enum { WAIT_FOR_COLLECTOR_NS = 500000000, RETRY_NS = 10000000 };

static atomic_bool is_hooked;
static _Atomic uint64_t leave_at_ns;
static pthread_mutex_t *loader_lock;
static uint64_t hooked_modules; /* a hash of their list */

/* A forked child has its parent's session, and is no part of it. */
static bool is_in_session(void)
{
    return phi_this_process.pid && !phi_session_stopped(phi_recorder.session) &&
           !phi_session_collector_died(phi_recorder.session);
}

static uint64_t hash_modules(void)
{
    uint64_t hash = 0;
    for (const phi_object *object = phi_startup.executable; object; object = object->l_next)
        hash = phi_salt(phi_salt(hash + (uintptr_t)object) + (uintptr_t)object->l_ld);
    return hash;
}

/* Under a seccomp filter that came since we joined, the hooks stay, and only pass calls on. */
static enum phi_attach_answer leave(void)
{
    phi_image_leave();
    if (!phi_seccomp.filters_read && !phi_rebind_undo())
        return PHI_ATTACH_AGAIN;
    is_hooked = false;
    return PHI_ATTACH_DONE;
}

static enum phi_attach_answer hook_modules(void)
{
    if (!phi_rebind_all())
        return PHI_ATTACH_AGAIN;
    for (phi_object *object = phi_startup.executable; object; object = object->l_next)
        phi_modules_set_patched(object);
    hooked_modules = hash_modules();
    return PHI_ATTACH_DONE;
}

static enum phi_attach_answer join(const phi_attach_request *request)
{
    /* A collector that was slow may have missed our answer, and ask again. */
    const char *joined = phi_recorder.session_entry + sizeof PHI_SESSION_VARIABLE;
    if (is_hooked && is_in_session())
        return strcmp(joined, request->address) == 0 ? PHI_ATTACH_DONE : PHI_ATTACH_IS_RECORDED;

    /* The collector must then see again that all threads have left the hooks. */
    if (is_hooked) {
        leave();
        return PHI_ATTACH_AGAIN;
    }
    enum phi_attach_answer answer = phi_image_join(request);
    if (answer != PHI_ATTACH_DONE)
        return answer;
    phi_live_set_clear();
    loader_lock = (pthread_mutex_t *)request->loader_lock;
    leave_at_ns = hooked_modules = 0;
    is_hooked = true;
    hook_modules();
    return PHI_ATTACH_DONE;
}

/* Recording starts for all hooks at once, so no block is seen whose free would not be. */
static enum phi_attach_answer start(void)
{
    if (!is_hooked || !is_in_session())
        return PHI_ATTACH_NO_SESSION;
    if (!phi_recorder.off)
        return PHI_ATTACH_DONE;

    /* Loads and unloads were not seen so far. Stacks will announce what they need. */
    if (hooked_modules != hash_modules()) {
        phi_modules_forget_all();
        if (hook_modules() != PHI_ATTACH_DONE)
            return PHI_ATTACH_AGAIN;
    }
    if (!phi_rebind_lazy_imports())
        return PHI_ATTACH_AGAIN;
    phi_recorder.off = false;
    phi_this_process.image = phi_recorder.image;
    return PHI_ATTACH_DONE;
}

PHI_EXPORT uint64_t panoheap_attach_v1(const phi_attach_request *request)
{
    if (!phi_startup.is_late)
        return PHI_ATTACH_IS_PRELOADED;
    if (request->step == PHI_ATTACH_JOIN)
        return join(request);
    if (request->step == PHI_ATTACH_START)
        return start();
    return is_hooked && !is_in_session() ? leave() : PHI_ATTACH_DONE;
}

void phi_on_unrecorded_call(void)
{
    if (!is_hooked || is_in_session())
        return;
    uint64_t now_ns = phi_clock_ns(), due_ns = leave_at_ns;
    if (now_ns < due_ns ||
        !atomic_compare_exchange_strong(&leave_at_ns, &due_ns,
                                        now_ns + (due_ns ? RETRY_NS : WAIT_FOR_COLLECTOR_NS)) ||
        !due_ns)
        return;
    uint64_t mask = phi_signals_block();
    if (phi_next.pthread_mutex_trylock(loader_lock) == 0) {
        /* The lock is recursive, and this call may come from the loader itself. */
        if (loader_lock->__data.__count == 1 && is_hooked && !is_in_session())
            leave();
        pthread_mutex_unlock(loader_lock);
    }
    phi_signals_restore(mask);
}
