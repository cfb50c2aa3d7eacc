#include "solver/calls.h"

#include "models/imports.h"
#include "models/runtimes.h"
#include "policy/checks.h"
#include "policy/effort.h"
#include "policy/leaks.h"
#include "policy/page_size.h"
#include "solver/escape.h"
#include "solver/function.h"
#include "solver/globals.h"
#include "solver/unseen_stores.h"
#include "solver/worklist.h"

void return_from_call(Solver *solver, State *state, Value result) {
    const CallingConvention *convention = solver->convention;
    for (int reg = 0; reg < solver->architecture->register_count; reg++) {
        if (!has_bit(convention->caller_saved, reg)) {
            continue;
        }
        /* A compiler that sees the callee keeps values in registers that the ABI lets it change. */
        bool may_hold_answer = tells_of_cpu(state->registers[reg]);
        state->registers[reg] = unknown(may_hold_answer ? FROM_ELSEWHERE : FROM_MEMORY);
    }
    u64 vector_bytes = VECTOR_BYTES * (u64)convention->caller_saved_vectors;
    drop_words(state, (KeyRange){key_of(SPACE_VECTOR, 0), key_of(SPACE_VECTOR, vector_bytes)});
    state->registers[convention->results[0]] = result;
    state->registers[convention->results[1]] = unknown(result.source);
    state->registers[FLAGS] = unknown(result.source);
}

/* Some conventions return values in several registers, but most of what is there is left over. */
static void take_registers(const Solver *solver, State *caller, const State *callee) {
    const CallingConvention *convention = solver->convention;
    for (int reg = 0; reg < solver->architecture->register_count; reg++) {
        if (!has_bit(convention->caller_saved, reg)) {
            continue;
        }
        Value value = callee->registers[reg];
        bool is_new_answer = value.is_answer && !same_values(&value, &caller->registers[reg]);
        if (is_new_answer && value.space == SPACE_NUMBER && reg != convention->results[0]) {
            value.hints |= HINT_STALE;
        }
        caller->registers[reg] = value;
    }
}

/* Says whether the callee may return. */
static bool call_inline(Solver *solver, State *state, u32 node, CallSite site) {
    State *entry = copy_state(&solver->states, state);
    entry->serves_check = callee_serves_check(solver, state, node);
    if (site != CALL_IN_TAIL) {
        stack_pointer(solver, entry)->bits -= solver->architecture->return_address_bytes;
    }
    State *after = evaluate_function(solver, node, entry);
    if (!after) {
        return false;
    }
    take_registers(solver, state, after);
    state->registers[FLAGS] = unknown(FROM_MEMORY);
    memcpy(state->words, after->words, after->word_count * sizeof(Word));
    state->word_count = after->word_count;
    state->catches_sigill = after->catches_sigill;
    state->may_have_started_check = after->may_have_started_check;
    state->has_setjmp |= after->has_setjmp;
    lower_level(state, after->level, way_of(after).cause, NO_BLOCK);
    solver->way = way_of(state);
    release_state(&solver->states, after);
    return true;
}

/* `escape_stack` sees to the locals. */
static void escape_unless_local(Solver *solver, State *state, Value value, int level) {
    if (!is_on_stack(value)) {
        escape(solver, state, value, level_of_possible_leftover(state, level));
    }
}

static void escape_register_arguments(Solver *solver, State *state, int level) {
    for (int index = 0; index < solver->convention->argument_count; index++) {
        escape_unless_local(solver, state, argument(solver, state, index), level);
    }
}

/* A callee that is not inlined can read its arguments on the stack, and locals that it is given. */
static void escape_stack(Solver *solver, State *state) {
    bool is_given_local = false;
    for (int index = 0; index < solver->convention->argument_count; index++) {
        Value value = argument(solver, state, index);
        if (is_on_stack(value)) {
            is_given_local = true;
            escape(solver, state, value, LEVEL_INDIRECT);
        }
    }
    escape_locals_among_stack_arguments(solver, state);
    u64 first_argument = key_of(SPACE_STACK, stack_pointer(solver, state)->bits);
    KeyRange arguments = {first_argument, first_argument + STACK_ARGUMENT_BYTES};
    for (u32 index = 0; index < state->word_count; index++) {
        const Word *word = &state->words[index];
        if (space_of_key(word->key) != SPACE_STACK) {
            continue;
        }
        bool is_argument = in_key_range(arguments, word->key);
        if (word->answers && (is_argument || is_given_local)) {
            note_leak(solver);
        }
        if (is_argument && may_hold_address(word)) {
            escape_unless_local(solver, state, read_word(word), LEVEL_INDIRECT);
        }
    }
}

void call_separately(Solver *solver, State *state, u32 node) {
    const NodeFacts *callee = &solver->nodes[node];
    note_unseen_caller(solver, node);
    note_separate_arguments(solver, state, node);
    /* It would not see what this path has just stored, so it waits until that has taken effect. */
    bool is_new = callee->request.level == LEVEL_UNREACHED;
    if (solver->relevance[node].is_relevant && is_new && holds_answers(state, SPACE_IMAGE)) {
        defer(solver, node);
    }
    if (solver->relevance[node].is_relevant) {
        publish_stores(solver, state);
    }
    request_call(solver, node, state);
    note_unfollowed_call(solver, state, node);
    /* Only a relevant callee is evaluated, and then shows what it does with its arguments. */
    if (!solver->relevance[node].is_relevant) {
        escape_register_arguments(solver, state, LEVEL_INDIRECT);
    }
    escape_stack(solver, state);
    return_from_call(solver, state, result_of_separate_call(solver, node));
}

/* Says whether the callee may return. */
static bool call_function(Solver *solver, State *state, u32 node, bool is_chosen_by_answer,
                          CallSite site) {
    Program *program = solver->program;
    if (node_of(program, node)->may_be_stub) {
        const Import *import = import_behind_stub(program, node_start(program, node));
        if (import) {
            return call_import(solver, state, import, site);
        }
    }
    bool was_past_check = state->is_past_check;
    if (is_chosen_by_answer) {
        pass_dispatch(solver, state);
    }
    bool returns = node_of(program, node)->returns;
    if (should_inline(solver, state, node)) {
        returns = call_inline(solver, state, node, site);
    } else {
        call_separately(solver, state, node);
    }
    state->is_past_check = was_past_check;
    return returns;
}

/* `node` is the one that the target lies within, if it is known to; otherwise NO_NODE. */
static void call_unknown(Solver *solver, State *state, Value target, u32 node) {
    int level = pass_unknown_call(solver, state, target);
    if (node == NO_NODE) {
        escape(solver, state, target, level);
    } else {
        request(solver, node, LEVEL_PRESUMED, PHASE_IN_CALL);
    }
    note_unfollowed_call(solver, state, NO_NODE);
    publish_stores(solver, state);
    register_jni_methods(solver, state);
    for (int index = 0; index < solver->convention->argument_count; index++) {
        Value value = argument(solver, state, index);
        if (value.is_answer && !(value.hints & HINT_STALE)) {
            note_leak(solver);
        }
    }
    escape_register_arguments(solver, state, level_of_arguments(target, LEVEL_INDIRECT));
    escape_stack(solver, state);
    return_from_call(solver, state, result_of_unknown_call(solver, target));
}

/* Where a label that only jumps leads. AArch64's `_start` passes `main` so. */
static u64 past_trampoline(Program *program, u64 address) {
    Instruction instruction;
    lift_at(program, address, &instruction);
    bool does_nothing = instruction.flow == FLOW_NEXT && instruction.op_count == 0;
    if (does_nothing) {
        lift_at(program, address + instruction.length, &instruction);
    }
    return instruction.flow == FLOW_JUMP && instruction.target ? instruction.target : address;
}

bool call(Solver *solver, State *state, Value target, CallSite site) {
    Program *program = solver->program;
    if (note_call_for_page_size(solver, state)) {
        return_from_call(solver, state, page_size_or(solver, unknown(FROM_INPUT)));
        return true;
    }
    const Import *import = target.space == SPACE_IMPORT ? import_at(program, target) : NULL;
    if (import) {
        return call_import(solver, state, import, site);
    }
    if (is_number(target) && program->is_fixed) {
        target.space = SPACE_IMAGE;
    }
    u32 node = target.space == SPACE_IMAGE ? node_at(program, target.bits) : NO_NODE;
    if (node != NO_NODE && node_start(program, node) != target.bits) {
        target.bits = past_trampoline(program, target.bits);
        node = node_at(program, target.bits);
    }
    if (node != NO_NODE && node_of(program, node)->is_code &&
        node_start(program, node) == target.bits) {
        return call_function(solver, state, node, target.is_answer, site);
    }
    call_unknown(solver, state, target, node);
    return true;
}
