/* What the parts of the x86-64 lifter share. */
#ifndef CPUGATE_ARCH_X86_LIFT_H
#define CPUGATE_ARCH_X86_LIFT_H

#include "arch/x86/decode.h"

/* These lift exactly, and say whether they knew the instruction. If not, they emit nothing. */
bool x86_lift_one_byte(X86Instruction *x86);
bool x86_lift_two_byte(X86Instruction *x86);
bool x86_lift_vector_move(X86Instruction *x86);

/* For any other instruction: what it writes is unknown, but depends on what it reads. */
void x86_lift_by_form(X86Instruction *x86, const Form *form);

/* Emits the address of the memory operand, once, and sets `memory_base` and `memory_offset`. */
void x86_locate(X86Instruction *x86);

/* Gives the operand that holds a register's value: the register itself, or `spare` for AH to BH. */
int x86_read_register(X86Instruction *x86, int reg, int width, int spare);
void x86_write_register(X86Instruction *x86, int reg, int width, int from);

/* Gives the operand that holds the value of r/m: its register, or T0. */
int x86_read_rm(X86Instruction *x86, int width);
void x86_write_rm(X86Instruction *x86, int width, int from);

/* Part of an r/m operand that is memory or a vector register. */
void x86_read_rm_lane(X86Instruction *x86, int width, int to, int offset);
void x86_write_rm_lane(X86Instruction *x86, int width, int from, int offset);

static inline bool is_fixed_address(const X86Instruction *x86, i64 number) {
    return (u64)number - x86->context->fixed_base < x86->context->fixed_size;
}

static inline u64 relative_target(const X86Instruction *x86) {
    return x86->next_address + (u64)x86->immediate;
}

/* Most opcodes come in pairs, of which the even one works on bytes. */
static inline int width_by_opcode(const X86Instruction *x86) {
    return has_bit(x86->opcode, 0) ? x86->width : 1;
}

/* PUSH, POP, MOV, XCHG and BSWAP name a register in the opcode's low bits. */
static inline int register_in_opcode(const X86Instruction *x86) {
    return extend_register(x86, x86->opcode, REX_B);
}

#endif
