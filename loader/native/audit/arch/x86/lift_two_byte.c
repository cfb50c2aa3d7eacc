/* The x86-64 instructions on general registers whose opcode starts with 0x0F. */
#include "arch/x86/lift.h"

/* The members of the group 0x0F 0xBA. */
enum {
    BIT_TEST = 4,
    BIT_SET,
    BIT_RESET,
    BIT_COMPLEMENT
};

/* BT and its kin. `position` is the operand that numbers the bit. */
static void lift_bit_operation(X86Instruction *x86, int operation, int position) {
    Instruction *out = x86->out;
    int width = x86->width;
    int rm = x86_read_rm(x86, width);
    emit(out, OP_SHR, width, T0, rm, position, x86->immediate);
    emit(out, OP_AND, 4, T0, T0, IMMEDIATE, 1);
    /* 0 - bit borrows if the bit is set, which puts it in the carry flag. */
    emit_with_flags(out, OP_SUB, 4, NONE, IMMEDIATE, T0, 0);
    if (operation == BIT_TEST) {
        return;
    }

    emit_number(out, T1, 1);
    emit(out, OP_SHL, width, T1, T1, position, x86->immediate);
    int code = OP_XOR;
    if (operation == BIT_SET) {
        code = OP_OR;
    } else if (operation == BIT_RESET) {
        code = OP_AND;
        emit(out, OP_XOR, width, T1, T1, IMMEDIATE, -1);
    }
    rm = x86_read_rm(x86, width);
    emit(out, code, width, T0, rm, T1, 0);
    x86_write_rm(x86, width, T0);
}

/* SHLD and SHRD, with which compilers shift 128-bit sets of flags. */
static bool lift_double_shift(X86Instruction *x86, int shift, int opposite_shift) {
    Instruction *out = x86->out;
    int width = x86->width;
    if (x86->is_memory || width == 2) {
        return false;
    }
    int count = has_bit(x86->opcode, 0) ? RCX : IMMEDIATE;
    emit(out, OP_MOVE, 8, T2, count, NONE, x86->immediate);
    emit(out, shift, width, T0, x86->rm, T2, 0);
    /* The other half moves by the width less the count, which is 1 + ~count. */
    emit(out, OP_XOR, 8, T2, T2, IMMEDIATE, -1);
    emit(out, opposite_shift, width, T1, x86->reg, IMMEDIATE, 1);
    emit(out, opposite_shift, width, T1, T1, T2, 0);
    emit_with_flags(out, OP_OR, width, x86->rm, T0, T1, 0);
    return true;
}

static void lift_compare_and_exchange(X86Instruction *x86) {
    Instruction *out = x86->out;
    int width = width_by_opcode(x86);
    int rm = x86_read_rm(x86, width);
    emit_move(out, width, T0, rm);
    emit_with_flags(out, OP_SUB, width, NONE, RAX, T0, 0);
    emit_select(out, IF_EQUAL, width, T1, x86->reg, T0, 0);
    x86_write_rm(x86, width, T1);
    x86_write_register(x86, RAX, width, T0);
}

/* MOVZX and MOVSX. */
static void lift_widening_move(X86Instruction *x86, int code) {
    int source_width = has_bit(x86->opcode, 0) ? 2 : 1;
    int rm = x86_read_rm(x86, source_width);
    emit(x86->out, code, source_width, T0, rm, NONE, 0);
    x86_write_register(x86, x86->reg, x86->width, T0);
}

static void lift_multiply(X86Instruction *x86) {
    int rm = x86_read_rm(x86, x86->width);
    emit_with_flags(x86->out, OP_MUL, x86->width, T0, rm, x86->reg, 0);
    x86_write_register(x86, x86->reg, x86->width, T0);
}

/* BSF and BSR, or with a prefix TZCNT and LZCNT. Dispatchers find the best target in a mask so. */
static void lift_bit_scan(X86Instruction *x86) {
    Instruction *out = x86->out;
    int width = x86->width;
    bool is_count = x86->prefix == PREFIX_F3;
    int rm = x86_read_rm(x86, width);
    if (is_count) {
        emit_opaque(out, FLAGS, rm, NONE);
    } else {
        emit_with_flags(out, OP_AND, width, NONE, rm, rm, 0);
    }
    if (!has_bit(x86->opcode, 0)) {
        emit(out, OP_LOW_ZEROS, width, T0, rm, IMMEDIATE, 0);
    } else {
        emit_high_zeros(out, width, T0, rm);
        emit(out, OP_XOR, width, T0, T0, IMMEDIATE, is_count ? 0 : 8 * width - 1);
    }
    if (!is_count) { /* with no bit set, these leave their destination as it is */
        emit_select(out, IF_EQUAL, width, T0, x86->reg, T0, 0);
    }
    x86_write_register(x86, x86->reg, width, T0);
}

static bool lift_xgetbv(X86Instruction *x86) {
    bool is_xgetbv = !x86->is_memory && x86->reg == 2 && x86->rm == 0;
    if (!is_xgetbv) {
        return false;
    }
    emit_question(x86->out, ASK_XCR, 4, RAX, 0);
    emit_number(x86->out, RDX, 0);
    return true;
}

/* The opcodes whose low bits hold a condition or a register. */
static bool lift_opcode_range(X86Instruction *x86) {
    Instruction *out = x86->out;
    int condition = x86->opcode & 15;
    if ((x86->opcode & 0xF0) == 0x40) { /* CMOVcc */
        int rm = x86_read_rm(x86, x86->width);
        emit_select(out, condition, x86->width, T0, rm, x86->reg, 0);
        x86_write_register(x86, x86->reg, x86->width, T0);
    } else if ((x86->opcode & 0xF0) == 0x80) { /* Jcc */
        set_branch(out, condition, FLAGS, relative_target(x86));
    } else if ((x86->opcode & 0xF0) == 0x90) { /* SETcc */
        emit_number(out, T0, 1);
        emit_select(out, condition, 1, T0, T0, IMMEDIATE, 0);
        x86_write_rm(x86, 1, T0);
    } else if ((x86->opcode & 0xF8) == 0xC8) { /* BSWAP */
        int reg = register_in_opcode(x86);
        emit_opaque(out, reg, reg, NONE);
    } else {
        return false;
    }
    return true;
}

bool x86_lift_two_byte(X86Instruction *x86) {
    Instruction *out = x86->out;
    switch (x86->opcode) {
    case 0x01:
        return lift_xgetbv(x86);
    case 0x05: /* SYSCALL */
        emit_opaque(out, RAX, NONE, NONE);
        emit_opaque(out, RCX, NONE, NONE);
        break;
    case 0x0B: /* UD2 */
    case 0xB9: /* UD1 */
    case 0xFF: /* UD0 */
        out->flow = FLOW_TRAP;
        break;
    case 0x1F: /* NOP */
        out->is_padding = true;
        break;
    case 0xA2:
        emit(out, OP_CPUID, 4, NONE, NONE, NONE, 0);
        break;
    case 0xA3:
        lift_bit_operation(x86, BIT_TEST, x86->reg);
        break;
    case 0xAB:
        lift_bit_operation(x86, BIT_SET, x86->reg);
        break;
    case 0xBA:
        lift_bit_operation(x86, x86->reg & 7, IMMEDIATE);
        break;
    case 0xA4:
    case 0xA5:
        return lift_double_shift(x86, OP_SHL, OP_SHR);
    case 0xAC:
    case 0xAD:
        return lift_double_shift(x86, OP_SHR, OP_SHL);
    case 0xAF:
        lift_multiply(x86);
        break;
    case 0xB0:
    case 0xB1:
        lift_compare_and_exchange(x86);
        break;
    case 0xB6:
    case 0xB7:
        lift_widening_move(x86, OP_MOVE);
        break;
    case 0xBC:
    case 0xBD:
        lift_bit_scan(x86);
        break;
    case 0xBE:
    case 0xBF:
        lift_widening_move(x86, OP_EXTEND);
        break;
    default:
        return lift_opcode_range(x86);
    }
    return true;
}
