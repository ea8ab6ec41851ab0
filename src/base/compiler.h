/* Hints to the compiler, and the smallest helpers. Safe inside the game. */
#ifndef PHI_BASE_COMPILER_H
#define PHI_BASE_COMPILER_H

#define PHI_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define PHI_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PHI_INLINE static inline __attribute__((always_inline))
#define PHI_NOINLINE __attribute__((noinline))
#define PHI_COLD __attribute__((noinline, cold))
#define PHI_EXPORT __attribute__((visibility("default")))
#define PHI_HIDDEN __attribute__((visibility("hidden"))) /* on data: saves an instruction a use */
#define PHI_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* Splits a hook into an entry without a stack frame, and a body that it jumps to. Where that jump
 * is not certain they stay one function, so the body's return address is always the game's. */
#if __GNUC__ >= 12 && !defined(__clang__) && defined(__OPTIMIZE__) &&                              \
    !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
#define PHI_HOOK_ENTRY __attribute__((optimize("O2", "optimize-sibling-calls")))
#define PHI_HOOK_BODY static PHI_NOINLINE
#else
#define PHI_HOOK_ENTRY
#define PHI_HOOK_BODY PHI_INLINE
#endif

/* An invariant. Only a build with --enable-assertions checks it, so it must have no effect. Unlike
 * assert, a failure does not allocate, so it is safe inside malloc. */
#ifdef PHI_ASSERTIONS
#include <stdlib.h>
#include <unistd.h>
#define PHI_ASSERT(condition) PHI_ASSERT_AT(condition, #condition, __LINE__)
#define PHI_ASSERT_AT(condition, text, line) ((condition) ? (void)0 : PHI_ASSERT_FAIL(text, line))
#define PHI_ASSERT_FAIL(text, line)                                                                \
    PHI_ASSERT_SAY(__FILE__ ":" #line ": assertion failed: " text "\n")
#define PHI_ASSERT_SAY(message) ((void)!write(STDERR_FILENO, message, sizeof(message) - 1), abort())
#else
#define PHI_ASSERT(condition) ((void)sizeof(!(condition)))
#endif

#define PHI_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PHI_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PHI_MAX(a, b) ((a) > (b) ? (a) : (b))

#endif
