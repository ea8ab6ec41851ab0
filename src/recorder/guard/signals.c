/* Our handler stands in for the default action of the signals that end a game, so that the heap is
 * swept and scanned first. With guard pages it also comes before the game's own handler of SIGSEGV.
 * The game is shown the actions that it set. */
#include "recorder/guard/pages.h"
#include "recorder/transport/scan.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

static const int watched[] = {SIGSEGV, SIGBUS,  SIGABRT, SIGILL,  SIGFPE,  SIGTRAP,
                              SIGSYS,  SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGPIPE,
                              SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};

static struct sigaction games[NSIG];
static __typeof__(sigaction) *real_sigaction;

static void on_signal(int number, siginfo_t *info, void *context);

static bool is_watched(uintptr_t number)
{
    for (size_t i = 0; real_sigaction && i < PHI_COUNT(watched); i++)
        if ((int)number == watched[i])
            return true;
    return false;
}

static bool is_fault(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE;
}

/* Past the signals that exist, libc fills the mask with old words from the stack. A scan would take
 * those for pointers, and so would miss a leak. */
static void remember(int number, const struct sigaction *action)
{
    games[number].sa_sigaction = action->sa_sigaction;
    games[number].sa_flags = action->sa_flags;
    games[number].sa_restorer = action->sa_restorer;
    memcpy(&games[number].sa_mask, &action->sa_mask, (NSIG - 1) / CHAR_BIT);
}

/* Takes over from whatever was set last. */
static void adopt(int number)
{
    struct sigaction action;
    if (real_sigaction(number, NULL, &action) != 0 || action.sa_sigaction == on_signal)
        return;
    remember(number, &action);
    bool is_default =
        action.sa_handler == SIG_DFL || (number == SIGSEGV && action.sa_handler == SIG_IGN);
    if (!is_default && !(number == SIGSEGV && phi_pages.size))
        return;

    /* The first process of a PID namespace ignores what it does not handle. */
    if (phi_own_pid() == 1 && !is_fault(number))
        return;
    action.sa_sigaction = on_signal;
    action.sa_flags = is_default ? SA_ONSTACK | SA_RESTART : action.sa_flags & ~(int)SA_RESETHAND;
    action.sa_flags |= SA_SIGINFO;
    real_sigaction(number, &action, NULL);
}

PHI_NOINLINE static void die(int number, const siginfo_t *info, const ucontext_t *context)
{
    if (phi_context_used_pattern(info, context, PHI_FREED_BYTE))
        phi_send(&(phi_note){PHI_NOTE_NOTICE,
                             .text =
                                 "the game crashed on a pointer that it read from a freed block; "
                                 "to find the read, record with --guard=pages --guard-sample 1"});
    phi_scan_exit(false, PHI_SAVED_CALLER());
    if (!PHI_GUARD.aborts || number != SIGABRT)
        phi_guard_sweep_all(PHI_FOUND_BY_SIGNAL);
    real_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);

    /* A faulting instruction runs again, and so a core file shows it as it was. */
    if (info->si_code <= 0 || !is_fault(number))
        PHI_SYS(tgkill, phi_own_pid(), phi_own_tid(), number);
}

/* A handler that the game set unseen, as through RTLD_NEXT, may chain to ours. It would not have
 * called SIG_DFL, so in that case only a crash may end the game. */
static bool was_passed_on(int number)
{
    struct sigaction now;
    return number != SIGABRT && !is_fault(number) && real_sigaction(number, NULL, &now) == 0 &&
           now.sa_sigaction != on_signal;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    /* A handler of the game's that found ours by a raw system call may pass it nothing. */
    static const siginfo_t sent = {.si_code = SI_USER};
    const siginfo_t *cause = info ? info : &sent;
    int saved_errno = errno;
    bool is_ours = number == SIGSEGV && cause->si_code == SEGV_ACCERR &&
                   phi_pages_catch((uintptr_t)cause->si_addr, context);
    errno = saved_errno;
    if (is_ours)
        return;
    void (*handler)(int) = games[number].sa_handler;
    if (handler == SIG_IGN && cause->si_code <= 0)
        return;
    if (handler == SIG_DFL || handler == SIG_IGN) {
        if (!was_passed_on(number))
            die(number, cause, context);
        return;
    }
    void (*full_handler)(int, siginfo_t *, void *) = games[number].sa_sigaction;
    if (games[number].sa_flags & (int)SA_RESETHAND)
        games[number].sa_handler = SIG_DFL;
    full_handler(number, info, context);
}

void phi_signals_watch(void)
{
    real_sigaction = (__typeof__(sigaction) *)phi_object_find(phi_startup.libc, "sigaction");
    for (size_t i = 0; real_sigaction && i < PHI_COUNT(watched); i++)
        adopt(watched[i]);
}

/* The real function does the work, so that each keeps its own rules. */
uintptr_t phi_signals_set_action(const phi_hook_spec *spec, phi_any_function *real,
                                 const uintptr_t *arguments)
{
    if (!is_watched(arguments[1]))
        return PHI_CALL_WITH(real, arguments);
    int number = (int)arguments[1];
    const struct sigaction before = games[number];
    uintptr_t result = PHI_CALL_WITH(real, arguments);
    struct sigaction *old = (struct sigaction *)arguments[3];
    if (spec->call == PHI_GUARDED_SIGNAL && result == (uintptr_t)on_signal)
        result = (uintptr_t)before.sa_handler;
    else if (spec->call == PHI_GUARDED_SIGACTION && !(int)result && old &&
             old->sa_sigaction == on_signal)
        *old = before;

    /* A vfork child has actions of its own, but shares our memory. */
    if (!phi_this_process.pid || phi_own_pid() == phi_this_process.pid)
        adopt(number);
    return result;
}

/* A fault on a guard page would kill a thread that blocks SIGSEGV, with no report. */
uintptr_t phi_signals_set_mask(phi_any_function *real, const uintptr_t *arguments)
{
    if (!phi_pages.size || !arguments[2] || (int)arguments[1] == SIG_UNBLOCK)
        return PHI_CALL_WITH(real, arguments);
    sigset_t mask = *(const sigset_t *)arguments[2];
    sigdelset(&mask, SIGSEGV);
    return real(arguments[1], (uintptr_t)&mask, arguments[3], 0, 0, 0);
}
