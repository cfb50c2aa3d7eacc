/* What the parts of the AArch64 lifter share.
 *
 * The classes of instructions, and the names of their fields, are from section C4.1 of Arm's
 * Architecture Reference Manual.
 */
#ifndef CPUGATE_ARCH_ARM_LIFT_H
#define CPUGATE_ARCH_ARM_LIFT_H

#include "arch/architecture.h"

/* Register 31 is the stack pointer in a few places, and the zero register in all others. */
enum {
    X0 = 0,
    SP = 31,
    ZR = 31
};

/* How a register operand is extended: its size as a shift, and whether it is signed. */
enum {
    EXTEND_UXTW = 2,
    EXTEND_UXTX = 3,
    EXTEND_SXTW = 6
};

void arm_lift_with_immediate(Instruction *out, u32 word, u64 address);
void arm_lift_with_registers(Instruction *out, u32 word);
void arm_lift_branch_or_system(Instruction *out, u32 word, u64 address);
void arm_lift_load_or_store(Instruction *out, u32 word, u64 address);
void arm_lift_vector(Instruction *out, u32 word);

/* One of Arm's four-bit conditions, in the numbering of the intermediate language. */
int arm_condition(int cond);

/* T1 = a register, extended and then shifted. Gives T1. */
int arm_read_extended(Instruction *out, int reg, int option, int shift);

/* Loads `size` bytes into a vector register. */
void arm_load_vector(Instruction *out, int size, int vector, int base, i64 offset);

/* The destination. A load or a store has its Rt here. */
static inline int field_rd(u32 word) {
    return bit_field(word, 0, 5);
}

static inline int field_rn(u32 word) {
    return bit_field(word, 5, 5);
}

static inline int field_rm(u32 word) {
    return bit_field(word, 16, 5);
}

/* In bytes, by the `sf` bit. */
static inline int operand_width(u32 word) {
    return has_bit(word, 31) ? 8 : 4;
}

/* The operand that holds a register's value: the register itself, or `spare` for ZR. */
static inline int read_register(Instruction *out, int reg, int spare) {
    if (reg != ZR) {
        return reg;
    }
    emit_number(out, spare, 0);
    return spare;
}

/* What is written to ZR is discarded, and no data flows from it. */
static inline int unless_zr(int reg) {
    return reg == ZR ? NONE : reg;
}

/* An offset of `bits` bits, which counts instructions. */
static inline u64 pc_relative(u64 address, u32 offset, int bits) {
    return address + 4 * (u64)sign_extend(offset, bits);
}

#endif
