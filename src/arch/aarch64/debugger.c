#include "arch/debugger.h"

#include "arch/aarch64/instruction.h"

#include <dwarf.h>
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

static bool read_set(pid_t tid, long kind, void *to, size_t bytes)
{
    return ptrace(PTRACE_GETREGSET, tid, kind, &(struct iovec){to, bytes}) == 0;
}

static bool is_system_call(pid_t tid, uint64_t address)
{
    return (uint32_t)ptrace(PTRACE_PEEKTEXT, tid, address, 0) == 0xd4000001; /* svc #0 */
}

/* By the time of the stop, the kernel has forgotten the system call. If that is to start again, it
 * has put the pc and x0 back. Otherwise x0 has the result. */
bool phi_debugger_read_registers(pid_t tid, phi_thread_registers *registers)
{
    *registers = (phi_thread_registers){0};
    phi_machine_registers *all = &registers->all;
    uint64_t vectors[PHI_VECTOR_WORDS] = {0};
    if (!read_set(tid, NT_PRSTATUS, &all->general, sizeof all->general) ||
        !read_set(tid, NT_ARM_TLS, &all->thread_pointer, sizeof all->thread_pointer))
        return false;
    phi_debugger_read_vectors(tid, vectors);
    for (size_t i = 0; i < PHI_COUNT(all->preserved_vectors); i++)
        all->preserved_vectors[i] = vectors[2 * (8 + i)];
    memcpy(registers->by_dwarf_number, &all->general, sizeof registers->by_dwarf_number);
    memcpy(registers->arguments, &all->general, sizeof registers->arguments);
    registers->thread_pointer = all->thread_pointer;
    registers->result = (int64_t)all->general.regs[0];
    bool is_in_call = is_system_call(tid, all->general.pc) ||
                      (registers->result == -EINTR && is_system_call(tid, all->general.pc - 4));
    registers->syscall = is_in_call ? (int64_t)all->general.regs[8] : -1;
    return true;
}

size_t phi_debugger_read_vectors(pid_t tid, uint64_t words[PHI_VECTOR_WORDS])
{
    return read_set(tid, NT_PRFPREG, words, PHI_VECTOR_WORDS * sizeof *words) ? PHI_VECTOR_WORDS
                                                                              : 0;
}

/* The result has replaced the first argument, and ptrace has no way to the kernel's copy. */
void phi_debugger_restart_syscall(pid_t tid) { (void)tid; }

/* glibc takes it from the second half of the kernel's 16 random bytes. */
uint64_t phi_debugger_pointer_guard_address(int auxv_fd, const phi_thread_registers *thread)
{
    (void)thread;
    for (Elf64_auxv_t entry; read(auxv_fd, &entry, sizeof entry) == sizeof entry;)
        if (entry.a_type == AT_RANDOM)
            return entry.a_un.a_val + sizeof(uint64_t);
    return 0;
}

void phi_debugger_preserved(const phi_thread_registers *thread, const uint64_t *frame,
                            uint64_t values[PHI_PRESERVED_REGISTERS])
{
    enum { X19 = 19, KEPT = PHI_REGISTER_BP + 1 - X19 };
    memcpy(values, frame + X19, KEPT * sizeof *values);
    values[KEPT] = frame[PHI_REGISTER_SP];
    values[KEPT + 1] = thread->thread_pointer;
    memcpy(values + KEPT + 2, thread->all.preserved_vectors, sizeof thread->all.preserved_vectors);
}

static uint8_t *put_uleb(uint8_t *to, uint64_t number)
{
    for (; number > 0x7f; number >>= 7)
        *to++ = (uint8_t)(number | 0x80);
    *to++ = (uint8_t)number;
    return to;
}

static phi_cfi_bytes describe_record(uint64_t below_cfa, uint8_t room[PHI_PROLOGUE_CFI_BYTES])
{
    uint8_t *to = room;
    *to++ = DW_CFA_def_cfa;
    *to++ = PHI_REGISTER_BP;
    to = put_uleb(to, below_cfa);
    for (unsigned i = 0; i < 2; i++) {
        *to++ = (uint8_t)(DW_CFA_offset | (PHI_REGISTER_BP + i));
        to = put_uleb(to, below_cfa / 8 - i);
    }
    return (phi_cfi_bytes){room, to, false};
}

/* The prologue makes room, stores x29 and x30 there, and points x29 at them. */
size_t phi_frame_pointer_prologue(const uint8_t *code, size_t count, phi_cfi_bytes *cfi,
                                  uint8_t room[PHI_PROLOGUE_CFI_BYTES])
{
    int64_t sp = 0, record = 0; /* from the CFA */
    phi_instruction one;
    for (size_t at = 0; phi_instruction_at((phi_machine_code){code, count, 0}, at, &one);) {
        at += PHI_INSTRUCTION_BYTES;
        unsigned to = phi_instruction_writes(&one) ? one.registers[0] : PHI_X_NONE;
        bool is_from_sp = one.kind == PHI_IS_ADD && one.registers[1] == PHI_X_SP;
        if (to == PHI_X_FRAME && is_from_sp && record < 0 && record == sp + one.number) {
            *cfi = describe_record((uint64_t)-record, room);
            return at;
        }
        if (to == PHI_X_FRAME || (to == PHI_X_SP && !is_from_sp) || phi_instruction_calls(&one) ||
            phi_instruction_ends_flow(&one))
            break;
        if (one.kind == PHI_IS_STORE && one.base == PHI_X_SP && one.count == 2 &&
            one.registers[0] == PHI_X_FRAME && one.registers[1] == PHI_X_LINK)
            record = sp + one.number;
        sp += to == PHI_X_SP ? one.number : one.base == PHI_X_SP ? one.step : 0;
    }
    return 0;
}

/* This CFA is too low, which does not matter while the caller has a frame pointer too. */
phi_cfi_bytes phi_go_frame_cfi(void)
{
    enum { BP = PHI_REGISTER_BP, LINK = PHI_REGISTER_RETURN };
    static const uint8_t cfi[] = {DW_CFA_def_cfa,     BP, 16, DW_CFA_offset | LINK, 1,
                                  DW_CFA_offset | BP, 2};
    return (phi_cfi_bytes){cfi, cfi + sizeof cfi, false};
}

/* It sets no frame pointer here, so the stack is cut. */
phi_cfi_bytes phi_go_crosscall_cfi(bool has_prologue)
{
    (void)has_prologue;
    static const uint8_t cfi[] = {DW_CFA_nop};
    return (phi_cfi_bytes){cfi, cfi + sizeof cfi, false};
}
