/* Moves of 16 bytes. Compilers gather flags and pointers in vectors, to store several at once. */
#include "arch/x86/lift.h"

/* A VEX instruction names its first source apart from its destination. */
static int first_source(const X86Instruction *x86) {
    return x86->encoding == ENCODING_VEX ? x86->vvvv : x86->reg;
}

/* Of the general register in MOVD and MOVQ. */
static int general_width(const X86Instruction *x86) {
    return (x86->rex & REX_W) ? 8 : 4;
}

static void lift_whole_load(X86Instruction *x86) {
    for (int offset = 0; offset < VECTOR_BYTES; offset += 8) {
        x86_read_rm_lane(x86, 8, T0, offset);
        emit_lane_store(x86->out, 8, T0, x86->reg, offset);
    }
}

static void lift_whole_store(X86Instruction *x86) {
    for (int offset = 0; offset < VECTOR_BYTES; offset += 8) {
        emit_lane_load(x86->out, 8, T0, x86->reg, offset);
        x86_write_rm_lane(x86, 8, T0, offset);
    }
}

/* The destination's low half = T0, and its high half = 0. */
static void emit_zero_extension(X86Instruction *x86) {
    emit_lane_store(x86->out, 8, T0, x86->reg, 0);
    emit_number(x86->out, T0, 0);
    emit_lane_store(x86->out, 8, T0, x86->reg, 8);
}

/* Interleaves the low halves of the sources. The last lane goes first, as they may be the result.
 */
static void lift_unpack_low(X86Instruction *x86, int width) {
    for (int offset = 8 - width; offset >= 0; offset -= width) {
        x86_read_rm_lane(x86, width, T0, offset);
        emit_lane_load(x86->out, width, T1, first_source(x86), offset);
        emit_lane_store(x86->out, width, T1, x86->reg, 2 * offset);
        emit_lane_store(x86->out, width, T0, x86->reg, 2 * offset + width);
    }
}

/* An XOR is lifted only as the idiom for zero. */
static bool lift_xor(X86Instruction *x86) {
    if (x86->is_memory || x86->rm != first_source(x86)) {
        return false;
    }
    emit_vector_zero(x86->out, x86->reg);
    return true;
}

static bool lift_on_packed_floats(X86Instruction *x86) {
    switch (x86->opcode) {
    case 0x10: /* MOVUPS */
    case 0x28: /* MOVAPS */
        lift_whole_load(x86);
        break;
    case 0x11:
    case 0x29:
        lift_whole_store(x86);
        break;
    case 0x16: /* MOVLHPS, MOVHPS */
        lift_unpack_low(x86, 8);
        break;
    case 0x57:
        return lift_xor(x86);
    default:
        return false;
    }
    return true;
}

static bool lift_with_prefix_66(X86Instruction *x86) {
    int width = general_width(x86);
    switch (x86->opcode) {
    case 0x62: /* PUNPCKLDQ */
        lift_unpack_low(x86, 4);
        break;
    case 0x6C: /* PUNPCKLQDQ */
        lift_unpack_low(x86, 8);
        break;
    case 0x6E: /* MOVD and MOVQ, to a vector */
        emit_move(x86->out, width, T0, x86_read_rm(x86, width));
        emit_zero_extension(x86);
        break;
    case 0x7E: /* MOVD and MOVQ, from a vector */
        emit_lane_load(x86->out, width, T0, x86->reg, 0);
        x86_write_rm(x86, width, T0);
        break;
    case 0x6F: /* MOVDQA */
        lift_whole_load(x86);
        break;
    case 0x7F:
        lift_whole_store(x86);
        break;
    case 0xD6: /* MOVQ */
        if (!x86->is_memory) {
            return false;
        }
        emit_lane_load(x86->out, 8, T0, x86->reg, 0);
        x86_write_rm_lane(x86, 8, T0, 0);
        break;
    case 0xEF:
        return lift_xor(x86);
    default:
        return lift_on_packed_floats(x86);
    }
    return true;
}

static bool lift_with_prefix_f3(X86Instruction *x86) {
    switch (x86->opcode) {
    case 0x6F: /* MOVDQU */
        lift_whole_load(x86);
        break;
    case 0x7F:
        lift_whole_store(x86);
        break;
    case 0x7E: /* MOVQ */
        x86_read_rm_lane(x86, 8, T0, 0);
        emit_zero_extension(x86);
        break;
    default:
        return false;
    }
    return true;
}

bool x86_lift_vector_move(X86Instruction *x86) {
    switch (x86->prefix) {
    case NO_PREFIX:
        return lift_on_packed_floats(x86);
    case PREFIX_66:
        return lift_with_prefix_66(x86);
    case PREFIX_F3:
        return lift_with_prefix_f3(x86);
    default:
        return false;
    }
}
