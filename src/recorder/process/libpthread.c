#include "recorder/process/libpthread.h"

#include "recorder/process/seccomp.h"
#include "recorder/process/state.h"

/* Without the library there is one thread, whose id is that of the process. A forked child that may
 * not ask for its id makes do with any. */
static int clock_of_only_thread(pthread_t thread, clockid_t *clock)
{
    (void)thread;
    long tid = phi_this_process.pid;
    if (!tid)
        tid = phi_seccomp_allows(PHI_NEED_GETTID) ? PHI_SYS(gettid) : 1;
    *clock = (clockid_t)(~(unsigned long)tid << 3);
    return 0;
}

void phi_libpthread_find(void)
{
    if (phi_next.pthread_setname_np)
        return;
    void *get_clock = phi_lookup_from(phi_startup.last, "pthread_getcpuclockid");
    phi_next.pthread_getcpuclockid = get_clock ? get_clock : (void *)clock_of_only_thread;
    phi_next.pthread_setname_np = phi_lookup_from(phi_startup.last, "pthread_setname_np");
}
