#include "supervise/signals.h"

#include "base/compiler.h"
#include "collect/game/clock.h"
#include "util/process.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long the witness is given to report the same signal. */
enum { WITNESS_NS = 50000000 };

static const int forwarded[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM};
static const int others[] = {SIGPIPE, SIGXFSZ, SIGCHLD, SIGTTOU};

static struct sigaction original[NSIG];
static sigset_t original_mask;
static _Atomic uint64_t arrived_ns[NSIG];
static atomic_bool from_terminal[NSIG];

/* A handler cannot tell whether its signal went to the whole process group. So a second process,
 * the witness, waits in our group: a signal that it gets too was sent to the group. */
static _Atomic uint64_t *witnessed_ns;
static pid_t witness;

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    /* A hang-up goes to the session's leader alone, although the kernel sends it. */
    from_terminal[number] = info->si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
    if (!arrived_ns[number])
        arrived_ns[number] = phi_monotonic_ns();
}

/* It only interrupts the collector's sleep. */
static void on_child(int number) { (void)number; }

static void be_witness(const sigset_t *signals, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "ph-witness");
    phi_close_from(0);
    while (getppid() == parent) {
        int number = sigwaitinfo(signals, NULL);
        if (number > 0)
            witnessed_ns[number] = phi_monotonic_ns();
    }
    _exit(0);
}

void phi_forwarding_start(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < PHI_COUNT(forwarded); i++)
        sigaddset(&signals, forwarded[i]);
    sigprocmask(SIG_BLOCK, &signals, &original_mask);

    /* Without an exit signal, waiting for the game's descendants does not wait for it. */
    pid_t parent = getpid();
    void *page = mmap(NULL, NSIG * sizeof *witnessed_ns, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    witnessed_ns = page == MAP_FAILED ? NULL : page;
    witness = witnessed_ns ? (pid_t)PHI_SYS(clone, CLONE_UNTRACED) : -1;
    if (witness == 0)
        be_witness(&signals, parent);

    for (size_t i = 0; i < PHI_COUNT(forwarded); i++)
        sigaction(
            forwarded[i],
            &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART},
            &original[forwarded[i]]);
    for (size_t i = 0; i < PHI_COUNT(others); i++)
        sigaction(others[i],
                  &(struct sigaction){.sa_handler = others[i] == SIGCHLD ? on_child : SIG_IGN,
                                      .sa_flags = SA_RESTART},
                  &original[others[i]]);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
}

void phi_forwarding_undo(void)
{
    for (size_t i = 0; i < PHI_COUNT(forwarded); i++)
        sigaction(forwarded[i], &original[forwarded[i]], NULL);
    for (size_t i = 0; i < PHI_COUNT(others); i++)
        sigaction(others[i], &original[others[i]], NULL);
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
}

int phi_signal_next(bool *was_sent_to_group)
{
    for (size_t i = 0; i < PHI_COUNT(forwarded); i++) {
        int number = forwarded[i];
        uint64_t arrived = arrived_ns[number];
        if (!arrived)
            continue;
        *was_sent_to_group =
            from_terminal[number] || (witnessed_ns && witnessed_ns[number] + WITNESS_NS > arrived);
        if (*was_sent_to_group || phi_monotonic_ns() - arrived > WITNESS_NS) {
            arrived_ns[number] = 0;
            return number;
        }
    }
    return 0;
}

bool phi_signal_ends_game(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGQUIT ||
           (number == SIGHUP && original[SIGHUP].sa_handler != SIG_IGN);
}

void phi_signal_forward(pid_t pid, int number, bool was_sent_to_group)
{
    if (!was_sent_to_group || getpgid(pid) != getpgrp())
        kill(pid, number);
}

void phi_forwarding_stop(void)
{
    if (witness > 0) {
        kill(witness, SIGKILL);
        waitpid(witness, NULL, (int)__WCLONE);
    }
}
