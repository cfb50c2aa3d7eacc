/* The layout of instructions is from Intel's manual, volume 2, chapter 2 and appendix A, and
 * from its specification of APX. */
#include "arch/x86/decode.h"

/* What follows each opcode, as one letter:
 *
 *   .        nothing
 *   p        it is a prefix, and no opcode
 *   b w e d  an immediate of 1, 2, 3 or 4 bytes
 *   z v      an immediate of 2 or 4 bytes, or of 2, 4 or 8, by the operand size
 *   a        an address
 *   m B Z    ModRM: alone, then b, then z
 *   g G H    the same, where ModRM's `reg` extends the opcode
 *   t T      g, then b or z for TEST alone
 *   r        g, where all of ModRM may extend the opcode
 */
static const char ONE_BYTE_LAYOUTS[] = "mmmmbz..mmmmbz.."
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
static const char TWO_BYTE_LAYOUTS[] = "grmm.........g.B"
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

enum {
    XOP_MAP_WITH_BYTE = 8,
    XOP_MAP_WITH_DWORD = 10
};
enum {
    MOD_NO_DISPLACEMENT,
    MOD_BYTE_DISPLACEMENT,
    MOD_DWORD_DISPLACEMENT,
    MOD_REGISTER
};

static char layout_in_apx_map(int opcode) {
    if (opcode == 0x24 || opcode == 0x2C) { /* SHLD and SHRD */
        return 'B';
    }
    char layout = ONE_BYTE_LAYOUTS[opcode];
    return strchr("BZGHtT", layout) ? layout : 'm';
}

static char layout_of(const X86Instruction *x86) {
    int opcode = x86->opcode;
    if (x86->encoding == ENCODING_XOP) {
        if (x86->map == XOP_MAP_WITH_BYTE) {
            return 'B';
        }
        if (x86->map == XOP_MAP_WITH_DWORD) {
            return 'H';
        }
        return opcode < 0x13 ? 'g' : 'm';
    }
    if (x86->map == MAP_ONE_BYTE) {
        return ONE_BYTE_LAYOUTS[opcode];
    }
    if (x86->map == MAP_0F) {
        bool is_evex_conversion =
            x86->encoding == ENCODING_EVEX && opcode >= 0x78 && opcode <= 0x7B;
        return is_evex_conversion ? 'm' : TWO_BYTE_LAYOUTS[opcode];
    }
    if (x86->map == MAP_0F3A) {
        return 'B';
    }
    if (x86->map == MAP_APX) {
        return layout_in_apx_map(opcode);
    }
    /* BLSR and its kin, AMX's configuration, and the prefetches of gathers and scatters. */
    bool is_group = opcode == 0xF3 || opcode == 0x49 || opcode == 0xC6 || opcode == 0xC7;
    return is_group ? 'g' : 'm';
}

/* Each `read_` function takes the next byte to read, and gives the one after what it has read. */
static const u8 *read_legacy_prefixes(const u8 *next, X86Instruction *x86) {
    const u8 *stop = next + LONGEST_INSTRUCTION;
    for (; next < stop && ONE_BYTE_LAYOUTS[*next] == 'p'; next++) {
        u8 prefix = *next;
        /* REX counts only as the last prefix. */
        x86->rex = (prefix & 0xF0) == REX_PRESENT ? prefix : 0;
        if (prefix == 0x66) {
            x86->has_operand_size_prefix = true;
        } else if (prefix == 0x67) {
            x86->has_address_size_prefix = true;
        } else if (prefix == 0xF2) {
            x86->prefix = PREFIX_F2;
        } else if (prefix == 0xF3) {
            x86->prefix = PREFIX_F3;
        } else if (prefix == 0x64 || prefix == 0x65) {
            x86->has_segment = true;
        }
    }
    if (x86->prefix == NO_PREFIX && x86->has_operand_size_prefix) {
        x86->prefix = PREFIX_66;
    }
    return next;
}

/* In VEX, EVEX and XOP, the bits of registers are stored inverted. */
static const u8 *read_short_vex(const u8 *next, X86Instruction *x86) {
    u8 inverted = (u8)~next[0];
    x86->encoding = ENCODING_VEX;
    x86->map = MAP_0F;
    x86->rex = has_bit(inverted, 7) ? REX_PRESENT | REX_R : REX_PRESENT;
    x86->vvvv = (u8)bit_field(inverted, 3, 4);
    x86->vector_length = (u8)bit_field(next[0], 2, 1);
    x86->prefix = (u8)bit_field(next[0], 0, 2);
    return next + 1;
}

/* The three-byte VEX prefix, and XOP, which has the same layout. */
static const u8 *read_long_vex(const u8 *next, X86Instruction *x86, u8 encoding) {
    x86->encoding = encoding;
    x86->map = (u8)bit_field(next[0], 0, 5);
    x86->rex = (u8)(REX_PRESENT | bit_field((u8)~next[0], 5, 3));
    if (has_bit(next[1], 7)) {
        x86->rex |= REX_W;
    }
    x86->vvvv = (u8)bit_field((u8)~next[1], 3, 4);
    x86->vector_length = (u8)bit_field(next[1], 2, 1);
    x86->prefix = (u8)bit_field(next[1], 0, 2);
    return next + 2;
}

static const u8 *read_evex(const u8 *next, X86Instruction *x86) {
    /* It starts like a long VEX prefix, but for the map and the vector length. */
    read_long_vex(next, x86, ENCODING_EVEX);
    x86->map = (u8)bit_field(next[0], 0, 3);
    x86->is_apx = has_bit(next[0], 3); /* B4 */
    x86->has_high_register = x86->is_apx;
    x86->vector_length = (u8)bit_field(next[2], 5, 2);
    int broadcast = bit_field(next[2], 4, 1);
    int fixed_bit = bit_field(next[1], 2, 1);
    x86->variant = (u8)(broadcast | fixed_bit << 1);
    return next + 3;
}

/* Its second byte is M0 R4 X4 B4 W R3 X3 B3. */
static const u8 *read_rex2(const u8 *next, X86Instruction *x86) {
    x86->is_apx = true;
    x86->map = has_bit(next[0], 7) ? MAP_0F : MAP_ONE_BYTE;
    x86->has_high_register = bit_field(next[0], 4, 3) != 0;
    x86->rex = (u8)(REX_PRESENT | bit_field(next[0], 0, 4));
    return next + 1;
}

static const u8 *read_escape(const u8 *next, X86Instruction *x86) {
    switch (next[0]) {
    case 0x0F:
        if (next[1] == 0x38 || next[1] == 0x3A) {
            x86->map = next[1] == 0x38 ? MAP_0F38 : MAP_0F3A;
            return next + 2;
        }
        x86->map = MAP_0F;
        return next + 1;
    case 0xC5:
        return read_short_vex(next + 1, x86);
    case 0xC4:
        return read_long_vex(next + 1, x86, ENCODING_VEX);
    case 0x62:
        return read_evex(next + 1, x86);
    case 0xD5:
        return read_rex2(next + 1, x86);
    case 0x8F: /* POP, unless one of XOP's maps follows */
        if (bit_field(next[1], 0, 5) >= XOP_MAP_WITH_BYTE) {
            return read_long_vex(next + 1, x86, ENCODING_XOP);
        }
        return next;
    default:
        return next;
    }
}

static const u8 *read_modrm(const u8 *next, X86Instruction *x86) {
    u8 modrm = *next;
    next++;
    int mod = modrm >> 6;
    x86->reg = extend_register(x86, modrm >> 3, REX_R);
    x86->rm = extend_register(x86, modrm, REX_B);
    x86->base = x86->rm;
    x86->is_memory = mod != MOD_REGISTER;
    if (!x86->is_memory) {
        return next;
    }

    static const int DISPLACEMENT_SIZES[] = {0, 1, 4};
    int size = DISPLACEMENT_SIZES[mod];
    if ((modrm & 7) == RSP) { /* a SIB byte follows */
        u8 sib = *next;
        next++;
        u8 index = extend_register(x86, sib >> 3, REX_X);
        if (index != RSP) {
            x86->index = index;
        }
        x86->base = extend_register(x86, sib, REX_B);
        x86->scale = sib >> 6;
        if ((sib & 7) == RBP && mod == MOD_NO_DISPLACEMENT) {
            x86->base = NONE;
            size = 4;
        }
    } else if ((modrm & 7) == RBP && mod == MOD_NO_DISPLACEMENT) {
        x86->is_rip_relative = true;
        size = 4;
    }
    x86->displacement = signed_at(next, size);
    return next + size;
}

static const u8 *read_operands(const u8 *next, X86Instruction *x86, char layout) {
    switch (layout) {
    case 'r':
        x86->opcode_extension = *next & ((*next >> 6) == MOD_REGISTER ? 0x3F : 0x38);
        break;
    case 'g':
    case 'G':
    case 'H':
    case 't':
    case 'T':
        x86->opcode_extension = *next & 0x38;
        break;
    case 'm':
    case 'B':
    case 'Z':
        break;
    default:
        return next;
    }
    next = read_modrm(next, x86);
    bool is_xabort_or_xbegin = x86->map == MAP_ONE_BYTE &&
                               (x86->opcode == 0xC6 || x86->opcode == 0xC7) &&
                               x86->opcode_extension;
    if (is_xabort_or_xbegin) {
        x86->opcode_extension |= x86->rm & 7;
    }
    return next;
}

/* ModRM, if there is one; and SIB, where that says whether a displacement follows. */
static int deciding_operand_bytes(const u8 *modrm, const u8 *stop) {
    if (modrm == stop) {
        return 0;
    }
    return (*modrm >> 6) == MOD_NO_DISPLACEMENT && (*modrm & 7) == RSP ? 2 : 1;
}

static bool is_two_byte_opcode(const X86Instruction *x86, int opcode) {
    return x86->opcode == opcode && x86->map == MAP_0F && x86->encoding == ENCODING_LEGACY;
}

static int immediate_size(const X86Instruction *x86, char layout) {
    if (is_two_byte_opcode(x86, 0x78) && x86->prefix != NO_PREFIX) {
        return 2; /* EXTRQ and INSERTQ */
    }
    if (layout == 'm' || layout == 'g' || layout == '.') { /* most, and quicker than the switch */
        return 0;
    }
    int word_or_dword = x86->width == 2 ? 2 : 4;
    bool is_test = (x86->reg & 7) <= 1;
    switch (layout) {
    case 'b':
    case 'B':
    case 'G':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'd':
        return 4;
    case 'z':
    case 'Z':
    case 'H':
        return word_or_dword;
    case 'v':
        return x86->width;
    case 'a':
        return x86->has_address_size_prefix ? 4 : 8;
    case 't':
        return is_test ? 1 : 0;
    case 'T':
        return is_test ? word_or_dword : 0;
    default:
        return 0;
    }
}

static u8 operand_size(const X86Instruction *x86) {
    if (x86->rex & REX_W) {
        return 8;
    }
    bool implies_prefix = x86->map == MAP_APX && x86->prefix == PREFIX_66;
    return x86->has_operand_size_prefix || implies_prefix ? 2 : 4;
}

static u32 form_key(const X86Instruction *x86) {
    u32 key = x86->opcode;
    key |= (u32)x86->map << 8;
    key |= (u32)x86->encoding << 13;
    key |= (u32)x86->prefix << 15;
    key |= (u32)(x86->width == 8) << 17;
    key |= (u32)x86->vector_length << 18;
    key |= (u32)x86->is_memory << 20;
    key |= (u32)x86->has_operand_size_prefix << 21;
    key |= (u32)x86->variant << 22;
    key |= (u32)x86->opcode_extension << 24;
    key |= (u32)x86->is_apx << 30;
    return key;
}

u32 x86_decode(const u8 *bytes, X86Instruction *x86) {
    x86->index = NONE;
    const u8 *next = read_legacy_prefixes(bytes, x86);
    next = read_escape(next, x86);
    x86->opcode = *next;
    x86->width = operand_size(x86);
    char layout = layout_of(x86);
    const u8 *modrm = next + 1;
    next = read_operands(modrm, x86, layout);
    x86->head_length = (u8)(modrm - bytes + deciding_operand_bytes(modrm, next));
    int size = immediate_size(x86, layout);
    x86->immediate = signed_at(next, size);
    if (is_two_byte_opcode(x86, 0x0F)) { /* 3DNow! has its opcode where the immediate would be */
        x86->opcode_extension = *next & 0x3F;
        x86->variant = *next >> 6;
    }
    x86->length = (u8)(next + size - bytes);
    return form_key(x86);
}
