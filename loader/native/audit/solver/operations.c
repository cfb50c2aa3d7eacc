#include "solver/operations.h"

#include "domain/flags.h"
#include "models/questions.h"
#include "policy/checks.h"
#include "policy/fields.h"
#include "policy/leaks.h"
#include "policy/needs.h"
#include "solver/calls.h"
#include "solver/escape.h"
#include "solver/join.h"
#include "solver/memory.h"
#include "solver/unseen_stores.h"

/* `which` is the operation's `left` or `right`. */
static Value operand(const State *state, const Op *op, int which) {
    if (which < REGISTER_COUNT) {
        return state->registers[which];
    }
    if (which == IMMEDIATE) {
        return number((u64)op->immediate);
    }
    /* One missing operand adds nothing. With none at all, the value may be from anywhere. */
    return unknown(op->left == op->right ? FROM_MEMORY : FROM_INPUT);
}

/* Whether a pointer is to something that no state has words for, and that is not in the file. */
static bool may_be_object(Value pointer) {
    return pointer.space == SPACE_NUMBER && !is_known(pointer) && !pointer.points_to &&
           !(pointer.hints & HINT_IN_CONSTANTS);
}

static Value address_of(const State *state, const Op *op) {
    if (op->left == ABSOLUTE) {
        return address_in(SPACE_IMAGE, (u64)op->immediate);
    }
    if (op->left == VECTORS) {
        return address_in(SPACE_VECTOR, (u64)op->immediate);
    }
    Value base = state->registers[op->left];
    if (op->left < MAX_MACHINE_REGISTERS && may_be_object(base)) { /* a temporary has an index */
        base.space = SPACE_FIELD;
        base.bits = (u64)op->immediate;
        base.known = 0;
        return base;
    }
    return plus_offset(base, (u64)op->immediate);
}

static Value run_select(Solver *solver, State *state, const Op *op) {
    Domain *domain = &solver->domain;
    Value flags = state->registers[FLAGS];
    Value if_true = truncated(domain, operand(state, op, op->left), op->width);
    Value if_false = truncated(domain, operand(state, op, op->right), op->width);
    Decision decision = decide(flags, op->condition);
    if (decision == UNDECIDED) {
        Value either = join_values(domain, if_true, if_false, flags.source, false);
        if (!is_known(either)) {
            raise_source(&either, flags.source);
        }
        return either;
    }
    Value chosen = decision == HOLDS ? if_true : if_false;
    if (flags.is_answer) {
        pass_check(solver, state);
        if (is_known(chosen)) {
            chosen.is_answer = true;
        } else if (op->to != FLAGS) {
            raise_source(&chosen, FROM_MEMORY);
        }
    }
    return chosen;
}

static Value run_arithmetic(Solver *solver, State *state, const Op *op) {
    Value left = operand(state, op, op->left);
    Value right = operand(state, op, op->right);
    if (op->left == op->right && (op->code == OP_SUB || op->code == OP_XOR)) { /* always 0 */
        left = number(0);
        right = number(0);
    }
    Value *flags = op->flags == NONE ? NULL : &state->registers[op->flags];
    Value result = calculate(&solver->domain, op->code, op->width, left, right, flags);
    if (op->code == OP_ADD && op->width == 8 && !is_known(result)) { /* an element of an array */
        lose_track_of(solver, state, left);
        lose_track_of(solver, state, right);
    }
    bool is_alloca = op->code == OP_SUB && op->to != NONE && left.space == SPACE_STACK &&
                     result.space == SPACE_STACK_AREA;
    return is_alloca ? plus_offset(left, (u64)-UNKNOWN_FRAME_BYTES) : result;
}

static void run_vector_mix(Solver *solver, State *state, const Op *op) {
    Domain *domain = &solver->domain;
    Value mixed = unknown(source_of_vector_result(state));
    if (op->left != NONE) {
        mixed = unknown_from(domain, state->registers[op->left], mixed);
    }
    bool keeps_destination = op->width != 0;
    /* The vectors' words sort last. */
    for (u32 left = state->word_count; left > 0; left--) {
        const Word *word = &state->words[left - 1];
        if (space_of_key(word->key) != SPACE_VECTOR) {
            break;
        }
        u64 vector = address_of_key(word->key) / VECTOR_BYTES;
        if (vector == op->right || (vector == op->to && keeps_destination)) {
            mixed = unknown_from(domain, mixed, read_word(word));
        }
    }
    u64 key = key_of(SPACE_VECTOR, VECTOR_BYTES * (u64)op->to);
    drop_words(state, (KeyRange){key, key + VECTOR_BYTES});
    if (mixed.points_to || mixed.source > FROM_MEMORY) {
        for (u64 offset = 0; offset < VECTOR_BYTES; offset += 8) {
            write_word(word_to_write(solver, state, key + offset), mixed);
        }
    }
}

/* Says whether the path goes on. */
static bool run_use(Solver *solver, State *state, u64 address) {
    if (solver->taken_side) {
        return true;
    }
    if (state->catches_sigill) {
        return pass_probe(solver, state);
    }
    note_use(solver, state, address);
    return true;
}

/* Says whether the path goes on. */
static bool run_call(Solver *solver, State *state, const Op *op, CallSite site) {
    Value target =
        op->left == NONE ? address_in(SPACE_IMAGE, (u64)op->immediate) : state->registers[op->left];
    if (solver->taken_side) {
        note_guarded_transfer(solver, target);
        return_from_call(solver, state, unknown(FROM_MEMORY));
        return true;
    }
    return call(solver, state, target, site);
}

/* The result of an operation that has one. */
static Value compute(Solver *solver, State *state, const Op *op) {
    Domain *domain = &solver->domain;
    const Value *registers = state->registers;
    switch (op->code) {
    case OP_MOVE:
        return truncated(domain, operand(state, op, op->left), op->width);
    case OP_EXTEND:
        return sign_extended(domain, registers[op->left], op->width);
    case OP_INSERT:
        return with_inserted(domain, registers[op->to], registers[op->left], op->width,
                             (int)op->immediate);
    case OP_ADDRESS:
        return address_in(SPACE_IMAGE, (u64)op->immediate);
    case OP_PAGE:
        return address_in(SPACE_PAGE, (u64)op->immediate);
    case OP_SELECT:
        return run_select(solver, state, op);
    case OP_OPAQUE:
        return unknown_from(domain, operand(state, op, op->left), operand(state, op, op->right));
    case OP_COMPARE:
        return compare_memory(solver, state, registers[op->left], registers[op->right],
                              registers[T0], false);
    case OP_ASK:
        return truncated(domain, ask(solver, op->condition, (u64)op->immediate), op->width);
    default:
        return run_arithmetic(solver, state, op);
    }
}

static void assign(const Solver *solver, State *state, int to, Value value) {
    /* Frames can be told apart only while the stack pointer stays on the stack. */
    bool loses_stack = to == solver->architecture->stack_register && value.space != SPACE_STACK;
    if (to != NONE && !loses_stack) {
        state->registers[to] = value;
    }
}

/* Says whether the path goes on. */
static bool run_load(Solver *solver, State *state, Site site) {
    const Op *op = op_at(site);
    Value address = address_of(state, op);
    if (loads_flag_through_null(solver, address) ||
        defer_if_check_is_pending(solver, state, address)) {
        return false;
    }
    Value loaded = load(solver, state, address, op->width);
    assign(solver, state, op->to, load_from_field(solver, state, site, address, loaded));
    return true;
}

static CallSite call_site(Site site) {
    const Block *block = &site.graph->blocks[site.block];
    bool precedes_join = site.op + 1 == block->op_count && block->flow == FLOW_NEXT;
    return precedes_join ? CALL_BEFORE_JOIN : CALL_IN_BLOCK;
}

/* Says whether the path goes on. */
static bool run_op(Solver *solver, State *state, Site site) {
    const Op *op = op_at(site);
    const Value *registers = state->registers;
    switch (op->code) {
    case OP_USE:
        return run_use(solver, state, (u64)op->immediate);
    case OP_CALL:
        return run_call(solver, state, op, call_site(site));
    case OP_LOAD:
        return run_load(solver, state, site);
    case OP_STORE: {
        Value value = truncated(&solver->domain, registers[op->right], op->width);
        store(solver, state, address_of(state, op), op->width, value);
        break;
    }
    case OP_FILL:
        fill_memory(solver, state, registers[op->left], registers[T0], op->width,
                    registers[op->right]);
        break;
    case OP_COPY:
        copy_memory(solver, state, registers[op->left], registers[op->right], registers[T0],
                    op->width);
        break;
    case OP_MIX_VECTOR:
        run_vector_mix(solver, state, op);
        break;
    case OP_CPUID:
        run_cpuid(solver, state);
        break;
    default:
        assign(solver, state, op->to, compute(solver, state, op));
    }
    return true;
}

bool run_block(Solver *solver, State *state, Graph *graph, u32 block) {
    u32 op_count = graph->blocks[block].op_count;
    solver->budget.steps += op_count + STEPS_PER_BLOCK;
    for (u32 index = 0; index < op_count; index++) {
        if (!run_op(solver, state, (Site){graph, block, index})) {
            return false;
        }
    }
    return true;
}
