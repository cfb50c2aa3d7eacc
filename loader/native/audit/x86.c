/* Decoding x86-64. The layout is from Intel's manual, volume 2, chapter 2 and appendix A.
 *
 * Only what checks are made of is translated exactly. For the rest, iced-x86 says once for each
 * form which features it needs and which operands it writes.
 */
#include "program.h"

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI };
enum { LEGACY, VEX, EVEX, XOP };
enum { NO_PREFIX, PREFIX_66, PREFIX_F3, PREFIX_F2 };
enum { LONGEST = 15 };

/* What follows each opcode. m: ModRM. b, w, d: 1, 2, 4 bytes. z: 2 or 4. v: 2, 4 or 8. a: an
 * address. e: 3 bytes. B, Z: ModRM, then b or z. g, G, H: m, B, Z where ModRM extends the opcode.
 * t, T: g, with b or z for TEST alone. r: g, where all of ModRM may extend it. p: a prefix. */
static const char ONE_BYTE[] = "mmmmbz..mmmmbz.."
                               "mmmmbz..mmmmbz.."
                               "mmmmbzp.mmmmbzp."
                               "mmmmbzp.mmmmbzp."
                               "pppppppppppppppp"
                               "................"
                               "...mppppzZbB...."
                               "bbbbbbbbbbbbbbbb"
                               "GH.Gmmmmmmmmgmgg"
                               "................"
                               "aaaa....bz......"
                               "bbbbbbbbvvvvvvvv"
                               "GGw...GHe.w..b.."
                               "gggg....rrrrrrrr"
                               "bbbbbbbbdd.b...."
                               "p.pp..tT......gg";
static const char TWO_BYTE[] = "grmm.........g.B"
                               "mmmmmmmmgmmmgmrm"
                               "mmmm....mmmmmmmm"
                               "................"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "BGGGmmm.mm..mmmm"
                               "dddddddddddddddd"
                               "mmmmmmmmmmmmmmmm"
                               "...mBmrr...mBmrm"
                               "mmmmmmmmmmGmmmmm"
                               "mmBmBBBg........"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm";

typedef struct {
    Instruction *in;
    int encoding, map, opcode, prefix, rex, vvvv, vector_length, width;
    int reg, rm; /* with their extensions */
    int base, index, scale;
    bool is_memory, is_relative, has_segment, is_fixed_address;
    i64 displacement, immediate;
    u64 next;
    int place; /* the base of the memory operand, once it has been computed */
    i64 offset;
} Fields;

static char layout_of(const Fields *f) {
    if (f->encoding == XOP)
        return f->map == 8 ? 'B' : f->map == 10 ? 'H' : f->opcode < 0x13 ? 'g' : 'm';
    if (f->map == 0) return ONE_BYTE[f->opcode];
    if (f->map == 3) return 'B';
    if (f->map > 1)
        return f->opcode == 0xF3 || f->opcode == 0x49 || (f->opcode | 1) == 0xC7 ? 'g' : 'm';
    return f->encoding == EVEX && (f->opcode | 3) == 0x7B ? 'm' : TWO_BYTE[f->opcode];
}

static const u8 *read_opcode(const u8 *at, Fields *f, bool *is_16_bit, bool *is_short_address,
                             int *extra) {
    for (const u8 *stop = at + LONGEST; at < stop && ONE_BYTE[*at] == 'p'; at++) {
        f->rex = (*at & 0xF0) == 0x40 ? *at : 0;
        if (*at == 0x66) *is_16_bit = true;
        else if (*at == 0x67) *is_short_address = true;
        else if (*at == 0xF2 || *at == 0xF3) f->prefix = *at == 0xF3 ? PREFIX_F3 : PREFIX_F2;
        else if (*at == 0x64 || *at == 0x65) f->has_segment = true;
    }
    if (!f->prefix && *is_16_bit) f->prefix = PREFIX_66;
    int first = *at++;
    if (first == 0x0F) {
        f->map = *at == 0x38 ? 2 : *at == 0x3A ? 3 : 1;
        at += f->map > 1;
    } else if (first == 0xC5) {
        f->encoding = VEX, f->map = 1, f->rex = 0x40 | (~*at >> 5 & 4);
        f->vvvv = ~*at >> 3 & 15, f->vector_length = *at >> 2 & 1, f->prefix = *at++ & 3;
    } else if (first == 0xC4 || first == 0x62 || (first == 0x8F && (*at & 31) >= 8)) {
        f->encoding = first == 0xC4 ? VEX : first == 0x62 ? EVEX : XOP;
        f->map = at[0] & (first == 0x62 ? 15 : 31);
        f->rex = 0x40 | (~at[0] >> 5 & 7) | (at[1] >> 4 & 8);
        f->vvvv = ~at[1] >> 3 & 15, f->prefix = at[1] & 3;
        f->vector_length = first == 0x62 ? at[2] >> 5 & 3 : at[1] >> 2 & 1;
        if (first == 0x62) *extra = (at[2] >> 4 & 1) | (at[1] >> 1 & 2);
        at += first == 0x62 ? 3 : 2;
    } else {
        at--;
    }
    f->opcode = *at++;
    return at;
}

static const u8 *read_modrm(const u8 *at, Fields *f) {
    int modrm = *at++, mode = modrm >> 6, size = mode == 1 ? 1 : mode == 2 ? 4 : 0;
    f->reg = (modrm >> 3 & 7) | (f->rex << 1 & 8);
    f->base = f->rm = (modrm & 7) | (f->rex << 3 & 8);
    if (!(f->is_memory = mode != 3)) return at;
    if ((modrm & 7) == RSP) {
        int sib = *at++, index = (sib >> 3 & 7) | (f->rex << 2 & 8);
        f->base = (sib & 7) | (f->rex << 3 & 8), f->scale = sib >> 6;
        if (index != RSP) f->index = index;
        if ((sib & 7) == RBP && !mode) f->base = NONE, size = 4;
    } else if ((modrm & 7) == RBP && !mode) {
        f->is_relative = true, size = 4;
    }
    if (size) f->displacement = sign_extend(little_endian(at, size), 8 * size);
    return at + size;
}

/* Fills `f`, and returns a key that is equal for instructions of one form. */
static u32 read_fields(const u8 *bytes, Fields *f, int *length) {
    bool is_16_bit = false, is_short_address = false;
    int extra = 0, size = 0, selector = 0;
    const u8 *at = read_opcode(bytes, f, &is_16_bit, &is_short_address, &extra);
    f->width = f->rex & 8 ? 8 : is_16_bit ? 2 : 4;
    int z = f->width == 2 ? 2 : 4;
    char layout = layout_of(f);
    switch (layout) {
    case 'r': selector = *at >= 0xC0 ? *at & 7 : 0; /* fall through */
    case 'g':
    case 'G':
    case 'H':
    case 't':
    case 'T': selector |= *at & 0x38; /* fall through */
    case 'm':
    case 'B':
    case 'Z': at = read_modrm(at, f);
    }
    switch (layout) {
    case 'b':
    case 'B':
    case 'G': size = 1; break;
    case 'w': size = 2; break;
    case 'e': size = 3; break;
    case 'd': size = 4; break;
    case 'z':
    case 'Z':
    case 'H': size = z; break;
    case 'v': size = f->width; break;
    case 'a': size = is_short_address ? 4 : 8; break;
    case 't':
    case 'T': size = (f->reg & 7) > 1 ? 0 : layout == 't' ? 1 : z;
    }
    bool is_two_byte = f->encoding == LEGACY && f->map == 1;
    if (is_two_byte && f->opcode == 0x78 && f->prefix) size = 2; /* EXTRQ and INSERTQ */
    if (!f->map && (f->opcode | 1) == 0xC7 && selector) selector |= f->rm & 7; /* XBEGIN, XABORT */
    if (size) f->immediate = sign_extend(little_endian(at, size), 8 * size);
    if (is_two_byte && f->opcode == 0x0F) selector = *at & 63, extra = *at >> 6; /* 3DNow! */
    *length = (int)(at + size - bytes);
    return (u32)(f->opcode | f->map << 8 | f->encoding << 13 | f->prefix << 15 |
                 (f->rex & 8) << 14 | f->vector_length << 18 | f->is_memory << 20 |
                 is_16_bit << 21 | extra << 22 | selector << 24);
}

static void locate(Fields *f) {
    if (f->place != NONE) return;
    f->offset = f->displacement, f->place = T2;
    if (f->has_segment) { /* thread-local storage */
        emit(f->in, OP_OPAQUE, 8, T2, NONE, NONE, 0);
    } else if (f->is_relative) {
        f->place = ABSOLUTE, f->offset = (i64)(f->next + (u64)f->displacement);
    } else if (f->index == NONE && f->base != NONE && !f->is_fixed_address) {
        f->place = f->base;
    } else if (f->index == NONE && f->base == NONE && f->is_fixed_address) {
        f->place = ABSOLUTE;
    } else {
        if (f->index == NONE) emit_number(f->in, T2, 0);
        else if (f->scale) emit(f->in, OP_SHL, 8, T2, f->index, IMMEDIATE, f->scale);
        else emit(f->in, OP_MOVE, 8, T2, f->index, NONE, 0); /* it may be the address itself */
        if (f->base != NONE) emit(f->in, OP_ADD, 8, T2, f->base, T2, 0);
        if (!f->is_fixed_address) return;
        emit(f->in, OP_ADDRESS, 8, T1, NONE, NONE, f->offset);
        emit(f->in, OP_ADD, 8, T2, T1, T2, 0);
        f->offset = 0;
    }
}

static bool is_high_byte(const Fields *f, int reg, int width) {
    return width == 1 && !f->rex && reg >= 4 && reg < 8;
}

static int read_register(Fields *f, int reg, int width, int spare) {
    if (!is_high_byte(f, reg, width)) return reg;
    emit(f->in, OP_SHR, 4, spare, reg - 4, IMMEDIATE, 8);
    return spare;
}

static void write_register(Fields *f, int reg, int width, int from) {
    bool is_high = is_high_byte(f, reg, width);
    if (width >= 4) emit(f->in, OP_MOVE, width, reg, from, NONE, 0);
    else emit(f->in, OP_INSERT, width, reg - 4 * is_high, from, NONE, 8 * is_high);
}

static int read_rm(Fields *f, int width) {
    if (!f->is_memory) return read_register(f, f->rm, width, T0);
    locate(f);
    emit(f->in, OP_LOAD, width, T0, f->place, NONE, f->offset);
    return T0;
}

static void write_rm(Fields *f, int width, int from) {
    if (!f->is_memory) {
        write_register(f, f->rm, width, from);
        return;
    }
    locate(f);
    emit(f->in, OP_STORE, width, NONE, f->place, from, f->offset);
}

static void load_immediate(const Program *p, Fields *f, int to, int width) {
    bool is_address = p->is_fixed && width >= 4 && in_image(p, (u64)f->immediate);
    if (is_address) emit(f->in, OP_ADDRESS, 8, to, NONE, NONE, f->immediate);
    else emit(f->in, OP_MOVE, width, to, IMMEDIATE, NONE, f->immediate);
}

static void push(Instruction *in, int from) {
    emit(in, OP_STORE, 8, NONE, RSP, from, -8);
    emit(in, OP_ADD, 8, RSP, RSP, IMMEDIATE, -8);
}

static void pop(Instruction *in, int to) {
    emit(in, OP_ADD, 8, RSP, RSP, IMMEDIATE, 8);
    emit(in, OP_LOAD, 8, to, RSP, NONE, -8);
}

/* One of ADD, OR, ADC, SBB, AND, SUB, XOR and CMP into T0. Says whether the result is kept. */
static bool arithmetic(Fields *f, int kind, int width, int a, int b) {
    static const u8 codes[] = {OP_ADD, OP_OR, OP_ADD, OP_SUB, OP_AND, OP_SUB, OP_XOR, OP_SUB};
    bool uses_carry = kind == 2 || kind == 3;
    emit(f->in, codes[kind], width, kind == 7 ? NONE : T0, a, b, f->immediate)->flags =
        uses_carry ? NONE : FLAGS;
    if (uses_carry) {
        emit_number(f->in, T1, 1);
        emit(f->in, OP_SELECT, 8, T1, T1, IMMEDIATE, 0)->condition = IF_BELOW;
        emit(f->in, codes[kind], width, T0, T0, T1, 0);
        emit(f->in, OP_OPAQUE, 8, FLAGS, T0, NONE, 0);
    }
    return kind != 7;
}

static void test_bit(Fields *f, int bit) {
    int value = read_rm(f, f->width);
    emit(f->in, OP_SHR, f->width, T0, value, bit, f->immediate);
    emit(f->in, OP_AND, 4, T0, T0, IMMEDIATE, 1);
    emit(f->in, OP_SUB, 4, NONE, IMMEDIATE, T0, 0)->flags = FLAGS;
}

static bool transfer(Fields *f, int flow, int via) {
    f->in->flow = (u8)flow, f->in->via = (u8)via;
    if (flow <= FLOW_BRANCH && (via == NONE || flow == FLOW_BRANCH))
        f->in->target = f->next + (u64)f->immediate;
    return true;
}

static bool translate_group(Fields *f, int width) {
    static const u8 shifts[] = {0, OP_ROR, 0, 0, OP_SHL, OP_SHR, OP_SHL, OP_SAR};
    Instruction *in = f->in;
    int op = f->opcode, kind = f->reg & 7;
    if (op <= 0x83) {
        if (!arithmetic(f, kind, width, read_rm(f, width), IMMEDIATE)) return true;
    } else if (op <= 0xD3) {
        i64 count = op >= 0xD0 ? 1 : f->immediate;
        if (!kind && op < 0xD2) kind = 1, count = 8 * width - (count & (8 * width - 1));
        if (!shifts[kind]) return false;
        emit(in, shifts[kind], width, T0, read_rm(f, width), op >= 0xD2 ? RCX : IMMEDIATE, count)
            ->flags = FLAGS;
    } else if (op <= 0xF7) {
        if (kind > 3) return false;
        int value = read_rm(f, width);
        if (kind == 2) emit(in, OP_XOR, width, T0, value, IMMEDIATE, -1);
        else if (kind == 3) emit(in, OP_SUB, width, T0, IMMEDIATE, value, 0)->flags = FLAGS;
        else emit(in, OP_AND, width, NONE, value, IMMEDIATE, f->immediate)->flags = FLAGS;
        if (kind < 2) return true;
    } else if (kind < 2) {
        emit(in, kind ? OP_SUB : OP_ADD, width, T0, read_rm(f, width), IMMEDIATE, 1)->flags = FLAGS;
    } else if (kind == 6) {
        return push(in, read_rm(f, 8)), true;
    } else {
        return kind & 1 ? transfer(f, FLOW_TRAP, NONE)
                        : transfer(f, kind == 2 ? FLOW_CALL : FLOW_JUMP, read_rm(f, 8));
    }
    write_rm(f, width, T0);
    return true;
}

static bool translate_string(Fields *f, int width) {
    Instruction *in = f->in;
    bool is_copy = f->opcode < 0xAA;
    if (f->prefix == PREFIX_F3) emit(in, OP_MOVE, 8, T0, RCX, NONE, 0), emit_number(in, RCX, 0);
    else emit_number(in, T0, 1);
    emit(in, is_copy ? OP_COPY : OP_FILL, width, NONE, RDI, is_copy ? RSI : RAX, 0);
    emit(in, OP_MUL, 8, T0, T0, IMMEDIATE, width);
    emit(in, OP_ADD, 8, RDI, RDI, T0, 0);
    if (is_copy) emit(in, OP_ADD, 8, RSI, RSI, T0, 0);
    return true;
}

static bool translate_one_byte(const Program *p, Fields *f) {
    Instruction *in = f->in;
    int op = f->opcode, width = op & 1 ? f->width : 1, named = (op & 7) | (f->rex << 3 & 8);
    if (op < 0x40 && (op & 7) >= 4) {
        if (arithmetic(f, op >> 3, width, RAX, IMMEDIATE)) write_register(f, RAX, width, T0);
    } else if (op < 0x40) {
        int rm = read_rm(f, width);
        int reg = !f->is_memory && f->rm == f->reg ? rm : read_register(f, f->reg, width, T1);
        if (op & 2 && arithmetic(f, op >> 3, width, reg, rm)) write_register(f, f->reg, width, T0);
        if (!(op & 2) && arithmetic(f, op >> 3, width, rm, reg)) write_rm(f, width, T0);
    } else if ((op & 0xF0) == 0x50) {
        (op & 8 ? pop : push)(in, named);
    } else if ((op & 0xF0) == 0x70) {
        in->condition = op & 15;
        transfer(f, FLOW_BRANCH, FLAGS);
    } else if ((op & 0xF0) == 0xB0) {
        width = op & 8 ? f->width : 1;
        load_immediate(p, f, width >= 4 ? named : T0, width);
        if (width < 4) write_register(f, named, width, T0);
    } else if ((op & 0xF8) == 0x90) {
        if ((in->is_padding = named == RAX)) return true;
        emit(in, OP_MOVE, 8, T0, RAX, NONE, 0);
        write_register(f, RAX, f->width, named), write_register(f, named, f->width, T0);
    } else switch (op) {
        case 0x63:
            emit(in, f->width == 8 ? OP_EXTEND : OP_MOVE, 4, f->reg, read_rm(f, 4), NONE, 0);
            break;
        case 0x68:
        case 0x6A: load_immediate(p, f, T0, 8), push(in, T0); break;
        case 0x69:
        case 0x6B:
            emit(in, OP_MUL, width, T0, read_rm(f, width), IMMEDIATE, f->immediate)->flags = FLAGS;
            write_register(f, f->reg, width, T0);
            break;
        case 0x80:
        case 0x81:
        case 0x83:
        case 0xC0:
        case 0xC1:
        case 0xD0:
        case 0xD1:
        case 0xD2:
        case 0xD3:
        case 0xF6:
        case 0xF7:
        case 0xFE:
        case 0xFF: return translate_group(f, width);
        case 0x84:
        case 0x85: {
            int rm = read_rm(f, width);
            emit(in, OP_AND, width, NONE, rm, read_register(f, f->reg, width, T1), 0)->flags =
                FLAGS;
            break;
        }
        case 0x86:
        case 0x87:
            emit(in, OP_MOVE, 8, T0, read_rm(f, width), NONE, 0);
            write_rm(f, width, read_register(f, f->reg, width, T1)),
                write_register(f, f->reg, width, T0);
            break;
        case 0x88:
        case 0x89: write_rm(f, width, read_register(f, f->reg, width, T0)); break;
        case 0x8A:
        case 0x8B:
            if (f->is_memory && width >= 4)
                locate(f), emit(in, OP_LOAD, width, f->reg, f->place, NONE, f->offset);
            else write_register(f, f->reg, width, read_rm(f, width));
            break;
        case 0x8D:
            locate(f);
            if (f->place == ABSOLUTE) emit(in, OP_ADDRESS, 8, f->reg, NONE, NONE, f->offset);
            else emit(in, OP_ADD, width, f->reg, f->place, IMMEDIATE, f->offset);
            in->is_padding = width == 8 && f->place == f->reg && !f->offset;
            break;
        case 0x98:
            emit(in, OP_EXTEND, f->width / 2, T0, RAX, NONE, 0),
                write_register(f, RAX, f->width, T0);
            break;
        case 0x9C: emit(in, OP_OPAQUE, 8, T0, NONE, NONE, 0), push(in, T0); break;
        case 0x9D: pop(in, T0), emit(in, OP_OPAQUE, 8, FLAGS, NONE, NONE, 0); break;
        case 0xA4:
        case 0xA5:
        case 0xAA:
        case 0xAB: return translate_string(f, width);
        case 0xA8:
        case 0xA9:
            emit(in, OP_AND, width, NONE, RAX, IMMEDIATE, f->immediate)->flags = FLAGS;
            break;
        case 0xC2:
        case 0xC3: return transfer(f, FLOW_RETURN, NONE);
        case 0xC6:
        case 0xC7:
            if (f->reg & 7) return false;
            load_immediate(p, f, T0, width), write_rm(f, width, T0);
            break;
        case 0xC9: emit(in, OP_MOVE, 8, RSP, RBP, NONE, 0), pop(in, RBP); break;
        case 0xCC: in->is_padding = true; /* fall through */
        case 0xCA:
        case 0xCB:
        case 0xCD:
        case 0xCF:
        case 0xF1:
        case 0xF4: return transfer(f, FLOW_TRAP, NONE);
        case 0xE0:
        case 0xE1:
        case 0xE2:
        case 0xE3: /* LOOP and JRCXZ */
            emit(in, OP_SUB, 8, RCX, RCX, IMMEDIATE, op != 0xE3)->flags = T2;
            in->condition = IF_EQUAL | (op != 0xE3);
            return transfer(f, FLOW_BRANCH, T2);
        case 0xE8: return transfer(f, FLOW_CALL, NONE);
        case 0xE9:
        case 0xEB: return transfer(f, FLOW_JUMP, NONE);
        default: return false;
        }
    return true;
}

static bool translate_two_byte(Fields *f) {
    Instruction *in = f->in;
    int op = f->opcode, width = f->width;
    if ((op & 0xF0) == 0x40) {
        emit(in, OP_SELECT, width, T0, read_rm(f, width), f->reg, 0)->condition = op & 15;
        write_register(f, f->reg, width, T0);
    } else if ((op & 0xF0) == 0x80) {
        in->condition = op & 15;
        transfer(f, FLOW_BRANCH, FLAGS);
    } else if ((op & 0xF0) == 0x90) {
        emit_number(in, T0, 1);
        emit(in, OP_SELECT, 1, T0, T0, IMMEDIATE, 0)->condition = op & 15;
        write_rm(f, 1, T0);
    } else switch (op) {
        case 0x01:
            if (f->is_memory || f->reg != 2 || f->rm) return false;
            emit(in, OP_ASK, 4, RAX, NONE, NONE, 0)->condition = ASK_XCR; /* XGETBV */
            emit_number(in, RDX, 0);
            break;
        case 0x05: /* SYSCALL */
            emit(in, OP_OPAQUE, 8, RAX, NONE, NONE, 0), emit(in, OP_OPAQUE, 8, RCX, NONE, NONE, 0);
            break;
        case 0x0B:
        case 0xB9:
        case 0xFF: return transfer(f, FLOW_TRAP, NONE);
        case 0x1F: in->is_padding = true; break;
        case 0xA2: emit(in, OP_CPUID, 4, NONE, NONE, NONE, 0); break;
        case 0xA3: test_bit(f, f->reg); break;
        case 0xAB:
        case 0xBA:
            if (op == 0xBA && (f->reg & 7) == 4) return test_bit(f, IMMEDIATE), true;
            test_bit(f, op == 0xAB ? f->reg : IMMEDIATE);
            emit_number(in, T1, 1);
            emit(in, OP_SHL, width, T1, T1, op == 0xAB ? f->reg : IMMEDIATE, f->immediate);
            int kind = op == 0xAB ? 5 : f->reg & 7; /* BTS, BTR, BTC */
            if (kind == 6) emit(in, OP_XOR, width, T1, T1, IMMEDIATE, -1);
            emit(in,
                 kind == 5   ? OP_OR
                 : kind == 6 ? OP_AND
                             : OP_XOR,
                 width, T0, read_rm(f, width), T1, 0);
            write_rm(f, width, T0);
            break;
        case 0xA4:
        case 0xA5:
        case 0xAC:
        case 0xAD: /* SHLD and SHRD, which shift 128-bit sets of flags */
            if (f->is_memory || width == 2) return false;
            emit(in, OP_MOVE, 8, T2, op & 1 ? RCX : IMMEDIATE, NONE, f->immediate);
            emit(in, op & 8 ? OP_SHR : OP_SHL, width, T0, f->rm, T2, 0);
            emit(in, OP_XOR, 8, T2, T2, IMMEDIATE, -1);
            emit(in, op & 8 ? OP_SHL : OP_SHR, width, T1, f->reg, IMMEDIATE, 1);
            emit(in, op & 8 ? OP_SHL : OP_SHR, width, T1, T1, T2, 0);
            emit(in, OP_OR, width, f->rm, T0, T1, 0)->flags = FLAGS;
            break;
        case 0xAF:
            emit(in, OP_MUL, width, T0, read_rm(f, width), f->reg, 0)->flags = FLAGS;
            write_register(f, f->reg, width, T0);
            break;
        case 0xB0:
        case 0xB1: /* CMPXCHG */
            width = op & 1 ? width : 1;
            emit(in, OP_MOVE, width, T0, read_rm(f, width), NONE, 0);
            emit(in, OP_SUB, width, NONE, RAX, T0, 0)->flags = FLAGS;
            emit(in, OP_SELECT, width, T1, f->reg, T0, 0)->condition = IF_EQUAL;
            write_rm(f, width, T1), write_register(f, RAX, width, T0);
            break;
        case 0xB6:
        case 0xB7:
        case 0xBE:
        case 0xBF:
            emit(in, op & 8 ? OP_EXTEND : OP_MOVE, 1 + (op & 1), T0, read_rm(f, 1 + (op & 1)), NONE,
                 0);
            write_register(f, f->reg, width, T0);
            break;
        default: return false;
        }
    return true;
}

static void read_lane(Fields *f, int to, int width, int at) {
    if (f->is_memory) locate(f), emit(f->in, OP_LOAD, width, to, f->place, NONE, f->offset + at);
    else emit(f->in, OP_LOAD, width, to, VECTORS, NONE, 16 * f->rm + at);
}

static void write_lane(Fields *f, int from, int width, int at) {
    if (f->is_memory) locate(f), emit(f->in, OP_STORE, width, NONE, f->place, from, f->offset + at);
    else emit(f->in, OP_STORE, width, NONE, VECTORS, from, 16 * f->rm + at);
}

static void get(Fields *f, int to, int vector, int width, int at) {
    emit(f->in, OP_LOAD, width, to, VECTORS, NONE, 16 * vector + at);
}
static void put(Fields *f, int from, int width, int at) {
    emit(f->in, OP_STORE, width, NONE, VECTORS, from, 16 * f->reg + at);
}

/* Compilers gather flags and pointers in vector registers, to store several at once. */
static bool translate_vector_move(Fields *f) {
    int op = f->opcode, first = f->encoding == VEX ? f->vvvv : f->reg, width = f->rex & 8 ? 8 : 4;
    bool is_packed = f->prefix <= PREFIX_66, is_66 = f->prefix == PREFIX_66;
    bool is_integer = is_66 || f->prefix == PREFIX_F3;
    if (((op == 0x10 || op == 0x28) && is_packed) || (op == 0x6F && is_integer)) {
        for (int at = 0; at < 16; at += 8) read_lane(f, T0, 8, at), put(f, T0, 8, at);
    } else if (((op == 0x11 || op == 0x29) && is_packed) || (op == 0x7F && is_integer)) {
        for (int at = 0; at < 16; at += 8) get(f, T0, f->reg, 8, at), write_lane(f, T0, 8, at);
    } else if ((op == 0x6E && is_66) || (op == 0x7E && f->prefix == PREFIX_F3)) {
        if (op == 0x7E) read_lane(f, T0, 8, 0);
        else emit(f->in, OP_MOVE, width, T0, read_rm(f, width), NONE, 0);
        put(f, T0, 8, 0), emit_number(f->in, T0, 0), put(f, T0, 8, 8);
    } else if (op == 0x7E && is_66) {
        get(f, T0, f->reg, width, 0), write_rm(f, width, T0);
    } else if (op == 0xD6 && is_66 && f->is_memory) {
        get(f, T0, f->reg, 8, 0), write_lane(f, T0, 8, 0);
    } else if ((op == 0x6C && is_66) || (op == 0x16 && is_packed)) { /* PUNPCKLQDQ, MOVLHPS */
        read_lane(f, T0, 8, 0), get(f, T1, first, 8, 0), put(f, T1, 8, 0), put(f, T0, 8, 8);
    } else if (op == 0x62 && is_66) { /* PUNPCKLDQ */
        for (int at = 4; at >= 0; at -= 4)
            read_lane(f, T0, 4, at), get(f, T1, first, 4, at), put(f, T1, 4, 2 * at),
                put(f, T0, 4, 2 * at + 4);
    } else if (((op == 0xEF && is_66) || (op == 0x57 && is_packed)) && !f->is_memory &&
               f->rm == first) {
        emit_number(f->in, T0, 0), put(f, T0, 8, 0), put(f, T0, 8, 8);
    } else {
        return false;
    }
    return true;
}

static void translate_roughly(Fields *f, const Form *form) {
    Instruction *in = f->in;
    if (!form->writes && !form->also_writes) return;
    int size = (int)form->memory_size, width = size >= 8 ? 8 : size >= 4 ? 4 : size == 2 ? 2 : 1;
    int rm = NONE, other = form->reads & REG_GENERAL    ? f->reg
                           : form->reads & VVVV_GENERAL ? f->vvvv
                                                        : NONE;
    if (f->is_memory ? form->reads & (RM_GENERAL | RM_VECTOR) : form->reads & RM_GENERAL)
        rm = read_rm(f, f->is_memory ? width : 8);
    int vector = !f->is_memory && form->reads & RM_VECTOR ? f->rm : NONE;
    if (form->writes == REG_VECTOR) {
        emit(in, OP_MIX_VECTOR,
             form->reads & REG_VECTOR || (form->reads & VVVV_VECTOR && f->vvvv == f->reg), f->reg,
             rm, vector, 0);
        bool is_move = f->is_memory && f->map == 1 &&
                       (f->opcode == 0x10 || f->opcode == 0x28 || f->opcode == 0x6F);
        for (int at = 8; is_move && at < size && at < 64;
             at += 8) /* it may be a table of pointers */
            read_lane(f, T0, 8, at), emit(in, OP_MIX_VECTOR, 1, f->reg, T0, NONE, 0);
        if (form->reads & VVVV_VECTOR) emit(in, OP_MIX_VECTOR, 1, f->reg, NONE, f->vvvv, 0);
        return;
    }
    if (vector != NONE) get(f, rm = T0, vector, 8, 0);
    if (other == NONE && form->reads & REG_VECTOR) get(f, other = T1, f->reg, 8, 0);
    if (other == NONE && form->also_writes & 1) other = RAX;
    emit(in, OP_OPAQUE, 8, T0, rm, other, 0);
    if (form->writes & ROLE_FLAGS) emit(in, OP_MOVE, 8, FLAGS, T0, NONE, 0);
    if (f->is_memory && form->writes & (RM_GENERAL | RM_VECTOR)) {
        for (int at = 0; at < size && at < 64; at += 8) write_lane(f, T0, width, at);
    } else if (form->writes & (RM_GENERAL | RM_VECTOR)) {
        emit(in, form->writes & RM_GENERAL ? OP_MOVE : OP_MIX_VECTOR,
             form->writes & RM_GENERAL ? 8 : 0, f->rm, T0, NONE, 0);
    }
    if (form->writes & REG_GENERAL) emit(in, OP_MOVE, 8, f->reg, T0, NONE, 0);
    if (form->writes & REG_VECTOR) emit(in, OP_MIX_VECTOR, 0, f->reg, T0, NONE, 0);
    if (form->writes & VVVV_GENERAL) emit(in, OP_MOVE, 8, f->vvvv, T0, NONE, 0);
    if (form->writes & VVVV_VECTOR) emit(in, OP_MIX_VECTOR, 0, f->vvvv, T0, NONE, 0);
    for (int reg = 0; form->also_writes >> reg && reg < 16; reg++)
        if (form->also_writes >> reg & 1 && reg != RSP) emit(in, OP_MOVE, 8, reg, T0, NONE, 0);
}

static u32 find_form(Program *p, u32 key, const u8 *bytes, int length) {
    const u32 *found = map_find(&p->form_of_key, key);
    if (found) return *found;
    Form form;
    if (!p->describe(p->describe_context, key, bytes, length, &form)) longjmp(*p->on_failure, 1);
    map_add(p, &p->form_of_key, key, (u32)p->forms.count);
    return (u32)PUSH(p, p->forms, form);
}

static const Form *form_of(Program *p, u32 key, const u8 *bytes, int length) {
    u32 at = key * 0x9E3779B1u >> 20;
    if (p->recent_forms[at].key != key + 1)
        p->recent_forms[at].index = find_form(p, key, bytes, length),
        p->recent_forms[at].key = key + 1;
    return &p->forms.items[p->recent_forms[at].index];
}

void decode_x86(Program *p, const u8 *bytes, u64 size, u64 address, Instruction *in) {
    u8 padded[3 * LONGEST]; /* reading fields never goes further, whatever the bytes */
    if (size < sizeof padded) bytes = memcpy(memset(padded, 0, sizeof padded), bytes, size);
    Fields f = {.in = in, .index = NONE, .place = NONE};
    int length;
    u32 key = read_fields(bytes, &f, &length);
    if (length > LONGEST || (u64)length > size || (f.encoding != LEGACY && !f.map)) return;
    const Form *form = form_of(p, key, bytes, length);
    in->traits = form->traits;
    if (has_trait(in->traits, TRAIT_INVALID)) return;
    in->length = (u8)length;
    if (p->is_sweeping && !(f.is_relative || p->is_fixed || form->reads & ROLE_FLOW)) return;
    f.next = address + (u64)length;
    f.is_fixed_address = p->is_fixed && in_image(p, (u64)f.displacement);
    if (f.encoding == LEGACY && f.map == 0 && translate_one_byte(p, &f)) return;
    if (f.encoding == LEGACY && f.map == 1 && translate_two_byte(&f)) return;
    if (f.encoding <= VEX && f.map == 1 && !f.vector_length && translate_vector_move(&f)) return;
    if (f.encoding == LEGACY && f.map == 1 && (f.opcode & 0xF8) == 0xC8) { /* BSWAP */
        int named = (f.opcode & 7) | (f.rex << 3 & 8);
        emit(in, OP_OPAQUE, 8, named, named, NONE, 0);
        return;
    }
    translate_roughly(&f, form);
}
