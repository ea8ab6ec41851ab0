// about: Jumps to a function on a fresh stack, so that its return address would be in a guard page.
// exit: 0
// live: keep_on_bare_stack 1 55
// live: never_returns 1 55
#include "case.h"

enum { PAGE = 4096, STACK_SIZE = 16 * PAGE };

KEEPER(keep_on_bare_stack, 55)

#ifdef __aarch64__
#define JUMP "mov sp, %0; mov x30, #1; br %1" /* or else its return address is nonsense */
#else
#define JUMP "mov %0, %%rsp; jmp *%1"
__attribute__((force_align_arg_pointer))
#endif
NOINLINE static void never_returns(void)
{
    keep_on_bare_stack();
    _exit(0);
}

int main(void)
{
    char *area = mmap(NULL, STACK_SIZE + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(area, STACK_SIZE, PROT_READ | PROT_WRITE);
    __asm__ volatile(JUMP : : "r"(area + STACK_SIZE), "r"(never_returns));
    return 1;
}
