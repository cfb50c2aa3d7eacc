/* AArch64's data processing on general registers. */
#include "arch/arm/lift.h"

enum {
    LOGIC_AND,
    LOGIC_ORR,
    LOGIC_EOR,
    LOGIC_ANDS
};
enum {
    BITFIELD_SBFM,
    BITFIELD_BFM,
    BITFIELD_UBFM
};
enum {
    MOVE_WIDE_MOVK = 3
};

static const u8 SHIFT_CODES[] = {OP_SHL, OP_SHR, OP_SAR, OP_ROR};

int arm_read_extended(Instruction *out, int reg, int option, int shift) {
    int code = has_bit((u64)option, 2) ? OP_EXTEND : OP_MOVE;
    int from = read_register(out, reg, T1);
    emit(out, code, 1 << (option & 3), T1, from, NONE, 0);
    if (shift) {
        emit(out, OP_SHL, 8, T1, T1, IMMEDIATE, shift);
    }
    return T1;
}

/* Adds or subtracts, and gives the flags to the register `flags`. */
static void emit_sum_with_flags(Instruction *out, u32 word, int flags, int to, int left, int right,
                                i64 immediate) {
    bool subtracts = has_bit(word, 30);
    Op *sum =
        emit(out, subtracts ? OP_SUB : OP_ADD, operand_width(word), to, left, right, immediate);
    sum->flags = (u8)flags;
    /* Arm's conditions are lifted for a borrow, which is the inverse of an addition's carry. */
    if (!subtracts) {
        emit(out, OP_XOR, 8, flags, flags, IMMEDIATE, FLAG_CARRY);
    }
}

static void emit_sum(Instruction *out, u32 word, int to, int left, int right, i64 immediate) {
    bool sets_flags = has_bit(word, 29);
    if (sets_flags) {
        emit_sum_with_flags(out, word, FLAGS, unless_zr(to), left, right, immediate);
    } else {
        int code = has_bit(word, 30) ? OP_SUB : OP_ADD;
        emit(out, code, operand_width(word), to, left, right, immediate);
    }
}

static void emit_logic(Instruction *out, u32 word, int to, int right, i64 immediate) {
    static const u8 CODES[] = {OP_AND, OP_OR, OP_XOR};
    int operation = bit_field(word, 29, 2);
    int width = operand_width(word);
    if (operation == LOGIC_ORR && field_rn(word) == ZR) { /* MOV */
        emit(out, OP_MOVE, width, to, right, NONE, immediate);
        return;
    }
    int left = read_register(out, field_rn(word), T0);
    if (operation == LOGIC_ANDS) {
        emit_with_flags(out, OP_AND, width, unless_zr(to), left, right, immediate);
    } else {
        emit(out, CODES[operation], width, to, left, right, immediate);
    }
}

/* The manual's DecodeBitMasks: a rotated run of ones, repeated to fill the register. */
static u64 logical_immediate(u32 word) {
    int imms = bit_field(word, 10, 6);
    int size = 64;
    if (!has_bit(word, 22)) {
        size = 32;
        while (size > 2 && (imms & size)) {
            size /= 2;
        }
    }
    int rotation = bit_field(word, 16, 6) & (size - 1);
    u64 pattern = low_bits((imms & (size - 1)) + 1);
    if (rotation) {
        pattern = ((pattern >> rotation) | (pattern << (size - rotation))) & low_bits(size);
    }
    for (; size < 64; size *= 2) {
        pattern |= pattern << size;
    }
    return pattern;
}

/* SBFM, BFM and UBFM, which also stand for shifts by a constant and for extensions. */
static void lift_bitfield(Instruction *out, u32 word) {
    int width = operand_width(word);
    int bits = 8 * width;
    int operation = bit_field(word, 29, 2);
    int rotation = bit_field(word, 16, 6) % bits;
    int top_bit = bit_field(word, 10, 6) % bits;
    int to = unless_zr(field_rd(word));
    bool extracts = top_bit >= rotation;
    int position = extracts ? 0 : bits - rotation;
    int length = extracts ? top_bit - rotation + 1 : top_bit + 1;

    int from = read_register(out, field_rn(word), T0);
    emit(out, OP_SHL, 8, T0, from, IMMEDIATE, 63 - top_bit);
    emit(out, operation == BITFIELD_SBFM ? OP_SAR : OP_SHR, 8, T0, T0, IMMEDIATE, 64 - length);
    emit(out, OP_SHL, width, operation == BITFIELD_BFM ? T0 : to, T0, IMMEDIATE, position);
    if (operation == BITFIELD_BFM && to != NONE) {
        u64 kept_bits = ~(low_bits(length) << position);
        emit(out, OP_AND, width, to, to, IMMEDIATE, (i64)kept_bits);
        emit(out, OP_OR, width, to, to, T0, 0);
    }
}

static void lift_adr_or_adrp(Instruction *out, u32 word, u64 address) {
    int to = unless_zr(field_rd(word));
    int immediate = bit_field(word, 5, 19) << 2 | bit_field(word, 29, 2);
    u64 offset = (u64)sign_extend((u64)immediate, 21);
    if (has_bit(word, 31)) {
        u64 page = (address & ~low_bits(12)) + (offset << 12);
        emit(out, OP_PAGE, 8, to, NONE, NONE, (i64)page);
    } else {
        emit_address(out, to, (i64)(address + offset));
    }
}

/* MOVN, MOVZ and MOVK. */
static void lift_move_wide(Instruction *out, u32 word) {
    int to = field_rd(word);
    int immediate = bit_field(word, 5, 16);
    int shift = 16 * bit_field(word, 21, 2);
    if (to == ZR) {
        return;
    }
    if (bit_field(word, 29, 2) == MOVE_WIDE_MOVK) {
        emit_number(out, T0, immediate);
        emit(out, OP_INSERT, 2, to, T0, NONE, shift);
        return;
    }
    u64 value = (u64)immediate << shift;
    bool is_inverted = !has_bit(word, 30);
    emit(out, OP_MOVE, operand_width(word), to, IMMEDIATE, NONE,
         (i64)(is_inverted ? ~value : value));
}

static void lift_extr(Instruction *out, u32 word) {
    int width = operand_width(word);
    int count = bit_field(word, 10, 6);
    /* The high half moves by the width less the count, which is 1 + ~count. */
    int high = read_register(out, field_rn(word), T0);
    emit(out, OP_SHL, width, T0, high, IMMEDIATE, 1);
    emit(out, OP_SHL, width, T0, T0, IMMEDIATE, ~count);
    int low = read_register(out, field_rm(word), T1);
    emit(out, OP_SHR, width, T1, low, IMMEDIATE, count);
    emit(out, OP_OR, width, unless_zr(field_rd(word)), T0, T1, 0);
}

static void lift_sum_with_immediate(Instruction *out, u32 word) {
    int immediate = bit_field(word, 10, 12);
    if (has_bit(word, 22)) {
        immediate <<= 12;
    }
    emit_sum(out, word, field_rd(word), field_rn(word), IMMEDIATE, immediate);
}

void arm_lift_with_immediate(Instruction *out, u32 word, u64 address) {
    switch (bit_field(word, 23, 3)) {
    case 0:
    case 1:
        lift_adr_or_adrp(out, word, address);
        break;
    case 2:
        lift_sum_with_immediate(out, word);
        break;
    case 4:
        emit_logic(out, word, field_rd(word), IMMEDIATE, (i64)logical_immediate(word));
        break;
    case 5:
        lift_move_wide(out, word);
        break;
    case 6:
        lift_bitfield(out, word);
        break;
    case 7:
        lift_extr(out, word);
        break;
    default:
        emit_opaque(out, unless_zr(field_rd(word)), unless_zr(field_rn(word)),
                    unless_zr(field_rm(word)));
    }
}

static void lift_sum_with_extended_register(Instruction *out, u32 word) {
    int right =
        arm_read_extended(out, field_rm(word), bit_field(word, 13, 3), bit_field(word, 10, 3));
    emit_sum(out, word, field_rd(word), field_rn(word), right, 0);
}

static void lift_with_shifted_register(Instruction *out, u32 word) {
    int width = operand_width(word);
    int to = unless_zr(field_rd(word));
    int right = read_register(out, field_rm(word), T1);
    int count = bit_field(word, 10, 6);
    if (count) {
        emit(out, SHIFT_CODES[bit_field(word, 22, 2)], width, T1, right, IMMEDIATE, count);
        right = T1;
    }
    if (has_bit(word, 24)) {
        int left = read_register(out, field_rn(word), T0);
        emit_sum(out, word, to, left, right, 0);
        return;
    }
    if (has_bit(word, 21)) { /* BIC, ORN, EON */
        emit(out, OP_XOR, width, T1, right, IMMEDIATE, -1);
        right = T1;
    }
    emit_logic(out, word, to, right, 0);
}

/* CCMP and CCMN. */
static void lift_conditional_compare(Instruction *out, u32 word) {
    bool has_immediate = has_bit(word, 11); /* in the place of Rm */
    int right = has_immediate ? IMMEDIATE : read_register(out, field_rm(word), T1);
    int left = read_register(out, field_rn(word), T0);
    emit_sum_with_flags(out, word, T2, NONE, left, right, field_rm(word));
    int flags_otherwise = bit_field(word, 0, 4) ^ FLAG_CARRY;
    emit_select(out, arm_condition(bit_field(word, 12, 4)), 8, FLAGS, T2, IMMEDIATE,
                flags_otherwise);
}

/* CSEL, CSINC, CSINV and CSNEG. */
static void lift_conditional_select(Instruction *out, u32 word) {
    int width = operand_width(word);
    int if_false = read_register(out, field_rm(word), T1);
    if (has_bit(word, 30)) {
        emit(out, OP_XOR, width, T1, if_false, IMMEDIATE, -1);
        if_false = T1;
    }
    if (has_bit(word, 10)) {
        emit(out, OP_ADD, width, T1, if_false, IMMEDIATE, 1);
        if_false = T1;
    }
    int if_true = read_register(out, field_rn(word), T0);
    int condition = arm_condition(bit_field(word, 12, 4));
    emit_select(out, condition, width, unless_zr(field_rd(word)), if_true, if_false, 0);
}

static void lift_shift_by_register(Instruction *out, u32 word) {
    int code = SHIFT_CODES[bit_field(word, 10, 2)];
    int value = read_register(out, field_rn(word), T0);
    int count = read_register(out, field_rm(word), T1);
    emit(out, code, operand_width(word), unless_zr(field_rd(word)), value, count, 0);
}

/* MADD, MSUB and their long forms. */
static void lift_multiply_add(Instruction *out, u32 word) {
    int width = operand_width(word);
    int option = EXTEND_UXTX;
    if (has_bit(word, 21)) {
        option = has_bit(word, 23) ? EXTEND_UXTW : EXTEND_SXTW;
    }
    int left = arm_read_extended(out, field_rn(word), option, 0);
    emit_move(out, 8, T0, left);
    int right = arm_read_extended(out, field_rm(word), option, 0);
    emit(out, OP_MUL, width, T0, T0, right, 0);
    int addend = read_register(out, bit_field(word, 10, 5), T1);
    emit(out, has_bit(word, 15) ? OP_SUB : OP_ADD, width, unless_zr(field_rd(word)), addend, T0, 0);
}

/* RBIT and CLZ, with which dispatchers find the best target in a mask. */
static bool lift_bit_scan(Instruction *out, u32 word) {
    enum {
        RBIT = 0x2D6 << 11,
        CLZ = RBIT | 4
    };
    int operation = bit_field(word, 10, 21);
    int width = operand_width(word);
    if (operation == RBIT) {
        emit(out, OP_REVERSE, width, T0, unless_zr(field_rn(word)), IMMEDIATE, 0);
    } else if (operation == CLZ) {
        emit_high_zeros(out, width, T0, unless_zr(field_rn(word)));
    } else {
        return false;
    }
    emit_move(out, width, unless_zr(field_rd(word)), T0);
    return true;
}

static void lift_other_with_registers(Instruction *out, u32 word) {
    bool has_one_source = bit_field(word, 21, 10) == 0x2D6;
    if (has_one_source && field_rm(word) == 1) {
        return; /* signing a pointer leaves what it points to */
    }
    int right = has_one_source ? NONE : unless_zr(field_rm(word));
    emit_opaque(out, T0, unless_zr(field_rn(word)), right);
    emit_move(out, 8, unless_zr(field_rd(word)), T0);
    if (has_bit(word, 29)) {
        emit_move(out, 8, FLAGS, T0);
    }
}

void arm_lift_with_registers(Instruction *out, u32 word) {
    if (bit_field(word, 24, 5) == 0x0B && has_bit(word, 21)) {
        lift_sum_with_extended_register(out, word);
    } else if (!has_bit(word, 28)) {
        lift_with_shifted_register(out, word);
    } else if (bit_field(word, 21, 8) == 0xD2) {
        lift_conditional_compare(out, word);
    } else if (bit_field(word, 21, 8) == 0xD4) {
        lift_conditional_select(out, word);
    } else if (bit_field(word, 21, 10) == 0xD6 && bit_field(word, 12, 4) == 2) {
        lift_shift_by_register(out, word);
    } else if (bit_field(word, 24, 5) == 0x1B && bit_field(word, 21, 2) < 2) {
        lift_multiply_add(out, word);
    } else if (!lift_bit_scan(out, word)) {
        lift_other_with_registers(out, word);
    }
}
