/* Interrupts the recorder at every one of its instructions, by single-stepping. */
#ifndef STEPPING_H
#define STEPPING_H

#include "case.h"

#include <link.h>
#include <ucontext.h>

static void (*on_recorder_step)(void);
static void *recorder_start, *recorder_end;

static void on_trap(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *next = (const unsigned char *)registers[REG_RIP];

    /* The recorder blocks signals with a system call, and a blocked trap would be fatal. */
    if (next[0] == 0x0f && next[1] == 0x05)
        registers[REG_EFL] &= ~0x100;
    else if ((void *)next >= recorder_start && (void *)next < recorder_end)
        on_recorder_step();
}

static void prepare_stepping(void (*on_step)(void))
{
    Dl_info found;
    struct link_map *recorder;
    if (!dladdr1(dlsym(RTLD_DEFAULT, "malloc"), &found, (void **)&recorder, RTLD_DL_LINKMAP) ||
        !strstr(recorder->l_name, "panoheap"))
        errx(1, "the recorder is not loaded");
    recorder_start = found.dli_fbase;
    recorder_end = recorder->l_ld; /* which follows the code */
    on_recorder_step = on_step;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
}

NOINLINE static void start_stepping(void) { __asm__ volatile("pushf; orq $0x100, (%rsp); popf"); }
NOINLINE static void stop_stepping(void) { __asm__ volatile("pushf; andq $~0x100, (%rsp); popf"); }

#endif
