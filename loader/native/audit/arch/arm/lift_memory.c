/* AArch64's loads and stores. */
#include "arch/arm/lift.h"

/* Whether the offset is also added to the base register: after the access, or before it. */
enum {
    NOT_INDEXED = 0,
    POST_INDEXED = 1,
    PRE_INDEXED = 3
};
/* The `opc` field of an access to a general register. */
enum {
    OPC_STORE,
    OPC_LOAD,
    OPC_LOAD_SIGNED_64,
    OPC_LOAD_SIGNED_32
};

static bool is_vector_access(u32 word) {
    return has_bit(word, 26);
}

/* Holds for every class but those with an `opc` field of two bits. */
static bool is_load_access(u32 word) {
    return has_bit(word, 22);
}

static int access_size(u32 word) {
    return 1 << bit_field(word, 30, 2);
}

void arm_load_vector(Instruction *out, int size, int vector, int base, i64 offset) {
    for (int lane = 0; lane < size; lane += 8) {
        emit_load(out, min_int(size, 8), T0, base, offset + lane);
        emit_lane_store(out, 8, T0, vector, lane);
    }
}

static void access_vector(Instruction *out, bool is_load, int size, int vector, int base,
                          i64 offset) {
    if (is_load) {
        arm_load_vector(out, size, vector, base, offset);
        return;
    }
    int width = min_int(size, 8);
    for (int lane = 0; lane < size; lane += 8) {
        emit_lane_load(out, width, T0, vector, lane);
        emit_store(out, width, T0, base, offset + lane);
    }
}

static void access_general(Instruction *out, bool is_load, int size, int reg, int base,
                           i64 offset) {
    if (is_load) {
        emit_load(out, size, unless_zr(reg), base, offset);
    } else {
        int from = read_register(out, reg, T0);
        emit_store(out, size, from, base, offset);
    }
}

static void write_back(Instruction *out, int indexing, int base, i64 step) {
    if (indexing == POST_INDEXED || indexing == PRE_INDEXED) {
        emit(out, OP_ADD, 8, base, base, IMMEDIATE, step);
    }
}

static void access_half_of_pair(Instruction *out, u32 word, int size, int reg, i64 offset) {
    bool is_load = is_load_access(word);
    if (is_vector_access(word)) {
        access_vector(out, is_load, size, reg, field_rn(word), offset);
        return;
    }
    access_general(out, is_load, size, reg, field_rn(word), offset);
    if (is_load && bit_field(word, 30, 2) == 1) { /* LDPSW */
        emit(out, OP_EXTEND, 4, unless_zr(reg), reg, NONE, 0);
    }
}

static void lift_pair(Instruction *out, u32 word) {
    int size = is_vector_access(word) ? 4 << (bit_field(word, 30, 2) % 3) : operand_width(word);
    int base = field_rn(word);
    int first = field_rd(word);
    int second = bit_field(word, 10, 5);
    int indexing = bit_field(word, 23, 2);
    i64 step = sign_extend(word >> 15, 7) * size;
    i64 offset = indexing == POST_INDEXED ? 0 : step;
    if (first == base) { /* the base must be overwritten last */
        access_half_of_pair(out, word, size, second, offset + size);
        access_half_of_pair(out, word, size, first, offset);
    } else {
        access_half_of_pair(out, word, size, first, offset);
        access_half_of_pair(out, word, size, second, offset + size);
    }
    write_back(out, indexing, base, step);
}

/* LDADD, SWP and their kin, and LDAPR. */
static void lift_atomic(Instruction *out, u32 word) {
    int size = access_size(word);
    emit_load(out, size, T1, field_rn(word), 0);
    bool is_ldapr = bit_field(word, 12, 4) == 12;
    if (!is_ldapr) {
        emit_opaque(out, T0, T1, NONE);
        emit_store(out, size, T0, field_rn(word), 0);
    }
    emit_move(out, 8, unless_zr(field_rd(word)), T1);
}

/* The size of what LDR or STR moves, as a shift. */
static int single_scale(u32 word) {
    bool is_whole_vector = is_vector_access(word) && has_bit(word, 23);
    return is_whole_vector ? 4 : bit_field(word, 30, 2);
}

static bool is_prefetch(u32 word) {
    return !is_vector_access(word) && access_size(word) == 8 && has_bit(word, 23);
}

static void access_single(Instruction *out, u32 word, int base, i64 offset) {
    if (is_prefetch(word)) {
        return;
    }
    int size = 1 << single_scale(word);
    int reg = field_rd(word);
    if (is_vector_access(word)) {
        access_vector(out, is_load_access(word), size, reg, base, offset);
        return;
    }
    int opc = bit_field(word, 22, 2);
    access_general(out, opc != OPC_STORE, size, reg, base, offset);
    if (opc >= OPC_LOAD_SIGNED_64 && reg != ZR) {
        emit(out, OP_EXTEND, size, reg, reg, NONE, 0);
        if (opc == OPC_LOAD_SIGNED_32) {
            emit_move(out, 4, reg, reg);
        }
    }
}

static void lift_single(Instruction *out, u32 word) {
    int base = field_rn(word);
    if (has_bit(word, 24)) { /* an unsigned offset */
        access_single(out, word, base, bit_field(word, 10, 12) << single_scale(word));
    } else if (!has_bit(word, 21)) { /* a signed offset */
        int indexing = bit_field(word, 10, 2);
        i64 step = sign_extend(word >> 12, 9);
        access_single(out, word, base, indexing == POST_INDEXED ? 0 : step);
        if (!is_prefetch(word)) {
            write_back(out, indexing, base, step);
        }
    } else if (bit_field(word, 10, 2) == 2) { /* an offset in a register */
        int shift = has_bit(word, 12) ? single_scale(word) : 0;
        int offset = arm_read_extended(out, field_rm(word), bit_field(word, 13, 3), shift);
        emit(out, OP_ADD, 8, T2, base, offset, 0);
        access_single(out, word, T2, 0);
    } else {
        lift_atomic(out, word);
    }
}

static void lift_literal(Instruction *out, u32 word, u64 address) {
    i64 literal = (i64)pc_relative(address, word >> 5, 19);
    if (bit_field(word, 30, 2) == 3) {
        return; /* PRFM */
    }
    if (is_vector_access(word)) {
        arm_load_vector(out, 4 * access_size(word), field_rd(word), ABSOLUTE, literal);
    } else {
        access_general(out, true, has_bit(word, 30) ? 8 : 4, field_rd(word), ABSOLUTE, literal);
    }
}

static int listed_register_count(u32 word) {
    switch (bit_field(word, 12, 4)) {
    case 7:
        return 1;
    case 10:
        return 2;
    case 6:
        return 3;
    default:
        return 4;
    }
}

/* LD1 and ST1 of whole registers. */
static void lift_register_list(Instruction *out, u32 word) {
    int count = listed_register_count(word);
    int size = has_bit(word, 30) ? 16 : 8;
    int base = field_rn(word);
    for (int index = 0; index < count; index++) {
        int vector = (field_rd(word) + index) % 32;
        access_vector(out, is_load_access(word), size, vector, base, index * size);
    }
    if (has_bit(word, 23)) { /* post-indexed */
        int step = field_rm(word) == ZR ? IMMEDIATE : field_rm(word);
        emit(out, OP_ADD, 8, base, base, step, count * size);
    }
}

/* The loads and stores of single or interleaved lanes. */
static void lift_lanes(Instruction *out, u32 word) {
    int base = field_rn(word);
    if (is_load_access(word)) {
        emit_load(out, 8, T0, base, 0);
        emit_vector_set(out, field_rd(word), T0, NONE);
    } else {
        emit_opaque(out, T0, NONE, NONE);
        emit_store(out, 8, T0, base, 0);
    }
    if (has_bit(word, 23)) { /* post-indexed */
        emit_opaque(out, base, base, NONE);
    }
}

static void lift_exclusive_or_ordered(Instruction *out, u32 word) {
    bool is_load = is_load_access(word);
    bool is_exclusive = !has_bit(word, 23);
    int status = unless_zr(field_rm(word));
    if (has_bit(word, 21)) { /* CAS, and the exclusive pairs */
        emit_opaque(out, status, NONE, NONE);
        if (is_load && is_exclusive) {
            emit_opaque(out, unless_zr(field_rd(word)), NONE, NONE);
        }
        return;
    }
    access_general(out, is_load, access_size(word), field_rd(word), field_rn(word), 0);
    if (!is_load && is_exclusive) { /* STXR is taken to succeed */
        emit_number(out, status, 0);
    }
}

/* LDAPUR and STLUR. */
static void lift_ordered_with_offset(Instruction *out, u32 word) {
    bool is_load = bit_field(word, 22, 2) != OPC_STORE;
    i64 offset = sign_extend(word >> 12, 9);
    access_general(out, is_load, access_size(word), field_rd(word), field_rn(word), offset);
}

void arm_lift_load_or_store(Instruction *out, u32 word, u64 address) {
    int group = bit_field(word, 28, 2);
    if (group == 3) {
        lift_single(out, word);
    } else if (group == 2) {
        lift_pair(out, word);
    } else if (group == 1 && !has_bit(word, 24)) {
        lift_literal(out, word, address);
    } else if (group == 1) {
        lift_ordered_with_offset(out, word);
    } else if (!is_vector_access(word)) {
        lift_exclusive_or_ordered(out, word);
    } else if (!has_bit(word, 24) && has_bit(word, 13)) {
        lift_register_list(out, word);
    } else {
        lift_lanes(out, word);
    }
}
