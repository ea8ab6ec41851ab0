// about: Allocates under alloca, realigned and huge frames, a frame found through another register, exceptions and longjmp.
// exit: 0
// live: under_alloca 40 400
// live: under_realigned 40 400
// live: under_huge_frame 40 400
// live: under_odd_base 40 400
// live: keep_while_unwinding 40 800
// live: keep_after_longjmp 40 1200
// live: first_caller 120 1800
// live: second_caller 120 1800
#include "case.h"

#include <alloca.h>
#include <csetjmp>

KEEPER(keep_ten, 10)
KEEPER(keep_while_unwinding, 20)
KEEPER(keep_after_longjmp, 30)

static volatile int sink;

NOINLINE static void use(void *memory) { kept = memory; }

NOINLINE static void under_alloca(int size)
{
    use(alloca(size));
    keep_ten();
    sink++;
}

NOINLINE static void under_realigned(int size)
{
    alignas(64) char aligned[64];
    use(aligned);
    use(alloca(size));
    keep_ten();
    sink++;
}

NOINLINE static void under_huge_frame()
{
    char huge[1 << 20];
    use(huge);
    keep_ten();
    sink++;
}

extern "C" void under_odd_base(void (*function)());
__asm__(".pushsection .text\n"
        ".type under_odd_base, @function\n"
        "under_odd_base:\n"
        "    .cfi_startproc\n"
#ifdef __aarch64__
        "    stp x19, x30, [sp, #-16]!\n"
        "    .cfi_offset x19, -16\n"
        "    .cfi_offset x30, -8\n"
        "    mov x19, sp\n"
        "    .cfi_def_cfa x19, 16\n"
        "    and sp, x19, #-256\n"
        "    blr x0\n"
        "    mov sp, x19\n"
        "    ldp x19, x30, [sp], #16\n"
#else
        "    push %rbx\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbx, -16\n"
        "    mov %rsp, %rbx\n"
        "    .cfi_def_cfa_register %rbx\n"
        "    and $-256, %rsp\n"
        "    call *%rdi\n"
        "    mov %rbx, %rsp\n"
        "    pop %rbx\n"
        "    .cfi_def_cfa %rsp, 8\n"
#endif
        "    ret\n"
        "    .cfi_endproc\n"
        ".size under_odd_base, . - under_odd_base\n"
        ".popsection");

struct Cleanup {
    ~Cleanup() { keep_while_unwinding(); }
};

NOINLINE static void fail()
{
    Cleanup cleanup;
    throw 1;
}

static std::jmp_buf escape;

NOINLINE static void jump() { std::longjmp(escape, 1); }

NOINLINE static void all_kinds(int round)
{
    under_alloca(16 + round % 3 * 160);
    under_realigned(16 + round % 3 * 160);
    under_huge_frame();
    under_odd_base(keep_ten);
    try {
        fail();
    } catch (int) {
    }
    if (!setjmp(escape))
        jump();
    keep_after_longjmp();
    sink++;
}

// These two leave the same stack pointers below them, so only a return address tells them apart.
NOINLINE static void first_caller(int round)
{
    all_kinds(round);
    sink += 1;
}

NOINLINE static void second_caller(int round)
{
    all_kinds(round);
    sink += 2;
}

int main()
{
    for (int round = 0; round < 20; round++) {
        first_caller(round);
        second_caller(round);
    }
}
