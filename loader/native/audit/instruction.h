/* One machine instruction, translated into a few operations that both architectures share. */
#ifndef CPUGATE_INSTRUCTION_H
#define CPUGATE_INSTRUCTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t i64;

/* What an instruction needs or shows, one bit each. traits.py numbers all but these. */
enum { TRAIT_INVALID, TRAIT_PROBE, TRAIT_COUNT = 128 };
typedef struct {
    u64 words[2];
} Traits;

/* Operands: 0 to 31 are the machine's general registers. */
enum {
    T0 = 32,
    T1,
    T2,
    FLAGS,
    REGISTER_COUNT,
    NONE = REGISTER_COUNT,
    IMMEDIATE,
    ABSOLUTE, /* as a base: the immediate is an address in the file */
    VECTORS,  /* as a base: the vector registers, whose low 16 bytes lie side by side */
};

typedef enum {
    OP_ADD,
    OP_SUB,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHL,
    OP_SHR,
    OP_SAR,
    OP_ROR,
    OP_MUL,
    OP_MOVE,       /* to = a, cut to the width */
    OP_EXTEND,     /* to = a, sign-extended from the width */
    OP_INSERT,     /* `width` bytes of `to`, from bit `immediate`, = a */
    OP_ADDRESS,    /* to = an address in the file */
    OP_PAGE,       /* to = the page of one, which ADRP leaves */
    OP_SELECT,     /* to = condition ? a : b */
    OP_OPAQUE,     /* to = something that depends on a and b */
    OP_LOAD,       /* to = [a + immediate] */
    OP_STORE,      /* [a + immediate] = b */
    OP_MIX_VECTOR, /* vector `to` = something that depends on register a and vector b */
    OP_FILL,       /* T0 units of `width` bytes at a = b */
    OP_COPY,       /* T0 units of `width` bytes at a = those at b */
    OP_CPUID,
    OP_ASK,  /* to = the answer to question `condition` about `immediate` */
    OP_CALL, /* of register a, or else of the address `immediate` */
    OP_USE,  /* the instruction at `immediate` needs a feature that the CPU lacks */
} OpCode;

/* x86's numbering. The low bit negates, and the carry flag is a subtraction's borrow. */
enum {
    IF_OVERFLOW = 0,
    IF_BELOW = 2,
    IF_EQUAL = 4,
    IF_BELOW_OR_EQUAL = 6,
    IF_NEGATIVE = 8,
    IF_PARITY = 10,
    IF_LESS = 12,
    IF_LESS_OR_EQUAL = 14,
};
enum { FLAG_OVERFLOW = 1, FLAG_CARRY = 2, FLAG_ZERO = 4, FLAG_NEGATIVE = 8 };

/* The ways to ask about the CPU. answers.py has the same numbers. */
enum { ASK_CPUID, ASK_XCR, ASK_AUXV, ASK_WINDOWS, ASK_SYSCTL, ASK_ID_REGISTER };

typedef struct {
    u8 code, width, to, a, b;
    u8 flags; /* the register that gets the flags, or NONE */
    u8 condition;
    i64 immediate;
} Op;

typedef enum { FLOW_NEXT, FLOW_CALL, FLOW_JUMP, FLOW_BRANCH, FLOW_RETURN, FLOW_TRAP } Flow;

enum { MAX_OPS = 32 };
typedef struct {
    u8 length, flow, condition, count;
    u8 via; /* the register with a branch's flags or an indirect target, or NONE */
    bool is_padding;
    u64 target;
    Traits traits;
    Op ops[MAX_OPS];
} Instruction;

static inline Op *emit(Instruction *in, int code, int width, int to, int a, int b, i64 immediate) {
    Op *op = &in->ops[in->count < MAX_OPS - 1 ? in->count++ : in->count];
    *op = (Op){(u8)code, (u8)width, (u8)to, (u8)a, (u8)b, NONE, 0, immediate};
    return op;
}

static inline void emit_number(Instruction *in, int to, i64 number) {
    emit(in, OP_MOVE, 8, to, IMMEDIATE, NONE, number);
}

static inline u64 low_bits(int count) { return count >= 64 ? ~(u64)0 : ((u64)1 << count) - 1; }

static inline i64 sign_extend(u64 value, int bits) {
    u64 sign = (u64)1 << (bits - 1);
    return (i64)(((value & low_bits(bits)) ^ sign) - sign);
}

static inline u64 little_endian(const u8 *bytes, int size) {
    u64 value = 0;
    for (int at = 0; at < size; at++) value |= (u64)bytes[at] << 8 * at;
    return value;
}

static inline bool has_trait(Traits traits, int bit) {
    return traits.words[bit / 64] >> bit % 64 & 1;
}

static inline bool share_a_trait(Traits a, Traits b) {
    return (a.words[0] & b.words[0]) || (a.words[1] & b.words[1]);
}

static inline void add_traits(Traits *to, Traits more) {
    to->words[0] |= more.words[0], to->words[1] |= more.words[1];
}

#endif
