#include "scan/waits.h"

#include "base/linux.h"

#include <string.h>
#include <sys/syscall.h>

/* Functions of libc that wait, and hold no block of their own meanwhile, as getaddrinfo does. They
 * are known by name, because the number of their stack frames differs between versions of glibc. */
static const char wait_names[] =
    " pause sleep usleep nanosleep clock_nanosleep thrd_sleep sched_yield thrd_yield syscall"
    " pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait cnd_wait cnd_timedwait"
    " pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_clocklock mtx_lock mtx_timedlock"
    " pthread_rwlock_rdlock pthread_rwlock_timedrdlock pthread_rwlock_clockrdlock"
    " pthread_rwlock_wrlock pthread_rwlock_timedwrlock pthread_rwlock_clockwrlock"
    " pthread_join pthread_timedjoin_np pthread_clockjoin_np thrd_join pthread_barrier_wait"
    " pthread_once call_once sem_wait sem_timedwait sem_clockwait semop semtimedop"
    " sigsuspend sigwait sigwaitinfo sigtimedwait wait waitpid waitid wait3 wait4"
    " poll ppoll select pselect epoll_wait epoll_pwait epoll_pwait2 __poll_chk __ppoll_chk"
    " read readv eventfd_read recv recvfrom recvmsg recvmmsg __read_chk __recv_chk __recvfrom_chk"
    " write writev send sendto sendmsg accept accept4 connect flock lockf fcntl"
    " msgrcv mq_receive mq_timedreceive"
    " fgets fgetc getc getchar fread getline getdelim __fgets_chk __fread_chk __uflow ";

static bool is_wait_name(const char *name)
{
    size_t length = strcspn(name, "@");
    for (const char *at = wait_names; length && at[1]; at = strchr(at + 1, ' '))
        if (strncmp(at + 1, name, length) == 0 && at[1 + length] == ' ')
            return true;
    return false;
}

void phi_libc_functions_read(phi_libc_functions *functions, Dwfl_Module *libc)
{
    for (int i = 0, count = dwfl_module_getsymtab(libc); i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(libc, i, &symbol, &address, NULL, NULL, NULL);
        if (!name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC ||
            GELF_ST_BIND(symbol.st_info) == STB_LOCAL)
            continue;
        bool is_wait = is_wait_name(name);
        if (is_wait || name[0] != '_')
            *PHI_PUSH(functions) =
                (phi_libc_function){{address, address + symbol.st_size}, is_wait};
    }
}

bool phi_wait_arguments(const phi_frozen_thread *thread, uint64_t pointers[PHI_SYSCALL_ARGUMENTS])
{
    /* A call that restarts has the registers of a futex, a poll or a sleep. */
    static const struct {
        int number;
        char arguments[PHI_SYSCALL_ARGUMENTS + 1]; /* 'p' for each that leads to the game's data */
    } calls[] = {{SYS_futex, "p"},
                 {SYS_restart_syscall, "p"},
                 {SYS_nanosleep, "pp"},
                 {SYS_clock_nanosleep, "..pp"},
                 {SYS_sched_yield, ""},
                 {SYS_rt_sigsuspend, "p"},
                 {SYS_rt_sigtimedwait, "ppp"},
                 {SYS_ppoll, "p"},
                 {SYS_pselect6, ".ppp"},
                 {SYS_epoll_pwait, ".p"},
                 {SYS_epoll_pwait2, ".p"},
                 {SYS_read, ".p"},
                 {SYS_readv, ".p"},
                 {SYS_recvfrom, ".p..pp"},
                 {SYS_recvmsg, ".p"},
                 {SYS_recvmmsg, ".p"},
                 {SYS_write, ".p"},
                 {SYS_writev, ".p"},
                 {SYS_sendto, ".p..p"},
                 {SYS_sendmsg, ".p"},
                 {SYS_accept, ".pp"},
                 {SYS_accept4, ".pp"},
                 {SYS_connect, ".p"},
                 {SYS_wait4, ".p.p"},
                 {SYS_waitid, "..p"},
                 {SYS_flock, ""},
                 {SYS_fcntl, "..p"},
                 {SYS_semop, ".p"},
                 {SYS_semtimedop, ".p"},
                 {SYS_msgrcv, ".p"},
                 {SYS_mq_timedreceive, ".p.p"},
                 PHI_OLD_SYSCALLS({SYS_pause, ""}, {SYS_poll, "p"}, {SYS_select, ".ppp"},
                                  {SYS_epoll_wait, ".p"})};
    for (size_t i = 0; i < PHI_COUNT(calls); i++) {
        if (thread->registers.syscall != calls[i].number)
            continue;
        for (size_t j = 0; j < PHI_SYSCALL_ARGUMENTS; j++)
            pointers[j] = calls[i].arguments[j] == 'p' ? thread->registers.arguments[j] : 0;
        return true;
    }
    return false;
}

size_t phi_wait_frames(const phi_libc_functions *functions, const phi_frozen_thread *thread,
                       const uint64_t *code, size_t count, bool is_whole)
{
    size_t frames = 0, named_frames = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < functions->count; j++) {
            if (!phi_extent_has(functions->items[j].code, code[i]))
                continue;
            named_frames = i + 1;
            frames = functions->items[j].is_wait ? i + 1 : frames;
        }
    }

    /* sem_wait, pthread_join and others end by jumping to a function that has no public name. */
    int64_t call = thread->registers.syscall;
    bool is_futex = call == SYS_futex || call == SYS_restart_syscall;
    return is_futex && is_whole && functions->count && named_frames == frames ? count : frames;
}
