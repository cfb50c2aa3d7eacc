#include "solver/unseen_stores.h"

#include "policy/checks.h"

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

void expose_to_start_up(Solver *solver, u32 first) {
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

void note_address_handed_over(Solver *solver, Value address) {
    if (solver->survey.is_running) {
        return;
    }
    /* A function that bears on no verdict is no pointee, but may store to a variable that does. */
    u32 function = solver->start_up.is_running ? function_at(solver->program, address) : NO_NODE;
    if (function != NO_NODE) {
        expose_to_start_up(solver, function);
    }
    NodeSet set = pointees(&solver->domain, points_to_of(&solver->domain, address));
    for (u32 index = 0; index < set.count; index++) {
        hand_over_with_fields(solver, set.nodes[index]);
        expose_to_start_up(solver, set.nodes[index]);
    }
}

void date_stores(State *state) {
    WordRange variables = words_in(state, SPACE_IMAGE);
    for (u32 index = variables.first; index < variables.stop; index++) {
        Word *word = &state->words[index];
        word->dated = word->written & (u8)~word->answers;
    }
}

bool may_have_changed_meanwhile(const Solver *solver, u32 variable) {
    bool is_within_reach =
        is_exposed_to_stores(solver, variable) || is_handed_over_in_this_call(solver, variable);
    return is_within_reach && !is_filled_by_check(solver, variable);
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

bool may_have_lost_dated_store(Solver *solver, u32 variable) {
    if (may_have_changed_meanwhile(solver, variable)) {
        return true;
    }
    if (solver->start_up.is_running || is_filled_by_check(solver, variable)) {
        return false;
    }
    return solver->nodes[variable].variable.is_clobbered || has_other_writer(solver, variable);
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
