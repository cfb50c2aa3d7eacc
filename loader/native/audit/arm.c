/* Decoding AArch64, by the classes of Arm's Architecture Reference Manual, section C4.1.
 *
 * The integer instructions are translated exactly. Of the rest it is only noted what they write.
 */
#include "program.h"

enum { SP = 31 };
#define FIELD(from, count) ((int)(word >> (from) & ((1u << (count)) - 1)))

/* ARM's conditions in the shared numbering, where the carry flag is a borrow. */
static const u8 CONDITIONS[] = {
    IF_EQUAL,
    IF_EQUAL | 1,
    IF_BELOW | 1,
    IF_BELOW,
    IF_NEGATIVE,
    IF_NEGATIVE | 1,
    IF_OVERFLOW,
    IF_OVERFLOW | 1,
    IF_BELOW_OR_EQUAL | 1,
    IF_BELOW_OR_EQUAL,
    IF_LESS | 1,
    IF_LESS,
    IF_LESS_OR_EQUAL | 1,
    IF_LESS_OR_EQUAL,
    IF_PARITY,
    IF_PARITY,
};

/* In most places register 31 reads as zero, and discards what is written. */
static int source(Instruction *in, int reg, int spare) {
    if (reg == 31) emit_number(in, reg = spare, 0);
    return reg;
}

static int result(int reg) { return reg == 31 ? NONE : reg; }

static void add_or_subtract(Instruction *in, u32 word, int to, int a, int b, i64 immediate) {
    Op *op = emit(in, FIELD(30, 1) ? OP_SUB : OP_ADD, word >> 31 ? 8 : 4, to, a, b, immediate);
    if (!FIELD(29, 1)) return;
    op->flags = FLAGS, op->to = (u8)result(to);
    if (!FIELD(30, 1)) emit(in, OP_XOR, 8, FLAGS, FLAGS, IMMEDIATE, FLAG_CARRY);
}

static void logic(Instruction *in, u32 word, int to, int b, i64 immediate) {
    static const u8 codes[] = {OP_AND, OP_OR, OP_XOR, OP_AND};
    int kind = FIELD(29, 2), width = word >> 31 ? 8 : 4;
    if (kind == 1 && FIELD(5, 5) == 31) emit(in, OP_MOVE, width, to, b, NONE, immediate);
    else if (kind < 3) emit(in, codes[kind], width, to, source(in, FIELD(5, 5), T0), b, immediate);
    else
        emit(in, OP_AND, width, result(to), source(in, FIELD(5, 5), T0), b, immediate)->flags =
            FLAGS;
}

static u64 bit_pattern(u32 word) {
    int size = 64, ones = FIELD(10, 6);
    if (!FIELD(22, 1))
        for (size = 32; size > 2 && ones & size; size /= 2) {
        }
    int turn = FIELD(16, 6) & (size - 1);
    u64 pattern = low_bits((ones & (size - 1)) + 1);
    if (turn) pattern = (pattern >> turn | pattern << (size - turn)) & low_bits(size);
    for (; size < 64; size *= 2) pattern |= pattern << size;
    return pattern;
}

static void bit_field(Instruction *in, u32 word) {
    int bits = word >> 31 ? 64 : 32, turn = FIELD(16, 6) % bits, top = FIELD(10, 6) % bits;
    int to = result(FIELD(0, 5)), kind = FIELD(29, 2), width = bits / 8;
    int place = top >= turn ? 0 : bits - turn, count = top >= turn ? top - turn + 1 : top + 1;
    emit(in, OP_SHL, 8, T0, source(in, FIELD(5, 5), T0), IMMEDIATE, 63 - top);
    emit(in, kind ? OP_SHR : OP_SAR, 8, T0, T0, IMMEDIATE, 64 - count);
    emit(in, OP_SHL, width, kind == 1 ? T0 : to, T0, IMMEDIATE, place);
    if (kind != 1 || to == NONE) return;
    emit(in, OP_AND, width, to, to, IMMEDIATE, (i64) ~(low_bits(count) << place));
    emit(in, OP_OR, width, to, to, T0, 0);
}

static void with_immediate(Instruction *in, u32 word, u64 address) {
    int to = FIELD(0, 5), width = word >> 31 ? 8 : 4, shift = 16 * FIELD(21, 2);
    u64 offset = (u64)sign_extend((u64)(FIELD(5, 19) << 2 | FIELD(29, 2)), 21),
        part = (u64)FIELD(5, 16) << shift;
    switch (FIELD(23, 3)) {
    case 0:
    case 1:
        if (word >> 31)
            emit(in, OP_PAGE, 8, result(to), NONE, NONE,
                 (i64)((address & ~(u64)0xFFF) + (offset << 12)));
        else emit(in, OP_ADDRESS, 8, result(to), NONE, NONE, (i64)(address + offset));
        break;
    case 2:
        add_or_subtract(in, word, to, FIELD(5, 5), IMMEDIATE, FIELD(10, 12) << 12 * FIELD(22, 1));
        break;
    case 4: logic(in, word, to, IMMEDIATE, (i64)bit_pattern(word)); break;
    case 5:
        if (to == 31) break;
        if (FIELD(29, 2) != 3)
            emit(in, OP_MOVE, width, to, IMMEDIATE, NONE, (i64)(FIELD(30, 1) ? part : ~part));
        else emit_number(in, T0, FIELD(5, 16)), emit(in, OP_INSERT, 2, to, T0, NONE, shift);
        break;
    case 6: bit_field(in, word); break;
    case 7: /* EXTR */
        emit(in, OP_SHL, width, T0, source(in, FIELD(5, 5), T0), IMMEDIATE, 1);
        emit(in, OP_SHL, width, T0, T0, IMMEDIATE, ~FIELD(10, 6));
        emit(in, OP_SHR, width, T1, source(in, FIELD(16, 5), T1), IMMEDIATE, FIELD(10, 6));
        emit(in, OP_OR, width, result(to), T0, T1, 0);
        break;
    default: emit(in, OP_OPAQUE, 8, result(to), result(FIELD(5, 5)), result(FIELD(16, 5)), 0);
    }
}

static int extended(Instruction *in, int reg, int kind, int shift) {
    emit(in, kind & 4 ? OP_EXTEND : OP_MOVE, 1 << (kind & 3), T1, source(in, reg, T1), NONE, 0);
    if (shift) emit(in, OP_SHL, 8, T1, T1, IMMEDIATE, shift);
    return T1;
}

static void with_registers(Instruction *in, u32 word) {
    static const u8 shifts[] = {OP_SHL, OP_SHR, OP_SAR, OP_ROR};
    int to = result(FIELD(0, 5)), n = FIELD(5, 5), m = FIELD(16, 5), width = word >> 31 ? 8 : 4;
    if (FIELD(24, 5) == 0x0B && FIELD(21, 1)) {
        add_or_subtract(in, word, FIELD(0, 5), n, extended(in, m, FIELD(13, 3), FIELD(10, 3)), 0);
    } else if (!FIELD(28, 1)) {
        m = source(in, m, T1);
        if (FIELD(10, 6))
            emit(in, shifts[FIELD(22, 2)], width, T1, m, IMMEDIATE, FIELD(10, 6)), m = T1;
        if (!FIELD(24, 1) && FIELD(21, 1)) emit(in, OP_XOR, width, T1, m, IMMEDIATE, -1), m = T1;
        if (FIELD(24, 1)) add_or_subtract(in, word, to, source(in, n, T0), m, 0);
        else logic(in, word, to, m, 0);
    } else if (FIELD(21, 8) == 0xD2) { /* CCMP, CCMN */
        int other = FIELD(11, 1) ? IMMEDIATE : source(in, m, T1);
        emit(in, FIELD(30, 1) ? OP_SUB : OP_ADD, width, NONE, source(in, n, T0), other, m)->flags =
            T2;
        if (!FIELD(30, 1)) emit(in, OP_XOR, 8, T2, T2, IMMEDIATE, FLAG_CARRY);
        emit(in, OP_SELECT, 8, FLAGS, T2, IMMEDIATE, FIELD(0, 4) ^ FLAG_CARRY)->condition =
            CONDITIONS[FIELD(12, 4)];
    } else if (FIELD(21, 8) == 0xD4) { /* CSEL, CSINC, CSINV, CSNEG */
        m = source(in, m, T1);
        if (FIELD(30, 1)) emit(in, OP_XOR, width, T1, m, IMMEDIATE, -1), m = T1;
        if (FIELD(10, 1)) emit(in, OP_ADD, width, T1, m, IMMEDIATE, 1), m = T1;
        emit(in, OP_SELECT, width, to, source(in, n, T0), m, 0)->condition =
            CONDITIONS[FIELD(12, 4)];
    } else if (FIELD(21, 10) == 0xD6 && FIELD(12, 4) == 2) {
        n = source(in, n, T0);
        emit(in, shifts[FIELD(10, 2)], width, to, n, source(in, m, T1), 0);
    } else if (FIELD(24, 5) == 0x1B && FIELD(21, 2) < 2) { /* MADD, MSUB and their long forms */
        int kind = !FIELD(21, 1) ? 3 : FIELD(23, 1) ? 2 : 6;
        emit(in, OP_MOVE, 8, T0, extended(in, n, kind, 0), NONE, 0);
        emit(in, OP_MUL, width, T0, T0, extended(in, m, kind, 0), 0);
        emit(in, FIELD(15, 1) ? OP_SUB : OP_ADD, width, to, source(in, FIELD(10, 5), T1), T0, 0);
    } else {
        bool has_one_source = FIELD(21, 10) == 0x2D6;
        if (has_one_source && m == 1) return; /* signing a pointer leaves what it points to */
        emit(in, OP_OPAQUE, 8, T0, result(n), has_one_source ? NONE : result(m), 0);
        emit(in, OP_MOVE, 8, to, T0, NONE, 0);
        if (FIELD(29, 1)) emit(in, OP_MOVE, 8, FLAGS, T0, NONE, 0);
    }
}

static void branch(Instruction *in, u32 word, u64 address) {
    int reg = FIELD(0, 5);
    if (FIELD(26, 5) == 5) {
        in->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
        in->target = address + 4 * (u64)sign_extend(word, 26);
    } else if (FIELD(26, 5) == 0x0D) { /* CBZ, TBZ */
        bool is_bit = FIELD(25, 1);
        i64 mask = is_bit ? (i64)((u64)1 << (FIELD(19, 5) | FIELD(31, 1) << 5)) : -1;
        reg = source(in, reg, T0);
        emit(in, OP_AND, word >> 31 ? 8 : 4, NONE, reg, is_bit ? IMMEDIATE : reg, mask)->flags = T2;
        in->flow = FLOW_BRANCH, in->via = T2, in->condition = (u8)(IF_EQUAL | FIELD(24, 1));
        in->target = address + 4 * (u64)sign_extend(word >> 5, is_bit ? 14 : 19);
    } else if (word >> 24 == 0x54) {
        in->flow = FLOW_BRANCH, in->via = FLAGS, in->condition = CONDITIONS[FIELD(0, 4)];
        in->target = address + 4 * (u64)sign_extend(word >> 5, 19);
    } else if (word >> 25 == 0x6B) {
        static const u8 flows[] = {FLOW_JUMP, FLOW_CALL, FLOW_RETURN, FLOW_TRAP};
        in->flow = flows[FIELD(21, 2)];
        if (in->flow <= FLOW_JUMP) in->via = (u8)FIELD(5, 5);
    } else if (word >> 24 == 0xD5) {
        in->is_padding = word == 0xD503201F;
        if (has_trait(in->traits, TRAIT_PROBE))
            emit(in, OP_ASK, 8, result(reg), NONE, NONE, FIELD(5, 7))->condition = ASK_ID_REGISTER;
        else if (FIELD(21, 1)) emit(in, OP_OPAQUE, 8, result(reg), NONE, NONE, 0);
    } else if ((word & 0xFFE0001F) == 0xD4000001) { /* SVC */
        emit(in, OP_OPAQUE, 8, 0, NONE, NONE, 0);
    } else {
        in->flow = FLOW_TRAP;
    }
}

static void access(Instruction *in, bool is_vector, bool is_load, int size, int reg, int base,
                   i64 offset) {
    if (!is_vector) {
        if (is_load) emit(in, OP_LOAD, size, result(reg), base, NONE, offset);
        else emit(in, OP_STORE, size, NONE, base, source(in, reg, T0), offset);
        return;
    }
    int width = size < 8 ? size : 8;
    for (int at = 0; at < size; at += 8) {
        emit(in, OP_LOAD, width, T0, is_load ? base : VECTORS, NONE,
             at + (is_load ? offset : 16 * reg));
        emit(in, OP_STORE, is_load ? 8 : width, NONE, is_load ? VECTORS : base, T0,
             at + (is_load ? 16 * reg : offset));
    }
}

static void access_pair(Instruction *in, u32 word) {
    bool is_vector = FIELD(26, 1), is_load = FIELD(22, 1);
    int size = is_vector    ? 4 << FIELD(30, 2) % 3
               : word >> 31 ? 8
                            : 4,
        base = FIELD(5, 5), mode = FIELD(23, 2);
    i64 step = sign_extend(word >> 15, 7) * size, offset = mode == 1 ? 0 : step;
    int regs[] = {FIELD(0, 5), FIELD(10, 5)};
    for (int turn = 0; turn < 2; turn++) {
        int which = turn ^ (regs[0] == base); /* the base is overwritten last */
        access(in, is_vector, is_load, size, regs[which], base, offset + which * size);
        if (!is_vector && FIELD(30, 2) == 1 && is_load)
            emit(in, OP_EXTEND, 4, result(regs[which]), regs[which], NONE, 0);
    }
    if (mode & 1) emit(in, OP_ADD, 8, base, base, IMMEDIATE, step);
}

static void access_one(Instruction *in, u32 word) {
    bool is_vector = FIELD(26, 1);
    int kind = FIELD(22, 2), scale = is_vector && kind & 2 ? 4 : FIELD(30, 2), reg = FIELD(0, 5);
    int base = FIELD(5, 5), mode = FIELD(24, 1) || FIELD(21, 1) ? 0 : FIELD(10, 2);
    i64 step = sign_extend(word >> 12, 9), offset = mode == 1 ? 0 : step;
    if (FIELD(24, 1)) {
        offset = FIELD(10, 12) << scale;
    } else if (FIELD(21, 1) && FIELD(10, 2) == 2) {
        emit(in, OP_ADD, 8, T2, base,
             extended(in, FIELD(16, 5), FIELD(13, 3), FIELD(12, 1) * scale), 0);
        base = T2, offset = 0;
    } else if (FIELD(21, 1)) { /* LDADD, SWP and their kin, and LDAPR */
        emit(in, OP_LOAD, 1 << FIELD(30, 2), T1, base, NONE, 0);
        if (FIELD(12, 4) != 12) {
            emit(in, OP_OPAQUE, 8, T0, T1, NONE, 0);
            emit(in, OP_STORE, 1 << FIELD(30, 2), NONE, base, T0, 0);
        }
        emit(in, OP_MOVE, 8, result(reg), T1, NONE, 0);
        return;
    }
    if (!is_vector && scale == 3 && kind >= 2) return; /* PRFM */
    access(in, is_vector, is_vector ? kind & 1 : kind, 1 << scale, reg, base, offset);
    if (!is_vector && kind >= 2 && reg != 31) {
        emit(in, OP_EXTEND, 1 << scale, reg, reg, NONE, 0);
        if (kind == 3) emit(in, OP_MOVE, 4, reg, reg, NONE, 0);
    }
    if (mode & 1) emit(in, OP_ADD, 8, base, base, IMMEDIATE, step);
}

static void load_or_store(Instruction *in, u32 word, u64 address) {
    int reg = FIELD(0, 5), base = FIELD(5, 5), size = 1 << FIELD(30, 2);
    bool is_vector = FIELD(26, 1), is_load = FIELD(22, 1);
    if (FIELD(28, 2) == 3) {
        access_one(in, word);
    } else if (FIELD(28, 2) == 2) {
        access_pair(in, word);
    } else if (FIELD(28, 2) == 1 && !FIELD(24, 1)) { /* a literal */
        i64 at = (i64)(address + 4 * (u64)sign_extend(word >> 5, 19));
        if (FIELD(30, 2) < 3)
            access(in, is_vector, true, is_vector ? 4 * size : 4 << FIELD(30, 1), reg, ABSOLUTE,
                   at);
    } else if (FIELD(28, 2) == 1) { /* LDAPUR, STLUR */
        access(in, false, FIELD(22, 2), size, reg, base, sign_extend(word >> 12, 9));
    } else if (is_vector && !FIELD(24, 1) && FIELD(13, 1)) { /* LD1 and ST1 of whole registers */
        int count = FIELD(12, 4) == 7    ? 1
                    : FIELD(12, 4) == 10 ? 2
                    : FIELD(12, 4) == 6  ? 3
                                         : 4,
            bytes = 8 << FIELD(30, 1);
        for (int at = 0; at < count; at++)
            access(in, true, is_load, bytes, (reg + at) % 32, base, at * bytes);
        if (FIELD(23, 1))
            emit(in, OP_ADD, 8, base, base, FIELD(16, 5) == 31 ? IMMEDIATE : FIELD(16, 5),
                 count * bytes);
    } else if (is_vector) { /* the loads and stores of lanes */
        if (is_load)
            emit(in, OP_LOAD, 8, T0, base, NONE, 0), emit(in, OP_MIX_VECTOR, 0, reg, T0, NONE, 0);
        else emit(in, OP_OPAQUE, 8, T0, NONE, NONE, 0), emit(in, OP_STORE, 8, NONE, base, T0, 0);
        if (FIELD(23, 1)) emit(in, OP_OPAQUE, 8, base, base, NONE, 0);
    } else if (FIELD(21, 1)) { /* CAS, and the exclusive pairs */
        emit(in, OP_OPAQUE, 8, result(FIELD(16, 5)), NONE, NONE, 0);
        if (is_load && !FIELD(23, 1)) emit(in, OP_OPAQUE, 8, result(reg), NONE, NONE, 0);
    } else {
        access(in, false, is_load, size, reg, base, 0);
        if (!is_load && !FIELD(23, 1)) emit_number(in, result(FIELD(16, 5)), 0); /* STXR succeeds */
    }
}

static void put_lane(Instruction *in, int vector, int from, int size, int at) {
    emit(in, OP_STORE, size, NONE, VECTORS, from, 16 * vector + at);
}

static void with_vectors(Instruction *in, u32 word) {
    int to = FIELD(0, 5), n = FIELD(5, 5), lanes = FIELD(16, 5), size = lanes & -lanes;
    bool is_conversion = (word & 0x5F20FC00) == 0x1E200000,
         is_copy = (word & 0x9FE08400) == 0x0E000400 && size && size <= 8;
    int at = is_copy ? lanes / (2 * size) * size : 0, copy = FIELD(29, 1) ? -1 : FIELD(11, 4);
    if (is_conversion && FIELD(17, 2) == 3) { /* FMOV */
        int width = word >> 31 ? 8 : 4;
        if (!FIELD(16, 1))
            emit(in, OP_LOAD, width, result(to), VECTORS, NONE, 16 * n + 8 * FIELD(19, 1));
        else
            emit(in, OP_MOVE, width, T0, source(in, n, T0), NONE, 0),
                put_lane(in, to, T0, 8, 8 * FIELD(19, 1));
    } else if ((word & 0x5F000000) == 0x1E000000 && (is_conversion || !FIELD(21, 1))) {
        if (FIELD(17, 2) == 1) emit(in, OP_MIX_VECTOR, 0, to, result(n), NONE, 0);
        else
            emit(in, OP_LOAD, 8, T0, VECTORS, NONE, 16 * n),
                emit(in, OP_OPAQUE, 8, result(to), T0, NONE, 0);
    } else if ((word & 0x5F203C00) == 0x1E202000 ||
               (word & 0x5F200C00) == 0x1E200400) { /* FCMP, FCCMP */
        emit(in, OP_LOAD, 8, T0, VECTORS, NONE, 16 * n),
            emit(in, OP_LOAD, 8, T1, VECTORS, NONE, 16 * lanes);
        emit(in, OP_OPAQUE, 8, FLAGS, T0, T1, 0);
    } else if (is_copy && (copy == 5 || copy == 7)) { /* SMOV, UMOV */
        emit(in, OP_LOAD, size, result(to), VECTORS, NONE, 16 * n + at);
    } else if (is_copy && copy == 3) { /* INS */
        put_lane(in, to, source(in, n, T0), size, at);
    } else if (is_copy && copy == 1) { /* DUP */
        emit(in, OP_MIX_VECTOR, 0, to, result(n), NONE, 0);
    } else if ((word & 0xBFFFFFE0) == 0x0F000400 ||
               (word & 0x9FFFFFE0) == 0x0F00E400) { /* MOVI of 0 */
        emit_number(in, T0, 0), put_lane(in, to, T0, 8, 0), put_lane(in, to, T0, 8, 8);
    } else if ((word & 0xBFE0FC00) == 0x0EA01C00 && lanes == n) { /* MOV */
        access(in, true, true, 16, to, VECTORS, 16 * n);
    } else {
        emit(in, OP_MIX_VECTOR, 1, to, NONE, n, 0), emit(in, OP_MIX_VECTOR, 1, to, NONE, lanes, 0);
    }
}

void decode_arm(const Program *p, u32 word, u64 address, Instruction *in) {
    in->traits = (Traits){{0, 0}};
    for (u32 at = p->first_encoding[word >> 24]; at < p->first_encoding[(word >> 24) + 1]; at++) {
        if ((word & p->encodings.items[at].mask) != p->encodings.items[at].value) continue;
        in->traits = p->encodings.items[at].traits;
        break;
    }
    in->is_padding = !word;
    if (FIELD(26, 3) == 4) with_immediate(in, word, address);
    else if (FIELD(26, 3) == 5) branch(in, word, address);
    else if (FIELD(27, 1) && !FIELD(25, 1)) load_or_store(in, word, address);
    else if (FIELD(25, 3) == 5) with_registers(in, word);
    else if (FIELD(25, 3) == 7) with_vectors(in, word);
    else if (word >> 24 == 0x25)
        emit(in, OP_OPAQUE, 8, FLAGS, NONE, NONE, 0); /* SVE's predicates */
    /* Counting SVE's elements tells of the CPU, but only one that has SVE gets so far. */
    else if ((word & 0xFF20C000) == 0x0420C000)
        emit(in, OP_OPAQUE, 8, result(FIELD(0, 5)), NONE, NONE, 0);
}
