/* The x86-64 instructions with an opcode of one byte. */
#include "arch/x86/lift.h"

/* The members of each group of instructions that share an opcode. ModRM's `reg` picks one. */
enum {
    ALU_ADD,
    ALU_OR,
    ALU_ADC,
    ALU_SBB,
    ALU_AND,
    ALU_SUB,
    ALU_XOR,
    ALU_CMP
};
enum {
    SHIFT_ROL,
    SHIFT_ROR,
    SHIFT_RCL,
    SHIFT_RCR,
    SHIFT_SHL,
    SHIFT_SHR,
    SHIFT_SAL,
    SHIFT_SAR
};
enum {
    UNARY_TEST,
    UNARY_TEST_ALIAS,
    UNARY_NOT,
    UNARY_NEG
};
enum {
    MISC_INC,
    MISC_DEC,
    MISC_CALL,
    MISC_FAR_CALL,
    MISC_JMP,
    MISC_FAR_JMP,
    MISC_PUSH
};

static int group_member(const X86Instruction *x86) {
    return x86->reg & 7;
}

static void emit_immediate(X86Instruction *x86, int width, int to) {
    if (width >= 4 && is_fixed_address(x86, x86->immediate)) {
        emit_address(x86->out, to, x86->immediate);
    } else {
        emit(x86->out, OP_MOVE, width, to, IMMEDIATE, NONE, x86->immediate);
    }
}

static void emit_push(Instruction *out, int from) {
    emit_store(out, 8, from, RSP, -8);
    emit(out, OP_ADD, 8, RSP, RSP, IMMEDIATE, -8);
}

static void emit_pop(Instruction *out, int to) {
    emit(out, OP_ADD, 8, RSP, RSP, IMMEDIATE, 8);
    emit_load(out, 8, to, RSP, -8);
}

/* Leaves the result in T0, unless it is a comparison. */
static void emit_alu(X86Instruction *x86, int operation, int width, int left, int right) {
    static const u8 CODES[] = {OP_ADD, OP_OR, OP_ADD, OP_SUB, OP_AND, OP_SUB, OP_XOR, OP_SUB};
    Instruction *out = x86->out;
    int code = CODES[operation];
    if (operation == ALU_ADC || operation == ALU_SBB) {
        emit(out, code, width, T0, left, right, x86->immediate);
        emit_number(out, T1, 1);
        emit_select(out, IF_BELOW, 8, T1, T1, IMMEDIATE, 0);
        emit(out, code, width, T0, T0, T1, 0);
        emit_opaque(out, FLAGS, T0, NONE);
    } else {
        int to = operation == ALU_CMP ? NONE : T0;
        emit_with_flags(out, code, width, to, left, right, x86->immediate);
    }
}

static void lift_alu_to_register(X86Instruction *x86, int operation, int left, int right, int reg) {
    int width = width_by_opcode(x86);
    emit_alu(x86, operation, width, left, right);
    if (operation != ALU_CMP) {
        x86_write_register(x86, reg, width, T0);
    }
}

static void lift_alu_to_rm(X86Instruction *x86, int operation, int left, int right) {
    int width = width_by_opcode(x86);
    emit_alu(x86, operation, width, left, right);
    if (operation != ALU_CMP) {
        x86_write_rm(x86, width, T0);
    }
}

/* The opcodes below 0x40: three bits for the operation, and three for its operands. */
static void lift_alu(X86Instruction *x86) {
    int operation = x86->opcode >> 3;
    int width = width_by_opcode(x86);
    if (has_bit(x86->opcode, 2)) {
        lift_alu_to_register(x86, operation, RAX, IMMEDIATE, RAX);
        return;
    }
    int rm = x86_read_rm(x86, width);
    /* `xor ah, ah` must get one operand twice, or the solver would not see that it gives 0. */
    bool is_same_register = !x86->is_memory && x86->rm == x86->reg;
    int reg = is_same_register ? rm : x86_read_register(x86, x86->reg, width, T1);
    if (has_bit(x86->opcode, 1)) {
        lift_alu_to_register(x86, operation, reg, rm, x86->reg);
    } else {
        lift_alu_to_rm(x86, operation, rm, reg);
    }
}

static void lift_alu_with_immediate(X86Instruction *x86) {
    int rm = x86_read_rm(x86, width_by_opcode(x86));
    lift_alu_to_rm(x86, group_member(x86), rm, IMMEDIATE);
}

static bool lift_shift(X86Instruction *x86) {
    int width = width_by_opcode(x86);
    bool is_by_cl = x86->opcode >= 0xD2;
    i64 count = x86->opcode >= 0xD0 ? 1 : x86->immediate;
    int code;
    switch (group_member(x86)) {
    case SHIFT_ROL:
        if (is_by_cl) {
            return false;
        }
        code = OP_ROR;
        count = 8 * width - (count & (8 * width - 1));
        break;
    case SHIFT_ROR:
        code = OP_ROR;
        break;
    case SHIFT_SHL:
    case SHIFT_SAL:
        code = OP_SHL;
        break;
    case SHIFT_SHR:
        code = OP_SHR;
        break;
    case SHIFT_SAR:
        code = OP_SAR;
        break;
    default:
        return false;
    }
    int rm = x86_read_rm(x86, width);
    emit_with_flags(x86->out, code, width, T0, rm, is_by_cl ? RCX : IMMEDIATE, count);
    x86_write_rm(x86, width, T0);
    return true;
}

static bool lift_unary_group(X86Instruction *x86) {
    int member = group_member(x86);
    if (member > UNARY_NEG) {
        return false; /* multiplication and division */
    }
    int width = width_by_opcode(x86);
    int rm = x86_read_rm(x86, width);
    if (member == UNARY_NOT) {
        emit(x86->out, OP_XOR, width, T0, rm, IMMEDIATE, -1);
        x86_write_rm(x86, width, T0);
    } else if (member == UNARY_NEG) {
        emit_with_flags(x86->out, OP_SUB, width, T0, IMMEDIATE, rm, 0);
        x86_write_rm(x86, width, T0);
    } else {
        emit_with_flags(x86->out, OP_AND, width, NONE, rm, IMMEDIATE, x86->immediate);
    }
    return true;
}

static void lift_increment(X86Instruction *x86, int code) {
    int width = width_by_opcode(x86);
    int rm = x86_read_rm(x86, width);
    emit_with_flags(x86->out, code, width, T0, rm, IMMEDIATE, 1);
    x86_write_rm(x86, width, T0);
}

static void lift_misc_group(X86Instruction *x86) {
    Instruction *out = x86->out;
    switch (group_member(x86)) {
    case MISC_INC:
        lift_increment(x86, OP_ADD);
        break;
    case MISC_DEC:
        lift_increment(x86, OP_SUB);
        break;
    case MISC_CALL:
        set_indirect_flow(out, FLOW_CALL, x86_read_rm(x86, 8));
        break;
    case MISC_JMP:
        set_indirect_flow(out, FLOW_JUMP, x86_read_rm(x86, 8));
        break;
    case MISC_PUSH:
        emit_push(out, x86_read_rm(x86, 8));
        break;
    default:
        out->flow = FLOW_TRAP;
    }
}

/* MOVS and STOS, which REP repeats RCX times. */
static void lift_string(X86Instruction *x86, int code, int source) {
    Instruction *out = x86->out;
    int width = width_by_opcode(x86);
    if (x86->prefix == PREFIX_F3) {
        emit_move(out, 8, T0, RCX);
        emit_number(out, RCX, 0);
    } else {
        emit_number(out, T0, 1);
    }
    emit(out, code, width, NONE, RDI, source, 0);
    emit(out, OP_MUL, 8, T0, T0, IMMEDIATE, width);
    emit(out, OP_ADD, 8, RDI, RDI, T0, 0);
    if (code == OP_COPY) {
        emit(out, OP_ADD, 8, RSI, RSI, T0, 0);
    }
}

/* REPE CMPSB, which GCC before version 11 makes of a comparison with a vendor's name. */
static void lift_compare_strings(X86Instruction *x86) {
    enum {
        BIAS = 256 /* keeps a difference of bytes positive, so that the borrow tells its sign */
    };
    Instruction *out = x86->out;
    if (x86->prefix == PREFIX_F3) {
        emit_move(out, 8, T0, RCX);
    } else {
        emit_opaque(out, T0, NONE, NONE);
    }
    emit(out, OP_COMPARE, 4, T0, RSI, RDI, 0);
    emit(out, OP_ADD, 4, T0, T0, IMMEDIATE, BIAS);
    emit_with_flags(out, OP_SUB, 4, NONE, T0, IMMEDIATE, BIAS);
    emit_opaque(out, RCX, NONE, NONE);
    emit_opaque(out, RSI, NONE, NONE);
    emit_opaque(out, RDI, NONE, NONE);
}

static void lift_move_of_immediate(X86Instruction *x86, int width) {
    int reg = register_in_opcode(x86);
    if (width >= 4) {
        emit_immediate(x86, width, reg);
    } else {
        emit_immediate(x86, width, T0);
        x86_write_register(x86, reg, width, T0);
    }
}

static void lift_move_to_register(X86Instruction *x86) {
    int width = width_by_opcode(x86);
    if (x86->is_memory && width >= 4) {
        x86_read_rm_lane(x86, width, x86->reg, 0);
    } else {
        int rm = x86_read_rm(x86, width);
        x86_write_register(x86, x86->reg, width, rm);
    }
}

static void lift_move_to_rm(X86Instruction *x86) {
    int width = width_by_opcode(x86);
    int reg = x86_read_register(x86, x86->reg, width, T0);
    x86_write_rm(x86, width, reg);
}

static bool lift_move_of_immediate_to_rm(X86Instruction *x86) {
    if (group_member(x86) != 0) {
        return false; /* XABORT and XBEGIN */
    }
    int width = width_by_opcode(x86);
    emit_immediate(x86, width, T0);
    x86_write_rm(x86, width, T0);
    return true;
}

static void lift_movsxd(X86Instruction *x86) {
    int rm = x86_read_rm(x86, 4);
    emit(x86->out, x86->width == 8 ? OP_EXTEND : OP_MOVE, 4, x86->reg, rm, NONE, 0);
}

static void lift_exchange_with_rax(X86Instruction *x86) {
    int reg = register_in_opcode(x86);
    if (reg == RAX) { /* NOP */
        x86->out->is_padding = true;
        return;
    }
    emit_move(x86->out, 8, T0, RAX);
    x86_write_register(x86, RAX, x86->width, reg);
    x86_write_register(x86, reg, x86->width, T0);
}

static void lift_exchange(X86Instruction *x86) {
    int width = width_by_opcode(x86);
    int rm = x86_read_rm(x86, width);
    emit_move(x86->out, 8, T0, rm);
    int reg = x86_read_register(x86, x86->reg, width, T1);
    x86_write_rm(x86, width, reg);
    x86_write_register(x86, x86->reg, width, T0);
}

static void lift_test(X86Instruction *x86) {
    int width = width_by_opcode(x86);
    int rm = x86_read_rm(x86, width);
    int reg = x86_read_register(x86, x86->reg, width, T1);
    emit_with_flags(x86->out, OP_AND, width, NONE, rm, reg, 0);
}

static void lift_multiply_by_immediate(X86Instruction *x86) {
    int rm = x86_read_rm(x86, x86->width);
    emit_with_flags(x86->out, OP_MUL, x86->width, T0, rm, IMMEDIATE, x86->immediate);
    x86_write_register(x86, x86->reg, x86->width, T0);
}

static void lift_lea(X86Instruction *x86) {
    x86_locate(x86);
    if (x86->memory_base == ABSOLUTE) {
        emit_address(x86->out, x86->reg, x86->memory_offset);
    } else {
        emit(x86->out, OP_ADD, x86->width, x86->reg, x86->memory_base, IMMEDIATE,
             x86->memory_offset);
    }
    /* Assemblers pad with `lea rsi, [rsi]`. */
    x86->out->is_padding =
        x86->width == 8 && x86->memory_base == x86->reg && x86->memory_offset == 0;
}

/* LOOP and JRCXZ leave FLAGS alone, so their test goes to a temporary. */
static void lift_branch_on_rcx(X86Instruction *x86, int decrement, int condition) {
    Op *test = emit(x86->out, OP_SUB, 8, RCX, RCX, IMMEDIATE, decrement);
    test->flags = T2;
    set_branch(x86->out, condition, T2, relative_target(x86));
}

/* The opcodes whose low three or four bits hold a register or a condition. */
static bool lift_opcode_range(X86Instruction *x86) {
    switch (x86->opcode & 0xF8) {
    case 0x50:
        emit_push(x86->out, register_in_opcode(x86));
        break;
    case 0x58:
        emit_pop(x86->out, register_in_opcode(x86));
        break;
    case 0x70:
    case 0x78:
        set_branch(x86->out, x86->opcode & 15, FLAGS, relative_target(x86));
        break;
    case 0x90:
        lift_exchange_with_rax(x86);
        break;
    case 0xB0:
        lift_move_of_immediate(x86, 1);
        break;
    case 0xB8:
        lift_move_of_immediate(x86, x86->width);
        break;
    default:
        return false;
    }
    return true;
}

static bool lift_transfer(X86Instruction *x86) {
    Instruction *out = x86->out;
    switch (x86->opcode) {
    case 0xC2:
    case 0xC3:
        out->flow = FLOW_RETURN;
        break;
    case 0xCC: /* INT3 */
        out->is_padding = true;
        out->flow = FLOW_TRAP;
        break;
    case 0xCA: /* far returns */
    case 0xCB:
    case 0xCD: /* INT */
    case 0xCF: /* IRET */
    case 0xF1: /* INT1 */
    case 0xF4: /* HLT */
        out->flow = FLOW_TRAP;
        break;
    case 0xE0:
    case 0xE1:
    case 0xE2: /* LOOP */
        lift_branch_on_rcx(x86, 1, IF_EQUAL | NEGATED);
        break;
    case 0xE3: /* JRCXZ */
        lift_branch_on_rcx(x86, 0, IF_EQUAL);
        break;
    case 0xE8:
        set_direct_flow(out, FLOW_CALL, relative_target(x86));
        break;
    case 0xE9:
    case 0xEB:
        set_direct_flow(out, FLOW_JUMP, relative_target(x86));
        break;
    default:
        return false;
    }
    return true;
}

static bool lift_stack_operation(X86Instruction *x86) {
    Instruction *out = x86->out;
    switch (x86->opcode) {
    case 0x68:
    case 0x6A: /* PUSH of an immediate */
        emit_immediate(x86, 8, T0);
        emit_push(out, T0);
        break;
    case 0x9C: /* PUSHF */
        emit_opaque(out, T0, NONE, NONE);
        emit_push(out, T0);
        break;
    case 0x9D: /* POPF */
        emit_pop(out, T0);
        emit_opaque(out, FLAGS, NONE, NONE);
        break;
    case 0xC9: /* LEAVE */
        emit_move(out, 8, RSP, RBP);
        emit_pop(out, RBP);
        break;
    default:
        return false;
    }
    return true;
}

bool x86_lift_one_byte(X86Instruction *x86) {
    if (x86->opcode < 0x40) {
        lift_alu(x86);
        return true;
    }
    switch (x86->opcode) {
    case 0x63:
        lift_movsxd(x86);
        break;
    case 0x69:
    case 0x6B:
        lift_multiply_by_immediate(x86);
        break;
    case 0x80:
    case 0x81:
    case 0x83:
        lift_alu_with_immediate(x86);
        break;
    case 0x84:
    case 0x85:
        lift_test(x86);
        break;
    case 0x86:
    case 0x87:
        lift_exchange(x86);
        break;
    case 0x88:
    case 0x89:
        lift_move_to_rm(x86);
        break;
    case 0x8A:
    case 0x8B:
        lift_move_to_register(x86);
        break;
    case 0x8D:
        lift_lea(x86);
        break;
    case 0x98: /* CBW, CWDE, CDQE */
        emit(x86->out, OP_EXTEND, x86->width / 2, T0, RAX, NONE, 0);
        x86_write_register(x86, RAX, x86->width, T0);
        break;
    case 0xA4:
    case 0xA5:
        lift_string(x86, OP_COPY, RSI);
        break;
    case 0xA6:
        lift_compare_strings(x86);
        break;
    case 0xA8:
    case 0xA9: /* TEST of RAX */
        emit_with_flags(x86->out, OP_AND, width_by_opcode(x86), NONE, RAX, IMMEDIATE,
                        x86->immediate);
        break;
    case 0xAA:
    case 0xAB:
        lift_string(x86, OP_FILL, RAX);
        break;
    case 0xC0:
    case 0xC1:
    case 0xD0:
    case 0xD1:
    case 0xD2:
    case 0xD3:
        return lift_shift(x86);
    case 0xC6:
    case 0xC7:
        return lift_move_of_immediate_to_rm(x86);
    case 0xF6:
    case 0xF7:
        return lift_unary_group(x86);
    case 0xFE:
    case 0xFF:
        lift_misc_group(x86);
        break;
    default:
        return lift_opcode_range(x86) || lift_transfer(x86) || lift_stack_operation(x86);
    }
    return true;
}
