/* Functions with first bytes that no compiler can be relied on to write. main calls those that can
 * be hooked, with a value in every register that a call may change, and exits with 1 if any of them
 * is different afterwards. Each gives blocks of 24 bytes. */
#include <stdint.h>
#include <string.h>

#define FUNCTION(name, code)                                                                       \
    ".globl " #name "; .type " #name ", @function;" #name ": .cfi_startproc;" code                 \
    "; .cfi_endproc; .size " #name ", . - " #name ";"

char memory[4096], *top = memory;
void *(*volatile pointer)(uint64_t);

/* clang-format off */
#ifdef __aarch64__
#define EACH_REGISTER ".irp number, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 18;"
#define EACH_VECTOR ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17," \
                    "18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31;"
#define SAVE_LINK "str x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -16;"
#define RETURN "ldr x30, [sp], #16; .cfi_def_cfa_offset 0; .cfi_restore x30;"
enum { REGISTER_WORDS = 32 * 2 + 16 };

__asm__(".text; .p2align 4;"
    FUNCTION(relative, "adrp x0, top; add x16, x0, :lo12:top; ldr x0, [x16]; add x17, x0, #32;"
                       "str x17, [x16]; ret")
    FUNCTION(short_jump, "b relative")
    FUNCTION(branches, "tbnz w0, #4, 1f; mov x0, #0; ret; 1: b relative")
    FUNCTION(calls, "paciasp; .cfi_negate_ra_state;" SAVE_LINK "bl relative;" RETURN "autiasp; ret")
    FUNCTION(calls_indirectly, "ldr x0, 1f;" SAVE_LINK "adr x16, 1f; add x16, x16, x0; blr x16;"
                               RETURN "ret")
    ".p2align 3; 1: .quad relative - .;"
    FUNCTION(padded, "ret")
    FUNCTION(loops, "1: subs w0, w0, #1; b.ne 1b; ret")
    FUNCTION(calls_at_once, "bl relative; brk #0")
    FUNCTION(reads_return, "add x0, x0, x30; ret")

    /* Loads the registers from its second argument, calls its first, and stores them back. */
    FUNCTION(call_with,
        SAVE_LINK "str x19, [sp, #8]; .cfi_offset x19, -8; mov x19, x1; mov x16, x0; .set at, 0;"
        EACH_VECTOR "ldr q\\number, [x19, #at]; .set at, at + 16; .endr;"
        EACH_REGISTER "ldr x\\number, [x19, #at]; .set at, at + 8; .endr;"
        "mov x0, #24; blr x16; .set at, 0;"
        EACH_VECTOR "str q\\number, [x19, #at]; .set at, at + 16; .endr;"
        EACH_REGISTER "str x\\number, [x19, #at]; .set at, at + 8; .endr;"
        "ldr x19, [sp, #8];" RETURN "ret"));
#else
#define EACH_REGISTER ".irp name, rcx, rdx, rsi, r8, r9, r10, r11;"
#define EACH_VECTOR ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15;"
enum { REGISTER_WORDS = 16 * 2 + 7 };

__asm__(".text; .p2align 4;"
    FUNCTION(relative, "mov top(%rip), %rax; addq $32, top(%rip); ret")
    FUNCTION(short_jump, "jmp relative") ".p2align 4;"
    FUNCTION(branches, "test %edi, %edi; jne 1f; xor %eax, %eax; ret; 1: jmp relative")
    FUNCTION(calls, "push %rbx; .cfi_adjust_cfa_offset 8; call relative; pop %rbx;"
                    ".cfi_adjust_cfa_offset -8; ret")
    FUNCTION(calls_indirectly, "push %rbx; .cfi_adjust_cfa_offset 8; call *pointer(%rip); pop %rbx;"
                               ".cfi_adjust_cfa_offset -8; ret")
    ".p2align 4;"
    FUNCTION(padded, "ret") ".p2align 4;"
    FUNCTION(too_short, "xor %eax, %eax; ret")
    FUNCTION(loops, "xor %eax, %eax; 1: inc %eax; dec %edi; jne 1b; ret")
    FUNCTION(is_entered, "xor %eax, %eax; .Linside: add %rdi, %rax; add %rdi, %rax; ret")
    FUNCTION(reads_return, "mov (%rsp), %rax; add %rdi, %rax; ret")
    FUNCTION(enters, ".byte 0xe9; .long .Linside - . - 4")

    /* Loads the registers from its second argument, calls its first, and stores them back. */
    FUNCTION(call_with,
        "push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset %rbx, -16; mov %rsi, %rbx; mov %rdi, %rax;"
        ".set at, 0;"
        EACH_VECTOR "movups at(%rbx), %xmm\\number; .set at, at + 16; .endr;"
        EACH_REGISTER "mov at(%rbx), %\\name; .set at, at + 8; .endr;"
        "mov $24, %edi; call *%rax; .set at, 0;"
        EACH_VECTOR "movups %xmm\\number, at(%rbx); .set at, at + 16; .endr;"
        EACH_REGISTER "mov %\\name, at(%rbx); .set at, at + 8; .endr;"
        "pop %rbx; .cfi_adjust_cfa_offset -8; ret"));
#endif
/* clang-format on */

typedef void *function(uint64_t size);
function relative, short_jump, branches, calls, calls_indirectly, padded;
void *call_with(function *called, uint64_t *registers);

int main(void)
{
    function *const all[] = {relative, short_jump, branches, calls, calls_indirectly, padded};
    pointer = relative;
    for (unsigned i = 0; i < 4 * 6; i++) {
        uint64_t before[REGISTER_WORDS], after[REGISTER_WORDS];
        for (unsigned j = 0; j < sizeof before / sizeof *before; j++)
            before[j] = after[j] = 0x0123456789abcdefu * (i + j + 1);
        char *expected = top, *block = call_with(all[i % 6], after);
        if (memcmp(before, after, sizeof before) != 0 ||
            (all[i % 6] != padded && block != expected))
            return 1;
    }
}
