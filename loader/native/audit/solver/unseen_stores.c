#include "solver/unseen_stores.h"

#include "policy/checks.h"
#include "policy/relevance.h"
#include "solver/globals.h"
#include "solver/worklist.h"

static void raise_exposure(Solver *solver, u32 node, Exposure exposure) {
    u8 *known = &solver->start_up.exposures[node];
    if (exposure > *known) {
        *known = (u8)exposure;
        PUSH(solver->allocator, solver->spreading, node);
    }
}

/* How far the code that gets at a node gets at what that names. */
static Exposure exposure_through(Edge edge, Exposure own) {
    if (edge.kind == EDGE_FIELD) {
        return own;
    }
    return edge.kind == EDGE_LOAD ? EXPOSED_TO_LOADS : EXPOSED_TO_STORES;
}

void expose_in_start_up(Solver *solver, u32 first) {
    if (!solver->start_up.is_running) {
        return;
    }
    raise_exposure(solver, first, EXPOSED_TO_STORES);
    while (solver->spreading.count) {
        u32 node = pop_index(&solver->spreading);
        Exposure own = solver->start_up.exposures[node];
        Edges edges = edges_from(solver->program, node);
        for (u32 index = 0; index < edges.count; index++) {
            Edge edge = edges.items[index];
            raise_exposure(solver, edge.node, exposure_through(edge, own));
        }
    }
}

static bool is_exposed_to_stores(const Solver *solver, u32 node) {
    return solver->start_up.is_running && solver->start_up.exposures[node] == EXPOSED_TO_STORES;
}

static bool is_handed_over_in_this_call(const Solver *solver, u32 node) {
    return solver->depth > 0 &&
           solver->nodes[node].variable.last_handed_over >= solver->frames[1].first_fork;
}

static void hand_over_with_fields(Solver *solver, u32 object) {
    if (!node_of(solver->program, object)->is_writable ||
        is_handed_over_in_this_call(solver, object)) {
        return;
    }
    u32 stop = end_of_fields(solver->program, object);
    for (u32 node = object; node < stop; node++) {
        solver->nodes[node].variable.last_handed_over = solver->last_fork;
    }
}

void note_address_handed_over(Solver *solver, State *state, Value address) {
    if (solver->survey.is_running) {
        return;
    }
    /* A function that bears on no verdict is no pointee, but may store to a variable that does. */
    u32 function = solver->start_up.is_running ? function_at(solver->program, address) : NO_NODE;
    if (function != NO_NODE) {
        expose_in_start_up(solver, function);
    }
    NodeSet set = pointees(&solver->domain, points_to_of(&solver->domain, address));
    for (u32 index = 0; index < set.count; index++) {
        hand_over_with_fields(solver, set.nodes[index]);
        expose_in_start_up(solver, set.nodes[index]);
        state->may_have_started_check |= solver->relevance[set.nodes[index]].is_relevant;
    }
}

void note_unfollowed_call(Solver *solver, State *state, u32 callee) {
    mark_stores_as_past_call(state);
    bool is_harmless = callee != NO_NODE && !solver->relevance[callee].is_relevant;
    state->may_have_started_check |= !is_harmless || state->is_past_own_check;
    if (callee != NO_NODE) {
        expose_in_start_up(solver, callee);
    }
    for (int index = 0; index < solver->convention->argument_count; index++) {
        Value value = argument(solver, state, index);
        state->may_have_started_check |= passes_on_answer(value);
        note_address_handed_over(solver, state, value);
    }
    /* It may find other addresses in the variables that this path has set. */
    WordRange variables = words_in(state, SPACE_IMAGE);
    for (u32 index = variables.first; index < variables.stop; index++) {
        if (may_hold_address(&state->words[index])) {
            note_address_handed_over(solver, state, read_word(&state->words[index]));
        }
    }
}

Value after_unseen_store(Solver *solver, const State *state, Value before, int size) {
    const StartUp *start_up = &solver->start_up;
    bool may_be_result =
        state->may_have_started_check || (start_up->is_running && start_up->may_have_started_check);
    Value stored = unknown(may_be_result ? solver->checks.untracked_source : FROM_MEMORY);
    Value after = truncated(&solver->domain, unknown_from(&solver->domain, before, stored), size);
    /* An option such as `--help` is most likely still off. */
    if (!may_be_result && is_zero(before) && size < 8) {
        after.hints = HINT_LIKELY;
    }
    return after;
}

void mark_stores_as_past_call(State *state) {
    WordRange variables = words_in(state, SPACE_IMAGE);
    for (u32 index = variables.first; index < variables.stop; index++) {
        Word *word = &state->words[index];
        word->past_call = word->written & (u8)~word->answers;
    }
}

bool may_have_changed_meanwhile(const Solver *solver, u32 variable) {
    bool is_within_reach =
        is_exposed_to_stores(solver, variable) || is_handed_over_in_this_call(solver, variable);
    return is_within_reach && !may_be_flag(solver, variable);
}

static bool has_other_writer(Solver *solver, u32 variable) {
    Edges edges = edges_to(solver->program, variable);
    solver->budget.steps += edges.count / SCANNED_BLOCKS_PER_STEP;
    for (u32 index = 0; index < edges.count; index++) {
        Edge edge = edges.items[index];
        if (edge.kind == EDGE_STORE && !solver->nodes[edge.node].runs.is_active) {
            return true;
        }
    }
    return false;
}

bool may_have_lost_own_store(Solver *solver, u32 variable) {
    if (may_have_changed_meanwhile(solver, variable)) {
        return true;
    }
    if (solver->start_up.is_running || may_be_flag(solver, variable)) {
        return false;
    }
    return solver->nodes[variable].variable.is_clobbered || has_other_writer(solver, variable);
}

/* Whether another function stores to it, or takes its address, near a check. */
static bool has_writer_near_check(Solver *solver, u32 variable) {
    Edges edges = edges_to(solver->program, variable);
    solver->budget.steps += edges.count / SCANNED_BLOCKS_PER_STEP;
    for (u32 index = 0; index < edges.count; index++) {
        Edge edge = edges.items[index];
        bool is_writer = edge.kind != EDGE_LOAD && node_of(solver->program, edge.node)->is_code;
        if (is_writer && is_within(solver, edge.node, DISTANCE_WHEN_SHORT_OF_STEPS) &&
            !solver->nodes[edge.node].runs.is_active) {
            return true;
        }
    }
    return false;
}

bool defer_if_check_is_pending(Solver *solver, State *state, Value address) {
    u32 reader = solver->globals.reader;
    if (!state->may_have_started_check || address.space != SPACE_IMAGE || reader == NO_NODE ||
        solver->taken_side) {
        return false;
    }
    if (solver->phase == PHASE_IN_CALL && solver->nodes[reader].request.evaluations > 1) {
        return false; /* it has had its wait */
    }
    u32 variable = node_at(solver->program, address.bits);
    if (variable == NO_NODE || !node_of(solver->program, variable)->is_writable ||
        find_word(state, key_of(SPACE_IMAGE, address.bits))) {
        return false;
    }
    Word word = global_word(solver, address.bits & ~(u64)7);
    if (has_bit(word.answers, address.bits & 7) || !has_writer_near_check(solver, variable)) {
        return false;
    }
    if (solver->phase == PHASE_AT_LOAD) { /* a callback is evaluated only among the calls */
        hand_over_with_fields(solver, variable);
        return false;
    }
    if (!is_outermost_deferred(solver)) {
        defer(solver, reader);
    }
    return true;
}

void rewind_to_start_of_program(Solver *solver) {
    StartUp *start_up = &solver->start_up;
    size_t count = solver->program->nodes.count;
    if (start_up->exposures_before_program) {
        memcpy(start_up->exposures, start_up->exposures_before_program, count);
        return;
    }
    start_up->exposures_before_program = allocate(solver->allocator, count, sizeof(u8));
    memcpy(start_up->exposures_before_program, start_up->exposures, count);
}
