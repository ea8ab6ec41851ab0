/* Interrupts the recorder at every one of its instructions, by single-stepping. */
#ifndef STEPPING_H
#define STEPPING_H

#include "case.h"

#include <link.h>
#include <ucontext.h>

static void (*on_recorder_step)(void);
static void *recorder_start, *recorder_end;
static volatile sig_atomic_t has_stepped_enough; /* set it in a step to run on at full speed */

#ifdef __aarch64__
/* There is no trap flag, so a breakpoint is put wherever the next instruction may be. */
static struct {
    uint32_t *at, saved;
} breakpoints[8];
static unsigned breakpoint_count, steps_allowed;
static uintptr_t hooks[3];

static void replace_instruction(uint32_t *at, uint32_t instruction)
{
    *at = instruction;
    __builtin___clear_cache((char *)at, (char *)(at + 1));
}

static void stop_stepping(void)
{
    while (breakpoint_count) {
        breakpoint_count--;
        replace_instruction(breakpoints[breakpoint_count].at, breakpoints[breakpoint_count].saved);
    }
}

static void break_at(uintptr_t address, uintptr_t now)
{
    uint32_t *at = (uint32_t *)address;
    if (address == now || (void *)at < recorder_start || (void *)at >= recorder_end)
        return;
    breakpoints[breakpoint_count].at = at;
    breakpoints[breakpoint_count++].saved = *at;
    replace_instruction(at, 0xd4200000); /* brk #0 */
}

static void break_at_hooks(uintptr_t now)
{
    for (int i = 0; i < 3; i++)
        break_at(hooks[i], now);
}

/* A step is slow here, and a call in which the guards' sweep falls due has very many. */
static void start_stepping(void)
{
    steps_allowed = 5000;
    break_at_hooks(0);
}

static uintptr_t branch_target(const mcontext_t *machine, uint32_t next)
{
    if ((next & 0xff9ffc1f) == 0xd61f0000) /* br, blr, ret */
        return machine->regs[next >> 5 & 31];
    int32_t words = (next & 0x7c000000) == 0x14000000   ? (int32_t)(next << 6) >> 6   /* b, bl */
                    : (next & 0x7e000000) == 0x36000000 ? (int32_t)(next << 13) >> 18 /* tbz */
                    : (next & 0x7e000000) == 0x34000000 || next >> 24 == 0x54 /* cbz, b.eq */
                        ? (int32_t)(next << 8) >> 13
                        : 0;
    return machine->pc + (uintptr_t)(4l * words);
}

static void on_trap(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    stop_stepping();

    /* A trap while signals are blocked is fatal, and one after ldxr makes its stxr fail. */
    uint32_t next = *(const uint32_t *)machine->pc;
    if (next == 0xd4000001 || (next & 0x3fe00000) == 0x08400000 || !steps_allowed--)
        return;
    on_recorder_step();
    if (has_stepped_enough)
        return;
    break_at(machine->pc + 4, machine->pc);
    break_at(branch_target(machine, next), machine->pc);
    break_at_hooks(machine->pc);
}

static int make_code_writable(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (info->dlpi_addr != (uintptr_t)recorder_start)
        return 0;
    const Elf64_Phdr *code = info->dlpi_phdr;
    while (!(code->p_flags & PF_X))
        code++;
    recorder_end = (char *)recorder_start + code->p_vaddr + code->p_memsz;
    return !mprotect(recorder_start, code->p_vaddr + code->p_memsz,
                     PROT_READ | PROT_WRITE | PROT_EXEC);
}

static void prepare_machine(void)
{
    hooks[0] = (uintptr_t)malloc, hooks[1] = (uintptr_t)realloc, hooks[2] = (uintptr_t)free;
    if (!dl_iterate_phdr(make_code_writable, NULL))
        errx(1, "cannot put breakpoints into the recorder");
}
#else
static void on_trap(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *next = (const unsigned char *)registers[REG_RIP];

    /* The recorder blocks signals with a system call, and a blocked trap would be fatal. */
    int is_system_call = next[0] == 0x0f && next[1] == 0x05;
    if (!is_system_call && (void *)next >= recorder_start && (void *)next < recorder_end)
        on_recorder_step();
    if (is_system_call || has_stepped_enough)
        registers[REG_EFL] &= ~0x100;
}

static void prepare_machine(void) {}
NOINLINE static void start_stepping(void) { __asm__ volatile("pushf; orq $0x100, (%rsp); popf"); }
NOINLINE static void stop_stepping(void) { __asm__ volatile("pushf; andq $~0x100, (%rsp); popf"); }
#endif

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
    prepare_machine();
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
}

#endif
