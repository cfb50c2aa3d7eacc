/* Splitting an x86-64 instruction into its fields. */
#ifndef CPUGATE_ARCH_X86_DECODE_H
#define CPUGATE_ARCH_X86_DECODE_H

#include "arch/architecture.h"
#include "arch/x86/registers.h"

enum {
    ENCODING_LEGACY,
    ENCODING_VEX,
    ENCODING_EVEX,
    ENCODING_XOP
};
enum {
    MAP_ONE_BYTE,
    MAP_0F,
    MAP_0F38,
    MAP_0F3A,
    MAP_APX /* the one-byte map's arithmetic, under an EVEX prefix */
};
enum {
    NO_PREFIX,
    PREFIX_66,
    PREFIX_F3,
    PREFIX_F2
};
enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
    REX_PRESENT = 0x40
};
enum {
    LONGEST_INSTRUCTION = 15,
    /* The decoder checks no bounds, and reads no more than this whatever the bytes are. */
    DECODER_LOOKAHEAD = 3 * LONGEST_INSTRUCTION,
};

/* An instruction that is being lifted. Its fields have the names of Intel's manual. */
typedef struct {
    u8 length;
    u8 head_length; /* of the first bytes, which decide its length */
    u8 encoding;
    u8 map;
    u8 opcode;
    u8 prefix; /* the one that is part of the opcode */
    u8 rex;    /* also what a VEX, EVEX or XOP prefix has in its place */
    u8 vvvv;
    u8 vector_length;
    u8 width; /* the operand size, in bytes */
    u8 reg;   /* with its extension from REX, like the next three */
    u8 rm;
    u8 base;        /* or NONE */
    u8 index;       /* or NONE */
    u8 scale;       /* as a shift */
    bool is_memory; /* `rm` is no register */
    bool is_rip_relative;
    bool has_segment; /* FS or GS */
    bool has_operand_size_prefix;
    bool has_address_size_prefix;
    bool is_apx;            /* it has a REX2 prefix, or what APX adds to EVEX */
    bool has_high_register; /* one of R16 to R31, for which the fields above have R0 to R15 */
    u8 variant;             /* two more bits that tell forms apart, from EVEX or a 3DNow! suffix */
    u8 opcode_extension;    /* six more, from ModRM or a 3DNow! suffix */
    i64 displacement;
    i64 immediate;

    /* The rest is the lifter's. */
    const LiftContext *context;
    Instruction *out;
    u64 next_address;
    int memory_base; /* NONE until x86_locate has emitted the address of the memory operand */
    i64 memory_offset;
} X86Instruction;

/* Fills the fields, which must start as zeros. Gives a key that is equal within one form. */
u32 x86_decode(const u8 *bytes, X86Instruction *x86);

/* A signed number of up to 8 bytes; 0 for none. A branch on the size would often be mispredicted.
 */
static inline i64 signed_at(const u8 *bytes, int size) {
    static const u64 MASKS[] = {0, 0xFF, 0xFFFF, 0xFFFFFF, 0xFFFFFFFF, [8] = ALL_BITS};
    u64 sign = MASKS[size] ^ (MASKS[size] >> 1);
    u64 word = (u64)bytes[0] | (u64)bytes[1] << 8 | (u64)bytes[2] << 16 | (u64)bytes[3] << 24 |
               (u64)bytes[4] << 32 | (u64)bytes[5] << 40 | (u64)bytes[6] << 48 |
               (u64)bytes[7] << 56;
    return (i64)(((word & MASKS[size]) ^ sign) - sign);
}

/* A register's three bits, with the fourth that a bit of REX adds. */
static inline u8 extend_register(const X86Instruction *x86, int bits, int rex_bit) {
    int low = bits & 7;
    return (u8)((x86->rex & rex_bit) ? low + 8 : low);
}

#endif
