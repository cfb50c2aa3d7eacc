/* The intermediate language: a machine instruction as a few operations of no architecture. */
#ifndef CPUGATE_ARCH_INSTRUCTION_H
#define CPUGATE_ARCH_INSTRUCTION_H

#include "arch/traits.h"
#include "thresholds.h"

/* Operands. Those below MAX_MACHINE_REGISTERS are the machine's general registers. */
enum {
    MAX_MACHINE_REGISTERS = 32,
    T0 = MAX_MACHINE_REGISTERS, /* three temporaries, which last for one instruction */
    T1,
    T2,
    FLAGS,
    REGISTER_COUNT,
    NONE = REGISTER_COUNT,
    IMMEDIATE,
    ABSOLUTE, /* as a base: the immediate is an address in the file */
    VECTORS,  /* as a base: the vector registers, which lie side by side like memory */
};

/* Only the low bytes of a vector register are modelled. */
enum {
    VECTOR_BYTES = 16
};

typedef enum {
    OP_ADD, /* to = left + right, and likewise down to OP_MUL */
    OP_SUB,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHL,
    OP_SHR,
    OP_SAR,
    OP_ROR,
    OP_MUL,
    OP_REVERSE,    /* to = the bits of left, in the opposite order */
    OP_LOW_ZEROS,  /* to = the number of zeros below the lowest one in left */
    OP_MOVE,       /* to = left, truncated to the width */
    OP_EXTEND,     /* to = left, sign-extended from the width */
    OP_INSERT,     /* `width` bytes of `to`, from bit `immediate`, = left */
    OP_ADDRESS,    /* to = an address in the file */
    OP_PAGE,       /* to = the page of one, to which an offset is yet to be added */
    OP_SELECT,     /* to = condition ? left : right */
    OP_OPAQUE,     /* to = something that depends on left and right */
    OP_LOAD,       /* to = [left + immediate] */
    OP_STORE,      /* [left + immediate] = right */
    OP_MIX_VECTOR, /* see emit_vector_set and emit_vector_mix */
    OP_FILL,       /* T0 units of `width` bytes at left = right */
    OP_COPY,       /* T0 units of `width` bytes at left = those at right */
    OP_COMPARE,    /* to = what memcmp gives for T0 bytes at left and at right */
    OP_CPUID,
    OP_ASK,  /* to = the answer to question `immediate`, of the kind `condition` */
    OP_CALL, /* of register `left`, or else of the address `immediate` */
    OP_USE,  /* the instruction at `immediate` needs a feature that the CPU lacks */
} OpCode;

/* Conditions, in x86's numbering. The carry flag is a subtraction's borrow. */
enum {
    NEGATED = 1, /* added to any of the others */
    IF_OVERFLOW = 0,
    IF_BELOW = 2,
    IF_EQUAL = 4,
    IF_BELOW_OR_EQUAL = 6,
    IF_NEGATIVE = 8,
    IF_PARITY = 10,
    IF_LESS = 12,
    IF_LESS_OR_EQUAL = 14,
};

enum {
    FLAG_OVERFLOW = 1,
    FLAG_CARRY = 2,
    FLAG_ZERO = 4,
    FLAG_NEGATIVE = 8,
    ALL_FLAGS = 15
};

/* The ways to ask about the CPU. */
typedef enum {
    ASK_CPUID,
    ASK_XCR,         /* XGETBV */
    ASK_AUXV,        /* getauxval */
    ASK_WINDOWS,     /* IsProcessorFeaturePresent */
    ASK_SYSCTL,      /* sysctlbyname */
    ASK_ID_REGISTER, /* MRS */
    ASK_LIBRARY,     /* a function of another file, whose answers its own audit has found */
} QuestionKind;

typedef struct {
    u8 code;
    u8 width; /* in bytes */
    u8 to;
    u8 left;
    u8 right;
    u8 flags; /* the register that gets the flags, or NONE */
    u8 condition;
    i64 immediate;
} Op;

typedef enum {
    FLOW_NEXT,
    FLOW_CALL,
    FLOW_JUMP,
    FLOW_BRANCH,
    FLOW_RETURN,
    FLOW_TRAP,
    /* No lifter gives these. In a control-flow graph, they are kinds of jump. */
    FLOW_TAIL_CALL,
    FLOW_INDIRECT_JUMP,
    FLOW_SWITCH,     /* an indirect jump whose table was read */
    FLOW_MORE_CASES, /* see graph.h */
} Flow;

typedef struct {
    u8 length;
    u8 flow;
    u8 condition;
    u8 op_count;
    u8 via; /* the register with a branch's flags or an indirect target, or NONE */
    bool is_padding;
    u64 target; /* of a direct transfer, or 0 */
    Traits traits;
    Op ops[MAX_OPS];
} Instruction;

/* A place in a stretch of code that is being swept. */
typedef struct {
    const u8 *bytes; /* of the stretch */
    u64 size;
    u64 readable; /* of `bytes`, which may go on past the stretch */
    u64 offset;
    u8 *starts;    /* a bitmap of the addresses at which instructions start */
    u64 first_bit; /* that of the stretch's first byte */
} Cursor;

static inline void mark_start(const Cursor *cursor) {
    u64 bit = cursor->first_bit + cursor->offset;
    cursor->starts[bit / 8] |= (u8)(1 << (bit % 8));
}

static inline bool falls_through(int flow) {
    return flow == FLOW_NEXT || flow == FLOW_BRANCH;
}

static inline Op *emit(Instruction *out, int code, int width, int to, int left, int right,
                       i64 immediate) {
    Op *op = &out->ops[out->op_count];
    if (out->op_count < MAX_OPS - 1) {
        out->op_count++;
    }
    *op = (Op){(u8)code, (u8)width, (u8)to, (u8)left, (u8)right, NONE, 0, immediate};
    return op;
}

/* Like `emit`, for arithmetic that sets FLAGS. */
static inline void emit_with_flags(Instruction *out, int code, int width, int to, int left,
                                   int right, i64 immediate) {
    Op *op = emit(out, code, width, to, left, right, immediate);
    op->flags = FLAGS;
}

static inline void emit_move(Instruction *out, int width, int to, int from) {
    emit(out, OP_MOVE, width, to, from, NONE, 0);
}

static inline void emit_number(Instruction *out, int to, i64 number) {
    emit(out, OP_MOVE, 8, to, IMMEDIATE, NONE, number);
}

static inline void emit_address(Instruction *out, int to, i64 address) {
    emit(out, OP_ADDRESS, 8, to, NONE, NONE, address);
}

static inline void emit_high_zeros(Instruction *out, int width, int to, int from) {
    emit(out, OP_REVERSE, width, to, from, IMMEDIATE, 0);
    emit(out, OP_LOW_ZEROS, width, to, to, IMMEDIATE, 0);
}

static inline void emit_opaque(Instruction *out, int to, int left, int right) {
    emit(out, OP_OPAQUE, 8, to, left, right, 0);
}

static inline void emit_load(Instruction *out, int width, int to, int base, i64 offset) {
    emit(out, OP_LOAD, width, to, base, NONE, offset);
}

static inline void emit_store(Instruction *out, int width, int from, int base, i64 offset) {
    emit(out, OP_STORE, width, NONE, base, from, offset);
}

static inline void emit_select(Instruction *out, int condition, int width, int to, int if_true,
                               int if_false, i64 immediate) {
    Op *op = emit(out, OP_SELECT, width, to, if_true, if_false, immediate);
    op->condition = (u8)condition;
}

static inline void emit_question(Instruction *out, QuestionKind kind, int width, int to,
                                 i64 question) {
    Op *op = emit(out, OP_ASK, width, to, NONE, NONE, question);
    op->condition = (u8)kind;
}

static inline void emit_lane_load(Instruction *out, int width, int to, int vector, int offset) {
    emit_load(out, width, to, VECTORS, VECTOR_BYTES * vector + offset);
}

static inline void emit_lane_store(Instruction *out, int width, int from, int vector, int offset) {
    emit_store(out, width, from, VECTORS, VECTOR_BYTES * vector + offset);
}

static inline void emit_vector_zero(Instruction *out, int vector) {
    emit_number(out, T0, 0);
    emit_lane_store(out, 8, T0, vector, 0);
    emit_lane_store(out, 8, T0, vector, 8);
}

/* `vector` = something that depends on a general register and on another vector, or on NONE. */
static inline void emit_vector_set(Instruction *out, int vector, int general, int other_vector) {
    emit(out, OP_MIX_VECTOR, 0, vector, general, other_vector, 0);
}

/* The same, where the result also depends on what `vector` held. A width of 1 says so. */
static inline void emit_vector_mix(Instruction *out, int vector, int general, int other_vector) {
    emit(out, OP_MIX_VECTOR, 1, vector, general, other_vector, 0);
}

static inline void set_direct_flow(Instruction *out, Flow flow, u64 target) {
    out->flow = (u8)flow;
    out->target = target;
}

static inline void set_indirect_flow(Instruction *out, Flow flow, int via) {
    out->flow = (u8)flow;
    out->via = (u8)via;
}

static inline void set_branch(Instruction *out, int condition, int flags, u64 target) {
    set_direct_flow(out, FLOW_BRANCH, target);
    out->via = (u8)flags;
    out->condition = (u8)condition;
}

#endif
