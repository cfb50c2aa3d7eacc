/* All that the rest of the engine knows of an architecture. */
#ifndef CPUGATE_ARCH_ARCHITECTURE_H
#define CPUGATE_ARCH_ARCHITECTURE_H

#include "arch/arm/encodings.h"
#include "arch/instruction.h"
#include "arch/x86/forms.h"
#include "arch/x86/shortcuts.h"

enum {
    MAX_ARGUMENT_REGISTERS = 8,
    RESULT_REGISTERS = 2
};

typedef struct {
    u8 arguments[MAX_ARGUMENT_REGISTERS];
    int argument_count;
    u8 results[RESULT_REGISTERS]; /* the second holds the other half of a pair */
    u64 caller_saved;             /* a bit for each general register that a callee may change */
    int caller_saved_vectors; /* so many of the first vector registers are forgotten at a call */
} CallingConvention;

/* What a lifter needs besides the instruction's bytes. */
typedef struct {
    Allocator *allocator;
    /* In an image that is never relocated, a plain number in this range may be an address. The
     * size is 0 for any other image. */
    u64 fixed_base;
    u64 fixed_size;
    /* A lifter may then leave out the operations of an instruction that names no address. */
    bool wants_only_references;
    FormCache x86_forms;
    Shortcuts x86_shortcuts;
    EncodingTable arm_encodings;
} LiftContext;

typedef struct {
    const char *name; /* as cpugate.cpu.architectures spells it */
    /* Fills `out`, which starts as an invalid instruction of the shortest length. */
    void (*lift)(LiftContext *context, const u8 *bytes, u64 size, u64 address, Instruction *out);
    /* Moves past instructions that have no trait, name nothing outside the stretch, and go on to
     * the next; but never past the last one. NULL if lifting them is as quick. */
    void (*pass_over)(const LiftContext *context, Cursor *cursor);
    u8 shortest_instruction;
    int register_count;
    int stack_register;
    u64 return_address_bytes; /* that a call pushes */
    const CallingConvention *unix_convention;
    const CallingConvention *windows_convention;
    /* An address takes two instructions: one for its page, and one for the offset. */
    bool splits_addresses;
    /* Constants that follow a function's code may well decode as instructions. */
    bool has_literal_pools;
    /* A jump table's entries count from a label, so code whose address is taken is no table. */
    bool jump_tables_count_from_code;
    /* An ifunc resolver is given the auxiliary vector's capabilities as arguments. */
    bool resolvers_get_hwcaps;
} Architecture;

extern const Architecture X86_64;
extern const Architecture AARCH64;

/* NULL if there is no lifter for it. */
const Architecture *architecture_named(const char *name);

/* Lifts the instruction in the first of `size` bytes. Bytes that are no instruction trap. */
static inline void lift(const Architecture *architecture, LiftContext *context, const u8 *bytes,
                        u64 size, u64 address, Instruction *out) {
    out->length = architecture->shortest_instruction;
    out->flow = FLOW_NEXT;
    out->condition = 0;
    out->op_count = 0;
    out->via = NONE;
    out->is_padding = false;
    out->target = 0;
    out->traits = (Traits){{1 << TRAIT_INVALID, 0}};
    if (size >= architecture->shortest_instruction) {
        architecture->lift(context, bytes, size, address, out);
    }
    if (has_trait(out->traits, TRAIT_INVALID)) {
        out->flow = FLOW_TRAP;
        out->op_count = 0;
        out->via = NONE;
        out->target = 0;
    }
}

void free_lift_context(LiftContext *context);

#endif
