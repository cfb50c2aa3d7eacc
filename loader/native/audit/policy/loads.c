#include "policy/loads.h"

#include "policy/kernels.h"

/* Where a loaded value has gone, by the block's next call or else by its end. */
typedef struct {
    u64 registers; /* a bit for each that is made from it */
    const Op *call;
    bool is_dereferenced;
} Trail;

static u64 register_bit(int reg) {
    return reg < REGISTER_COUNT ? (u64)1 << reg : 0;
}

static void follow_op(Trail *trail, const Op *op) {
    bool is_access = op->code == OP_LOAD || op->code == OP_STORE;
    trail->is_dereferenced |= is_access && (trail->registers & register_bit(op->left));
    if (op->code == OP_STORE || op->code == OP_MIX_VECTOR) {
        return;
    }
    u64 read = register_bit(op->left) | register_bit(op->right);
    if (op->code == OP_SELECT) {
        read |= register_bit(FLAGS);
    }
    u64 written = register_bit(op->to) | register_bit(op->flags);
    if (is_access || !(read & trail->registers)) {
        trail->registers &= ~written;
        return;
    }
    trail->registers |= written;
}

static const Block *block_of(Site site) {
    return &site.graph->blocks[site.block];
}

static Trail trail_of(Site load) {
    const Op *ops = op_at(load);
    Trail trail = {.registers = register_bit(ops[0].to)};
    for (u32 index = 1; load.op + index < block_of(load)->op_count && trail.registers; index++) {
        const Op *op = &ops[index];
        if (index > MAX_OPS_OF_TRAIL) {
            trail.registers = 0;
        } else if (op->code == OP_CALL) {
            trail.call = op;
            trail.is_dereferenced |= (trail.registers & register_bit(op->left)) != 0;
            break;
        } else {
            follow_op(&trail, op);
        }
    }
    return trail;
}

static bool reaches_end(Site load, Trail trail, Flow flow) {
    const Block *block = block_of(load);
    return !trail.call && block->flow == flow && (trail.registers & register_bit(block->via));
}

bool is_used_as_pointer(Site load) {
    Trail trail = trail_of(load);
    return trail.is_dereferenced || reaches_end(load, trail, FLOW_INDIRECT_JUMP);
}

bool decides_branch(Site load) {
    return reaches_end(load, trail_of(load), FLOW_BRANCH);
}

/* The function that the block calls next, or jumps to at its end; 0 if there is none. */
static u64 next_callee(Site load, Trail trail) {
    const Block *block = block_of(load);
    if (trail.call) {
        return trail.call->left == NONE ? (u64)trail.call->immediate : 0;
    }
    if (block->flow != FLOW_JUMP || block->taken == NO_BLOCK) {
        return 0;
    }
    const Block *target = &load.graph->blocks[block->taken];
    return target->flow == FLOW_TAIL_CALL ? target->address : 0;
}

static bool is_argument(const Solver *solver, Trail trail) {
    for (int index = 0; index < solver->convention->argument_count; index++) {
        if (trail.registers & register_bit(solver->convention->arguments[index])) {
            return true;
        }
    }
    return false;
}

bool is_passed_to_installer(Solver *solver, Site load) {
    Trail trail = trail_of(load);
    u64 callee = next_callee(load, trail);
    return callee && is_argument(solver, trail) && may_install_kernels(solver, callee);
}
