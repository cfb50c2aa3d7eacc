#include "solver/function.h"

#include "policy/caches.h"
#include "policy/checks.h"
#include "policy/classes.h"
#include "policy/effort.h"
#include "solver/join.h"
#include "solver/operations.h"
#include "solver/transfers.h"
#include "solver/unseen_stores.h"

static Graph *graph_of(Solver *solver, u32 node) {
    Runs *runs = &solver->nodes[node].runs;
    if (!runs->graph) {
        PUSH(solver->allocator, solver->graphs.built, node);
        runs->graph = build_graph(&solver->graphs.builder, node);
        solver->graphs.bytes += runs->graph->bytes;
        solver->budget.steps += runs->graph->bytes / GRAPH_BYTES_PER_STEP;
    }
    return runs->graph;
}

void drop_graphs(Solver *solver) {
    while (solver->graphs.built.count) {
        Runs *runs = &solver->nodes[pop_index(&solver->graphs.built)].runs;
        free(runs->graph);
        runs->graph = NULL;
    }
    solver->graphs.bytes = 0;
}

/* A loop is unrolled while all its branches are decided, as in a search of a table. Otherwise its
 * turns are joined. Gives the state to go on with; NULL if it holds nothing new. */
static State *enter_loop(Solver *solver, Visit *visit, State *state) {
    bool may_unroll = take_unrolled_turn(solver, state, visit);
    /* An inner loop starts anew at each turn of the outer one, whose own head ends them. */
    bool starts_anew = is_worth_precision(solver, state) && !visit->has_come_round;
    visit->has_come_round = false;
    if (!visit->loop_state ||
        (may_unroll && (starts_anew || visit->loop_state->fork == state->fork))) {
        release_state(&solver->states, visit->loop_state);
        visit->loop_state = copy_state(&solver->states, state);
        return state;
    }
    bool has_changed = join_states(solver, visit->loop_state, state, true);
    release_state(&solver->states, state);
    return has_changed ? copy_state(&solver->states, visit->loop_state) : NULL;
}

static bool is_out_of_steps(Solver *solver) {
    Budget *budget = &solver->budget;
    budget->is_exhausted |= budget->steps > budget->limit;
    budget->is_root_abandoned |= budget->steps - solver->frames[1].first_step > budget->root_limit;
    budget->is_root_abandoned |= solver->states.in_use > MAX_LIVE_STATES;
    return budget->is_exhausted || budget->is_root_abandoned;
}

/* Takes the pending state through a block, if there is one. */
static void visit_block(Solver *solver, Graph *graph, u32 index) {
    Frame *frame = current_frame(solver);
    Visit *visit = &solver->visits.items[frame->first_visit + index];
    State *state = visit->pending;
    if (!state) {
        return;
    }
    visit->pending = NULL;
    if (is_out_of_steps(solver)) {
        release_state(&solver->states, state);
        return;
    }
    regain_level(state, index);
    solver->way = way_of(state);
    visit->level = (u8)max_int(visit->level, state->level);
    const Block *block = &graph->blocks[index];
    if (block->is_loop_head) {
        state = enter_loop(solver, visit, state);
        if (!state) {
            return;
        }
    }
    const Frame *caller = frame - 1;
    frame->may_test_result =
        caller->may_test_result || has_successor(block) || has_op(graph, block, OP_SELECT);
    bool goes_on = run_block(solver, state, graph, index);
    if (goes_on && block->flow != FLOW_TRAP) {
        leave_block(solver, state, graph, index);
    } else {
        frame->may_abort |= state->level == LEVEL_PRESUMED;
        release_state(&solver->states, state);
    }
}

/* The earliest pending block goes first, so that the paths to a block have joined when it runs. */
static void run_pending_blocks(Solver *solver, Graph *graph) {
    Frame *frame = current_frame(solver);
    while (frame->first_pending_block < graph->block_count) {
        frame->current_block = frame->first_pending_block;
        frame->first_pending_block++;
        visit_block(solver, graph, frame->current_block);
    }
    for (size_t index = frame->first_visit; index < solver->visits.count; index++) {
        Visit *visit = &solver->visits.items[index];
        if (visit->loop_state) {
            release_state(&solver->states, visit->loop_state);
        }
        *visit = (Visit){.level = visit->level};
    }
}

/* An exception's handlers may run, but nothing is known of the state that they find. */
static void run_handlers(Solver *solver, Graph *graph, Value stack_at_entry) {
    Frame *frame = current_frame(solver);
    Frame saved = *frame;
    frame->result = NULL;
    int level = level_of_handlers(solver, graph, &solver->visits.items[frame->first_visit]);
    for (u32 index = 0; index < graph->block_count; index++) {
        if (!graph->blocks[index].is_indirect_target) {
            continue;
        }
        State *state = new_state(&solver->states);
        state->level = (u8)level;
        state->causes[state->level] = CAUSE_HANDLER;
        *stack_pointer(solver, state) = plus_offset(stack_at_entry, (u64)-UNKNOWN_FRAME_BYTES);
        note_fork(solver, state);
        go_to(solver, state, index);
        if (solver->states.in_use > MAX_LIVE_STATES) {
            break; /* and the function is skimmed, with all its handlers */
        }
    }
    run_pending_blocks(solver, graph);
    release_state(&solver->states, frame->result);
    *frame = saved;
}

static void push_frame(Solver *solver, u32 node, const Graph *graph, State *state) {
    solver->depth++;
    *current_frame(solver) = (Frame){
        .node = node,
        .stack_top = stack_pointer(solver, state)->bits,
        .first_step = solver->budget.steps,
        .first_fork = state->fork,
        .first_visit = solver->visits.count,
        .first_made_class = solver->checks.made_classes.count,
        .way = way_of(state),
    };
    for (u32 index = 0; index < graph->block_count; index++) {
        PUSH(solver->allocator, solver->visits, (Visit){0});
    }
    solver->budget.steps += graph->block_count / SCANNED_BLOCKS_PER_STEP;
    Runs *runs = &solver->nodes[node].runs;
    runs->is_active = true;
    runs->is_evaluated = true;
    runs->level = (u8)max_int(runs->level, state->level);
}

/* Gives the state in which the function returns, or NULL. */
static State *pop_frame(Solver *solver) {
    Frame *frame = current_frame(solver);
    Runs *runs = &solver->nodes[frame->node].runs;
    runs->is_active = false;
    runs->steps =
        (u32)min_u64(runs->steps + (solver->budget.steps - frame->first_step), UINT32_MAX);
    if (frame->result) {
        return_past_checks(solver, frame);
        note_filled_caches(solver, frame);
    }
    note_end_of_maker(solver, frame);
    solver->visits.count = frame->first_visit;
    solver->depth--;
    return frame->result;
}

State *evaluate_function(Solver *solver, u32 node, State *state) {
    Graph *graph = graph_of(solver, node);
    Value stack_at_entry = *stack_pointer(solver, state);
    state->level = (u8)level_of_entry(solver, node, state->level);
    state->is_past_check |= solver->nodes[node].checking.has_known_guard;
    push_frame(solver, node, graph, state);
    forget_regains(state);
    state->is_past_own_check = false;
    go_to(solver, state, 0);
    run_pending_blocks(solver, graph);

    NodeFacts *facts = &solver->nodes[node];
    /* With an indirect jump, such blocks have been taken for its cases. */
    bool has_handlers = graph->has_indirect_targets && !graph->has_indirect_jump;
    has_handlers &= !is_outermost_deferred(solver); /* the calls that they belong to come first */
    if (has_handlers && solver->relevance[node].leads_to_use && !facts->runs.has_run_handlers) {
        facts->runs.has_run_handlers = true;
        run_handlers(solver, graph, stack_at_entry);
    }
    return pop_frame(solver);
}
