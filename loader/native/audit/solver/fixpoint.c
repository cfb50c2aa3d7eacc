#include "solver/fixpoint.h"

#include "policy/checks.h"
#include "policy/effort.h"
#include "policy/leaks.h"
#include "solver/chains.h"
#include "solver/escape.h"
#include "solver/function.h"
#include "solver/globals.h"
#include "solver/objects.h"
#include "solver/skim.h"
#include "solver/worklist.h"

static State *outermost_state(Solver *solver, u32 node, Way way, u32 chain) {
    if (solver->graphs.bytes > MAX_CACHED_GRAPH_BYTES) {
        drop_graphs(solver);
    }
    solver->frames[0] = (Frame){.node = node, .chain = chain, .way = way};
    State *state = new_state(&solver->states);
    state->level = way.level;
    state->causes[way.level] = way.cause;
    note_fork(solver, state);
    u64 stack = STACK_TOP - solver->architecture->return_address_bytes;
    *stack_pointer(solver, state) = address_in(SPACE_STACK, stack);
    return state;
}

State *start_up_state(Solver *solver, u32 node) {
    Way way = {LEVEL_CERTAIN, CAUSE_NONE};
    State *state = outermost_state(solver, node, way, solver->start_up_chain);
    set_arguments_to_input(solver, state);
    solver->globals.reader = NO_NODE; /* it has run before anything changes what it reads */
    return state;
}

State *evaluate_outermost(Solver *solver, u32 node, State *state) {
    int level = state->level;
    solver->budget.root_limit = steps_for_root(solver);
    State *after = evaluate_function(solver, node, state);
    if (!solver->budget.is_root_abandoned) {
        return after;
    }
    release_state(&solver->states, after);
    solver->budget.is_root_abandoned = false;
    skim_from_now_on(solver, node, level);
    return NULL;
}

static void finish(Solver *solver, State *state, void (*store_global)(Solver *, const Word *)) {
    u8 usual_source = begin_stores_of_path(solver, state);
    for (u32 index = 0; index < state->word_count; index++) {
        if (space_of_key(state->words[index].key) == SPACE_IMAGE) {
            note_installed(solver, state, read_word(&state->words[index]));
            Word lasting = with_kept_object(solver, state, state->words[index]);
            store_global(solver, &lasting);
        }
    }
    end_stores_of_path(solver, usual_source);
    release_state(&solver->states, state);
}

void finish_start_up(Solver *solver, State *state) {
    finish(solver, state, store_global_now);
}

static void follow_function(Solver *solver, u32 node) {
    const Request *wanted = &solver->nodes[node].request;
    State *entry = outermost_state(solver, node, solver->way, wanted->chain);
    pass_requested_arguments(solver, node, entry);
    solver->globals.reader = node;
    State *after = evaluate_outermost(solver, node, entry);
    if (!after) {
        return;
    }
    Value result = result_of(solver, after);
    note_result(solver, node, result);
    /* An export's result may well be left over. If it is not, its user's changes are settings. */
    bool is_in_flags = result.space == SPACE_HEAP || result.space == SPACE_IMPORT;
    if (!is_in_flags || solver->nodes[node].checking.has_unseen_caller) {
        escape(solver, after, result, level_of_possible_leftover(after, LEVEL_INDIRECT));
    }
    Value second_half = after->registers[solver->convention->results[1]]; /* of a small struct */
    if (second_half.space == SPACE_IMAGE && solver->nodes[node].checking.has_unseen_caller) {
        escape(solver, after, second_half, untracked_level(solver));
    }
    finish(solver, after, store_global_later);
}

static void follow_slot(Solver *solver, u64 slot, int level) {
    Word word = global_word(solver, slot);
    request_target(solver, read_word(&word), level);
}

/* Others hold this object's address, so they may write to it, and use the pointers in it. */
static void follow_object(Solver *solver, u32 node) {
    const Program *program = solver->program;
    const NodeFacts *facts = &solver->nodes[node];
    clobber(solver, node);
    if (facts->checking.holds_answers) {
        note_leak(solver);
    }
    u64 stop = node_start(program, node + 1);
    const Pointer *pointer = pointers_from(program, node_start(program, node));
    for (; pointer->slot < stop; pointer++) {
        follow_slot(solver, pointer->slot, facts->request.level);
    }
    for (u32 link = facts->variable.pointer_slots; link; link = solver->links.items[link].next) {
        follow_slot(solver, program->base + solver->links.items[link].item, facts->request.level);
    }
    if (node_of(program, node + 1)->is_field) {
        request(solver, node + 1, min_int(facts->request.level, untracked_level(solver)),
                PHASE_IN_CALL);
    }
}

static void serve_request(Solver *solver, u32 node) {
    const Request *wanted = &solver->nodes[node].request;
    set_outer_chain(solver, wanted->chain);
    solver->way = (Way){wanted->level, wanted->cause};
    if (!node_of(solver->program, node)->is_code) {
        follow_object(solver, node);
    } else if (should_skim(solver, node)) {
        skim(solver, node);
    } else {
        follow_function(solver, node);
    }
}

void run_to_fixpoint(Solver *solver) {
    while (!solver->budget.is_exhausted) {
        u32 node = take_request(solver);
        if (node != NO_NODE) {
            serve_request(solver, node);
            continue;
        }
        bool had_stores = apply_pending_stores(solver);
        bool had_deferred = resume_deferred(solver);
        if (!had_stores && !had_deferred) {
            return;
        }
    }
}
