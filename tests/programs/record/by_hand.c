/* Functions in assembly, each of which calls `allocate` with its own size. */
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FUNCTION(name, body)                                                                       \
    void name(size_t size);                                                                        \
    __asm__(".text; .p2align 2; .type " #name ", @function\n" #name ":\n" body "\n.size " #name    \
            ", . "                                                                                 \
            "- " #name)
#define DESCRIBED(name, body) FUNCTION(name, ".cfi_startproc\n" body "\n.cfi_endproc")

static void *volatile kept;
static volatile size_t current_size;

void allocate(size_t size) { kept = malloc(size); }

#ifdef __aarch64__
#define CALL "bl allocate; ldp x29, x30, [sp], #16; ret"
#define RECORD "stp x29, x30, [sp, #-16]!;"
#define SP "31"
#define SP_PLUS "0x8f"

/* The CFA is computed by an expression, which must come to sp + 16. */
#define COMPUTED(name, length, bytes)                                                              \
    DESCRIBED(name, RECORD ".cfi_offset x30, -8; .cfi_escape 0x0f, " #length ", " bytes "\n" CALL)

DESCRIBED(from_register, "stp x19, x30, [sp, #-16]!; .cfi_offset x19, -16; .cfi_offset x30, -8\n"
                         "mov x19, sp; .cfi_def_cfa x19, 16; and sp, x19, #-256\n"
                         "bl allocate; mov sp, x19; ldp x19, x30, [sp], #16; ret");
DESCRIBED(return_in_register,
          "str x20, [sp, #-16]!; mov x20, x30\n"
          ".cfi_def_cfa_offset 16; .cfi_offset x20, -16; .cfi_register x30, x20\n"
          "bl allocate; mov x30, x20; ldr x20, [sp], #16; ret");

FUNCTION(frame_pointer, "paciasp; sub sp, sp, #4000; mov x1, #5; stp x29, x30, [sp, #32]\n"
                        "add x29, sp, #32; bl allocate\n"
                        "ldp x29, x30, [sp, #32]; add sp, sp, #4000; autiasp; ret");
FUNCTION(no_frame, RECORD CALL);

/* Here x29 points at a local, above which lies what looks like a return address. */
FUNCTION(pointer_to_local, RECORD "stp x0, x30, [sp, #-16]!; mov x29, sp\n"
                                  "bl allocate; add sp, sp, #16; ldp x29, x30, [sp], #16; ret");

/* A signal handler allocates for these. The first has its return address only in x30, signed. */
DESCRIBED(trap_in_body, "paciasp; .cfi_negate_ra_state; brk #0; autiasp; ret");
FUNCTION(trap_on_way_out, RECORD "mov x29, sp; ldp x29, x30, [sp], #16; brk #0; ret");

FUNCTION(before_signal_return, "ret; nop");
FUNCTION(signal_return, "mov x8, #139; svc #0");
#else
#define SP "7"
#define SP_PLUS "0x77"

/* The CFA is computed by an expression, which must come to rsp + 16. */
#define COMPUTED(name, length, bytes)                                                              \
    DESCRIBED(name, "push %rax; .cfi_escape 0x0f, " #length ", " bytes "\n"                        \
                    "call allocate; pop %rax; ret")

DESCRIBED(from_register, "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16\n"
                         "mov %rsp, %rbx; .cfi_def_cfa_register %rbx; and $-256, %rsp\n"
                         "call allocate; mov %rbx, %rsp; pop %rbx; ret");
DESCRIBED(return_in_register,
          "push %r12; mov 8(%rsp), %r12; movq $1, 8(%rsp)\n"
          ".cfi_def_cfa_offset 16; .cfi_offset %r12, -16; .cfi_register %rip, %r12\n"
          "call allocate; mov %r12, 8(%rsp); pop %r12; ret");

FUNCTION(frame_pointer, "mov kept(%rip), %rax; mov $0x55, %ecx; xor %edx, %edx\n"
                        "push %rbp; mov %rdi, %rsi; mov %rsp, %rbp; call allocate; pop %rbp; ret");
FUNCTION(no_frame, "sub $8, %rsp; call allocate; add $8, %rsp; ret");

/* Here rbp points at a local, above which lies what looks like a return address. */
FUNCTION(pointer_to_local, "push %rbp; push 8(%rsp); push %rax; mov %rsp, %rbp\n"
                           "call allocate; add $16, %rsp; pop %rbp; ret");

/* A signal handler allocates for these. */
FUNCTION(trap_in_body, "push %rbp; mov %rsp, %rbp; push $0; push $0; int3; leave; ret");
FUNCTION(trap_on_way_out, "push %rbp; mov %rsp, %rbp; pop %rbp; int3; ret");

FUNCTION(before_signal_return, "ret; nop");
FUNCTION(signal_return, "mov $15, %rax; syscall");
#endif

/* 1 << 5, - 24, * -2, abs, + sp */
COMPUTED(by_arithmetic, 14, "0x31,0x35,0x24, 0x08,24,0x1c, 0x09,-2,0x1e, 0x19, 0x92," SP ",0,0x22");
/* 16 sp 3, rot, swap, plus, swap; then 3 < 4 jumps over a neg */
COMPUTED(by_stack_and_branch, 14,
         "0x40," SP_PLUS ",0,0x33, 0x17,0x16,0x22,0x16, 0x34,0x2d,0x28,1,0,0x1f");
COMPUTED(endless_expression, 3, "0x2f,-3,-1");

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
#ifdef __aarch64__
    if (number == SIGTRAP)
        ((ucontext_t *)context)->uc_mcontext.pc += 4; /* past the brk */
#endif
    kept = malloc(current_size + !number);
}

static void raw_signal(size_t size)
{
    enum { HAS_RESTORER = 0x04000000 };
    const void *action[] = {on_signal, (void *)HAS_RESTORER, signal_return, NULL};
    syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, 8);
    raise(SIGUSR1);
    current_size = size;
}

int main(void)
{
    void (*const functions[])(size_t) = {
        from_register,      return_in_register, by_arithmetic,  by_stack_and_branch,
        endless_expression, frame_pointer,      no_frame,       pointer_to_local,
        raw_signal,         trap_in_body,       trap_on_way_out};
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO},
              NULL);
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        functions[i](current_size = 1 + i);
    return 0;
}
