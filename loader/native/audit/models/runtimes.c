#include "models/runtimes.h"

#include "solver/escape.h"
#include "solver/memory.h"

void model_register_functions(ImportCall *call) {
    escape_arguments(call, LEVEL_REACHED);
    call->result.hints = HINT_LIKELY;
}

/* A slot is a number of 16 bits and a value, and the number 0 ends a list of them. Python 3.15 has
 * new numbers, and lists within lists. `left` bounds all of those together. */
static void read_module_slots(Solver *solver, State *state, Value slot, int *left) {
    enum {
        SLOT_BYTES = 16,
        SLOT_VALUE_OFFSET = 8,
        PY_MOD_EXEC_BEFORE_3_15 = 2,
        PY_MOD_EXEC = 85,
        PY_SLOT_SUBSLOTS = 92,
        PY_MOD_SLOTS = 94
    };
    const Program *program = solver->program;
    while (slot.space == SPACE_IMAGE && *left > 0) {
        (*left)--;
        Value kind = load(solver, state, slot, 2);
        Value value = load(solver, state, plus_offset(slot, SLOT_VALUE_OFFSET), 8);
        if (!is_number(kind) || kind.bits == 0) {
            return;
        }
        bool is_step = kind.bits == PY_MOD_EXEC || kind.bits == PY_MOD_EXEC_BEFORE_3_15;
        if (is_step && value.space == SPACE_IMAGE && code_left(program, value.bits)) {
            PUSH(solver->allocator, solver->models.module_steps, node_at(program, value.bits));
        } else if (kind.bits == PY_SLOT_SUBSLOTS || kind.bits == PY_MOD_SLOTS) {
            read_module_slots(solver, state, value, left);
        }
        slot.bits += SLOT_BYTES;
    }
}

void find_module_steps(Solver *solver, State *state, Value slots) {
    int left = MAX_MODULE_SLOTS;
    read_module_slots(solver, state, slots, &left);
}

void model_define_module(ImportCall *call) {
    enum {
        M_SLOTS_OFFSET = 72 /* in PyModuleDef */
    };
    Value field = plus_offset(call_argument(call, 0), M_SLOTS_OFFSET);
    find_module_steps(call->solver, call->state, load(call->solver, call->state, field, 8));
    model_register_functions(call);
}

/* RegisterNatives(env, class, methods, count) is called through a table, so it has no name here. */
void register_jni_methods(Solver *solver, State *state) {
    if (!solver->models.is_in_jni_on_load) {
        return;
    }
    Value count = truncated(&solver->domain, argument(solver, state, 3), 4);
    if (!is_number(count)) {
        return;
    }
    /* The virtual machine's own calls before it, like GetEnv, are no check of the CPU. */
    u8 level = state->level;
    if (level == LEVEL_INDIRECT && !state->is_past_check) {
        state->level = LEVEL_REACHED;
    }
    escape(solver, state, argument(solver, state, 2), LEVEL_REACHED);
    state->level = level;
}
