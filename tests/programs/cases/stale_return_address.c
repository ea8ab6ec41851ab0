// about: A frame of varying size covers an old return address into code without unwind information.
// exit: 0
// calls: first_script 3
// calls: second_script 1
#include "case.h"

#include <alloca.h>

enum { PAGE = 4096 };

NOINLINE __attribute__((used)) static void with_scratch(size_t bytes)
{
    kept = alloca(bytes);
    if (bytes > 1)
        free(kept = malloc(1));
    kept = NULL;
}

/* Calls with_scratch(bytes), `gap` bytes further down the stack. */
#ifdef __aarch64__
#define BODY                                                                                       \
    "stp x19, x30, [sp, #-16]!; mov x19, x1; sub sp, sp, x19; bl with_scratch;"                    \
    "add sp, sp, x19; ldp x19, x30, [sp], #16; ret;"
#else
#define BODY                                                                                       \
    "push %rbx; mov %rsi, %rbx; sub %rbx, %rsp; call with_scratch; add %rbx, %rsp; pop %rbx; ret;"
#endif
#define SCRIPT(name)                                                                               \
    void name(size_t bytes, size_t gap);                                                           \
    __asm__(".text; .type " #name ", @function; " #name ":" BODY ".size " #name ", . - " #name)

SCRIPT(first_script);
SCRIPT(second_script);

int main(void)
{
    for (volatile int i = 0; i < 3; i++)
        first_script(64, 0);
    first_script(1, 16 * PAGE);
    second_script(64 + 16 * PAGE, 0);
    return 0;
}
