/* AArch64's vector and floating-point instructions. Only moves are lifted exactly. */
#include "arch/arm/lift.h"

/* The `imm4` field of the class "Advanced SIMD copy". */
enum {
    COPY_DUP = 1,
    COPY_INS = 3,
    COPY_SMOV = 5,
    COPY_UMOV = 7
};

/* FMOV between a general register and half of a vector. */
static void lift_fmov(Instruction *out, u32 word) {
    int width = operand_width(word);
    int lane = has_bit(word, 19) ? 8 : 0;
    if (has_bit(word, 16)) {
        int from = read_register(out, field_rn(word), T0);
        emit_move(out, width, T0, from);
        emit_lane_store(out, 8, T0, field_rd(word), lane);
    } else {
        emit_lane_load(out, width, unless_zr(field_rd(word)), field_rn(word), lane);
    }
}

/* Each of the following says whether the instruction was of its class. */
static bool lift_conversion(Instruction *out, u32 word) {
    bool is_with_integer = (word & 0x5F20FC00) == 0x1E200000;
    bool is_with_fixed_point = (word & 0x5F200000) == 0x1E000000;
    if (!is_with_integer && !is_with_fixed_point) {
        return false;
    }
    int operation = bit_field(word, 17, 2);
    if (is_with_integer && operation == 3) {
        lift_fmov(out, word);
    } else if (operation == 1) { /* SCVTF, UCVTF */
        emit_vector_set(out, field_rd(word), unless_zr(field_rn(word)), NONE);
    } else {
        emit_lane_load(out, 8, T0, field_rn(word), 0);
        emit_opaque(out, unless_zr(field_rd(word)), T0, NONE);
    }
    return true;
}

static bool lift_comparison(Instruction *out, u32 word) {
    bool is_fcmp = (word & 0x5F203C00) == 0x1E202000;
    bool is_fccmp = (word & 0x5F200C00) == 0x1E200400;
    if (!is_fcmp && !is_fccmp) {
        return false;
    }
    emit_lane_load(out, 8, T0, field_rn(word), 0);
    emit_lane_load(out, 8, T1, field_rm(word), 0);
    emit_opaque(out, FLAGS, T0, T1);
    return true;
}

/* Between a general register and lanes. */
static bool lift_copy(Instruction *out, u32 word) {
    /* The lowest set bit of `imm5` is the lane's size, and those above it are its number. */
    int imm5 = bit_field(word, 16, 5);
    int size = imm5 & -imm5;
    if ((word & 0xBFE08400) != 0x0E000400 || size == 0 || size > 8) {
        return false;
    }
    int lane = imm5 / (2 * size) * size;
    switch (bit_field(word, 11, 4)) {
    case COPY_SMOV:
    case COPY_UMOV:
        emit_lane_load(out, size, unless_zr(field_rd(word)), field_rn(word), lane);
        return true;
    case COPY_INS: {
        int from = read_register(out, field_rn(word), T0);
        emit_lane_store(out, size, from, field_rd(word), lane);
        return true;
    }
    case COPY_DUP:
        emit_vector_set(out, field_rd(word), unless_zr(field_rn(word)), NONE);
        return true;
    default:
        return false;
    }
}

static bool is_movi_of_zero(u32 word) {
    return (word & 0xBFFFFFE0) == 0x0F000400 || (word & 0x9FFFFFE0) == 0x0F00E400;
}

/* MOV is the ORR of a vector with itself. */
static bool is_move(u32 word) {
    return (word & 0xBFE0FC00) == 0x0EA01C00 && field_rm(word) == field_rn(word);
}

void arm_lift_vector(Instruction *out, u32 word) {
    if (lift_conversion(out, word) || lift_comparison(out, word) || lift_copy(out, word)) {
        return;
    }
    int to = field_rd(word);
    if (is_movi_of_zero(word)) {
        emit_vector_zero(out, to);
    } else if (is_move(word)) {
        arm_load_vector(out, VECTOR_BYTES, to, VECTORS, VECTOR_BYTES * field_rn(word));
    } else {
        emit_vector_mix(out, to, NONE, field_rn(word));
        emit_vector_mix(out, to, NONE, field_rm(word));
    }
}
