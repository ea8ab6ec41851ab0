/* The only place that asks which machine this is. Each header beside this one says what a machine
 * must provide, and includes that machine's file of the same name through PHI_ARCH_FILE. */
#ifndef PHI_ARCH_ARCH_H
#define PHI_ARCH_ARCH_H

/* clang-format off */
#if defined(__x86_64__)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is part of a path */
#define PHI_ARCH_FILE(name) PHI_ARCH_QUOTE(arch/x86_64/name)
#elif defined(__aarch64__)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is part of a path */
#define PHI_ARCH_FILE(name) PHI_ARCH_QUOTE(arch/aarch64/name)
#else
#error "panoheap has not been ported to this machine"
#endif
/* clang-format on */

#define PHI_ARCH_QUOTE(path) #path

#include PHI_ARCH_FILE(cpu.h)

/* Of every machine, since a trace may come from any. */
#define PHI_LOADER_NAMES "ld-linux-x86-64", "ld-linux-aarch64"

/* Put on its first member, this makes a static struct fill whole pages, so that madvise on it
 * affects nothing else. */
#define PHI_OWN_PAGES _Alignas(PHI_MAX_PAGE_BYTES)

#endif
