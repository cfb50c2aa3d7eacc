#include "program/references.h"

static void add_reference(References *references, u64 address, EdgeKind kind) {
    references->found[references->count] = (Reference){address, kind};
    references->count++;
}

/* Notes what the operation names. Gives its result as `held` keeps it. */
static u64 read_op(const Op *op, References *references) {
    u64 held = op->left < REGISTER_COUNT ? references->held[op->left] : 0;
    u64 immediate = (u64)op->immediate;
    switch (op->code) {
    case OP_ADDRESS:
        add_reference(references, immediate, EDGE_ADDRESS);
        return 0;
    case OP_PAGE:
        return immediate + 1;
    case OP_ADD:
        if (!held || op->right != IMMEDIATE) {
            return 0;
        }
        add_reference(references, held - 1 + immediate, EDGE_ADDRESS);
        return held + immediate;
    case OP_LOAD:
    case OP_STORE: {
        EdgeKind kind = op->code == OP_LOAD ? EDGE_LOAD : EDGE_STORE;
        if (held) {
            add_reference(references, held - 1 + immediate, kind);
        } else if (op->left == ABSOLUTE) {
            add_reference(references, immediate, kind);
        }
        return 0;
    }
    default:
        return 0;
    }
}

static bool replaces_held_address(const Program *program, const Op *op) {
    if (op->to >= REGISTER_COUNT || op->code == OP_MIX_VECTOR) {
        return false;
    }
    /* An epilogue in the middle of a function restores registers, but not for the code after it. */
    bool is_restored = op->code == OP_LOAD && op->left == program->architecture->stack_register &&
                       !has_bit(program->convention->caller_saved, op->to);
    return !is_restored;
}

static void forget_caller_saved(const Program *program, References *references) {
    for (int reg = 0; reg < MAX_MACHINE_REGISTERS; reg++) {
        if (has_bit(program->convention->caller_saved, reg)) {
            references->held[reg] = 0;
        }
    }
}

static inline void add_references_of_op(const Program *program, const Op *op,
                                        References *references) {
    u64 result = read_op(op, references);
    if (program->architecture->splits_addresses && replaces_held_address(program, op)) {
        references->held[op->to] = result;
    }
}

void find_references_of_op(const Program *program, const Op *op, References *references) {
    references->count = 0;
    add_references_of_op(program, op, references);
}

void read_references(const Program *program, const Instruction *instruction,
                     References *references) {
    bool splits_addresses = program->architecture->splits_addresses;
    bool is_call = instruction->flow == FLOW_CALL;
    for (int index = 0; index < instruction->op_count; index++) {
        add_references_of_op(program, &instruction->ops[index], references);
    }
    if (splits_addresses && is_call) {
        forget_caller_saved(program, references);
    }
    if (instruction->target) {
        add_reference(references, instruction->target, is_call ? EDGE_CALL : EDGE_JUMP);
    }
}
