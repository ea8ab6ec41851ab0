/* scrambled keep|lose: its only pointer to a block is the frame pointer in a jmp_buf, which glibc
 * scrambles. Optimised code uses that register like any other. */
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

void save_with_pointer(jmp_buf context, void *pointer);
__asm__(".text\n"
#ifdef __aarch64__
        "save_with_pointer: stp x29, x30, [sp, #-16]!; mov x29, x1; bl _setjmp\n"
        "mov x1, #0; ldp x29, x30, [sp], #16; ret\n"
#else
        "save_with_pointer: push %rbp; mov %rsi, %rbp; call _setjmp@PLT; pop %rbp; ret\n"
#endif
);

static jmp_buf in_global, *volatile in_block;

int main(int argc, char **argv)
{
    in_block = calloc(1, sizeof *in_block);
    save_with_pointer(in_global, malloc(1000));
    save_with_pointer(*in_block, malloc(200));
    if (argc == 2 && strcmp(argv[1], "lose") == 0) {
        explicit_bzero(in_global, sizeof in_global);
        explicit_bzero(*in_block, sizeof *in_block);
    }
    return 0;
}
