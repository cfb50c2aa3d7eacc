#include "policy/leaks.h"

#include "policy/relevance.h"

/* `if (has_avx2) object->kernel();` guards a pointer that may have been stored on any CPU. */
static void note_leak_to_pointer(Solver *solver) {
    if (solver->checks.guards_pointer && solver->checks.has_lost_kernel) {
        note_leak(solver);
    }
}

void note_guarded_transfer(Solver *solver, Value target) {
    solver->checks.guards_pointer |= !is_known(target) && !target.points_to;
    note_leak_to_pointer(solver);
}

void note_escaped_function(Solver *solver, u32 function, int level) {
    if (level == LEVEL_INDIRECT && solver->relevance[function].leads_to_use) {
        solver->checks.has_lost_kernel = true;
        note_leak_to_pointer(solver);
    }
}

void note_foreign_arguments(Solver *solver, const State *state) {
    if (solver->checks.has_leaked || !solver->checks.asks) {
        return;
    }
    bool has_way_to_use = false;
    bool has_answer = false;
    for (int index = 0; index < solver->convention->argument_count; index++) {
        u32 node = function_at(solver->program, argument(solver, state, index));
        Value value = argument(solver, state, index);
        has_way_to_use |= node != NO_NODE && solver->relevance[node].leads_to_use;
        has_answer |= node == NO_NODE && passes_on_answer(value);
    }
    if (has_way_to_use && (has_answer || holds_answers(state, SPACE_STACK))) {
        note_leak(solver);
    }
}

/* They may be a table of kernels and their ranks, which is then sorted or searched. */
void note_escaped_locals(Solver *solver, const State *state, KeyRange locals) {
    if (solver->checks.has_leaked || !solver->checks.asks) {
        return;
    }
    bool has_way_to_use = false;
    bool has_answer = false;
    WordRange words = words_within(state, locals);
    for (u32 index = words.first; index < words.stop; index++) {
        u32 node = function_at(solver->program, read_word(&state->words[index]));
        has_way_to_use |= node != NO_NODE && solver->relevance[node].leads_to_use;
        has_answer |= node == NO_NODE && state->words[index].answers;
    }
    if (has_way_to_use && has_answer) {
        note_leak(solver);
    }
}

/* `if (!has_avx2) use_plain_code(new_object);` may clear a flag that was set by default. */
void note_separate_arguments(Solver *solver, const State *state, u32 callee) {
    if (!state->is_past_own_check || solver->relevance[callee].leads_to_use) {
        return;
    }
    if (argument(solver, state, 0).space == SPACE_HEAP) {
        note_leak(solver);
    }
}

void note_answer_in_object(Solver *solver, u32 node) {
    Checking *object = &solver->nodes[node].checking;
    if (object->holds_answers) {
        return;
    }
    object->holds_answers = true;
    Edges edges = edges_to(solver->program, node);
    for (u32 index = 0; index < edges.count; index++) {
        if (edges.items[index].kind == EDGE_FIELD) {
            solver->nodes[edges.items[index].node].checking.precedes_answers = true;
        }
    }
}

int source_of_load_from(Solver *solver, u32 object) {
    const Checking *facts = &solver->nodes[object].checking;
    /* It may be an array of flags, or lie before an unrelated variable. */
    if (facts->precedes_answers) {
        note_leak(solver);
    }
    return facts->holds_answers ? FROM_CPU : FROM_INPUT;
}

void note_answer_in_global(Solver *solver, u32 node) {
    note_answer_in_object(solver, node);
    bool others_hold_address = solver->nodes[node].request.level != LEVEL_UNREACHED;
    if (others_hold_address) {
        note_leak(solver);
    }
    spread_from_variable(solver, node);
}

static void note_leak_of_result(Solver *solver, const Checking *function) {
    if (function->returns_answer && function->has_unseen_caller) {
        note_leak(solver);
    }
}

void note_result(Solver *solver, u32 node, Value result) {
    Checking *function = &solver->nodes[node].checking;
    function->says_no |= result.is_answer && has_known_low_byte(result) && result.bits == 0;
    function->returns_answer |= tells_of_cpu(result);
    note_leak_of_result(solver, function);
}

void note_unseen_caller(Solver *solver, u32 node) {
    Checking *function = &solver->nodes[node].checking;
    function->has_unseen_caller = true;
    note_leak_of_result(solver, function);
}

/* A function this near a check may put its result anywhere. */
void note_skimmed(Solver *solver, u32 node) {
    if (is_within(solver, node, DISTANCE_WHEN_SHORT_OF_STEPS)) {
        note_leak(solver);
    }
}

/* The paths that were dropped may have held answers. */
void note_abandoned(Solver *solver) {
    if (solver->checks.asks) {
        note_leak(solver);
    }
}
