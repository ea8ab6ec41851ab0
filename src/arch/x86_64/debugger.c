#include "arch/debugger.h"

#include <dwarf.h>
#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

bool phi_debugger_read_registers(pid_t tid, phi_thread_registers *registers)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, 0, &r) != 0)
        return false;
    *registers = (phi_thread_registers){
        .all = r,
        .by_dwarf_number = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9,
                            r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip},
        .thread_pointer = r.fs_base,
        .syscall = (int64_t)r.orig_rax,
        .result = (int64_t)r.rax,
        .arguments = {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}};
    return true;
}

size_t phi_debugger_read_vectors(pid_t tid, uint64_t words[PHI_VECTOR_WORDS])
{
    struct iovec area = {words, PHI_VECTOR_WORDS * sizeof *words};
    if (ptrace(PTRACE_GETREGSET, tid, (long)NT_X86_XSTATE, &area) != 0 &&
        ptrace(PTRACE_GETREGSET, tid, (long)NT_PRFPREG, &area) != 0)
        return 0;
    return area.iov_len / sizeof *words;
}

void phi_debugger_restart_syscall(pid_t tid)
{
    const long restart_unless_handled = -514; /* the kernel's ERESTARTNOHAND */
    ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), restart_unless_handled);
}

uint64_t phi_debugger_pointer_guard_address(int auxv_fd, const phi_thread_registers *thread)
{
    (void)auxv_fd;
    return thread->thread_pointer + 0x30;
}

void phi_debugger_preserved(const phi_thread_registers *thread, const uint64_t *frame,
                            uint64_t values[PHI_PRESERVED_REGISTERS])
{
    enum { RBX = 3, R12 = 12, R13, R14, R15 };
    const uint64_t kept[PHI_PRESERVED_REGISTERS] = {frame[RBX],
                                                    frame[PHI_REGISTER_BP],
                                                    frame[PHI_REGISTER_SP],
                                                    frame[R12],
                                                    frame[R13],
                                                    frame[R14],
                                                    frame[R15],
                                                    thread->all.fs_base,
                                                    thread->all.gs_base};
    memcpy(values, kept, sizeof kept);
}

/* The length of one of the few instructions that compilers put before a prologue; 0 for any other.
 * Reads four bytes. */
static size_t preamble_bytes(const uint8_t *code)
{
    if (code[0] == 0x90)
        return 1; /* nop */
    if (!memcmp(code, "\xf3\x0f\x1e\xfa", 4))
        return 4; /* endbr64 */
    size_t prefix = (code[0] & 0xf0) == 0x40;
    uint8_t op = code[prefix], operands = code[prefix + 1];
    if ((op & 0xf8) == 0xb8)
        return prefix + (prefix && code[0] & 8 ? 9 : 5); /* mov of a constant */
    bool is_move = op == 0x89 || op == 0x8b || op == 0x63 || op == 0x8d || op == 0x31; /* or xor */
    if (!is_move || (operands & 0x38) == 0x20 || (operands & 7) == 4)
        return 0; /* the last two involve rsp */
    return (operands & 0xc7) == 5 ? prefix + 6 : operands >= 0xc0 ? prefix + 2 : 0;
}

/* Whether an instruction that began here would be an add, sub, and or lea into rsp. */
static bool may_move_stack(const uint8_t *code)
{
    return ((code[0] & 0xfd) == 0x81 && (code[1] & 0xc7) == 0xc4) ||
           (code[0] == 0x8d && (code[1] & 0x3f) == 0x24);
}

/* Whether four bytes of a constant, or of a distance from rip, could follow this byte. */
static bool may_precede_number(uint8_t byte) { return (byte & 0xf8) == 0xb8 || (byte & 0xc7) == 5; }

/* The prologue is `push %rbp; mov %rsp, %rbp`.
 *
 * GCC schedules other instructions in between. If those move the stack, rbp is only a pointer to a
 * local. We do not decode them, but refuse the function if any bytes look like such a move. Making
 * room by pushing takes two pushes, for alignment, so one push that may be part of a constant is
 * allowed. */
size_t phi_frame_pointer_prologue(const uint8_t *code, size_t count, phi_cfi_bytes *cfi,
                                  uint8_t room[PHI_PROLOGUE_CFI_BYTES])
{
    (void)room;
    *cfi = phi_go_frame_cfi();
    static const uint8_t push_bp = 0x55;
    static const uint8_t moves[][3] = {{0x48, 0x89, 0xe5}, {0x48, 0x8b, 0xec}};
    size_t at = 0;
    while (at + 4 <= count && preamble_bytes(code + at))
        at += preamble_bytes(code + at);
    if (at >= count || code[at++] != push_bp)
        return 0;
    for (size_t pushes = 0, number_end = 0; at + 3 <= count && !may_move_stack(code + at); at++) {
        if (!memcmp(code + at, moves[0], 3) || !memcmp(code + at, moves[1], 3))
            return at + 3;
        if ((code[at] & 0xf8) == 0x50 && (++pushes > 1 || at >= number_end))
            return 0;
        if (may_precede_number(code[at]))
            number_end = at + 5;
    }
    return 0;
}

phi_cfi_bytes phi_go_frame_cfi(void)
{
    enum { BP = PHI_REGISTER_BP, PC = PHI_REGISTER_PC };
    static const uint8_t cfi[] = {DW_CFA_def_cfa,     BP, 16, DW_CFA_offset | PC, 1,
                                  DW_CFA_offset | BP, 2};
    return (phi_cfi_bytes){cfi, cfi + sizeof cfi, false};
}

/* It sets the frame pointer by hand. Newer assemblers give it a prologue as well. */
phi_cfi_bytes phi_go_crosscall_cfi(bool has_prologue)
{
    if (!has_prologue)
        return phi_go_frame_cfi();
    enum { BP = PHI_REGISTER_BP, PC = PHI_REGISTER_PC };
    static const uint8_t cfi[] = {DW_CFA_def_cfa,     BP, 24, DW_CFA_offset | PC, 1,
                                  DW_CFA_offset | BP, 2};
    return (phi_cfi_bytes){cfi, cfi + sizeof cfi, false};
}
