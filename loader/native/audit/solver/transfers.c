#include "solver/transfers.h"

#include "domain/flags.h"
#include "policy/checks.h"
#include "policy/leaks.h"
#include "solver/calls.h"
#include "solver/join.h"
#include "solver/operations.h"

/* `*joined` may be NULL. */
static void join_into(Solver *solver, State **joined, State *state) {
    if (*joined) {
        join_states(solver, *joined, state, false);
        release_state(&solver->states, state);
    } else {
        *joined = state;
    }
}

void go_to(Solver *solver, State *state, u32 block) {
    if (block == NO_BLOCK) {
        release_state(&solver->states, state);
        return;
    }
    Frame *frame = current_frame(solver);
    Visit *visit = &solver->visits.items[frame->first_visit + block];
    visit->has_come_round |= block <= frame->current_block;
    join_into(solver, &visit->pending, state);
    if (block < frame->first_pending_block) {
        solver->budget.steps += (frame->first_pending_block - block) / SCANNED_BLOCKS_PER_STEP;
        frame->first_pending_block = block;
    }
}

static void leave_function(Solver *solver, State *state) {
    Frame *frame = current_frame(solver);
    frame->returns_data |= !has_known_low_byte(result_of(solver, state));
    drop_words(state, (KeyRange){key_of(SPACE_STACK, 0), key_of(SPACE_STACK, frame->stack_top)});
    join_into(solver, &frame->result, state);
}

/* What the untaken side of a check would have changed depends on the check as well. So the start
 * of that side is run on a copy, with no calls and no uses, to see what it changes. */
static void read_untaken_side(Solver *solver, State *state, Graph *graph, u32 index, u32 untaken) {
    State *copy = copy_state(&solver->states, state);
    u32 join = post_dominator(&solver->graphs.post_dominators, graph, index, RETURNING_PATHS);
    solver->taken_side = state;
    for (int count = 0; count < MAX_UNTAKEN_BLOCKS && untaken != NO_BLOCK && untaken != join;
         count++) {
        const Block *block = &graph->blocks[untaken];
        run_block(solver, copy, graph, untaken);
        if (block->flow == FLOW_INDIRECT_JUMP) {
            note_guarded_transfer(solver, copy->registers[block->via]);
        }
        /* A further check would have to hold too, which is mostly the way straight on. */
        untaken = block->flow == FLOW_JUMP ? block->taken : block->next;
    }
    solver->taken_side = NULL;
    mark_registers_chosen_by_check(state, copy);
    release_state(&solver->states, copy);
}

static void follow_one_side(Solver *solver, State *state, Graph *graph, u32 index, bool holds) {
    const Block *block = &graph->blocks[index];
    if (state->registers[block->via].is_answer) {
        pass_check(solver, state);
        read_untaken_side(solver, state, graph, index, holds ? block->next : block->taken);
    }
    go_to(solver, state, holds ? block->taken : block->next);
}

/* One side of an undecided branch has at most `level`, until the branch's post-dominator. */
static void lower_side(Solver *solver, State *side, Graph *graph, u32 index, int level) {
    if (side->level <= level) {
        return;
    }
    int source = side->registers[graph->blocks[index].via].source;
    PathSet paths = may_abort_by_check(solver, source) ? ALL_PATHS : RETURNING_PATHS;
    u32 until = post_dominator(&solver->graphs.post_dominators, graph, index, paths);
    lower_level(side, level, cause_past(source), until);
    current_frame(solver)->has_open_check |= source == FROM_CPU && until >= graph->block_count;
}

static void follow_both_sides(Solver *solver, State *state, Graph *graph, u32 index) {
    const Block *block = &graph->blocks[index];
    SideLevels levels = pass_undecided_branch(solver, state, graph, index);
    Decision likely = decide_if_likely(state->registers[block->via], block->condition);
    note_fork(solver, state);
    State *taken = copy_state(&solver->states, state);
    if (likely != DOES_NOT_HOLD) {
        lower_side(solver, state, graph, index, levels.next);
    }
    if (likely != HOLDS) {
        lower_side(solver, taken, graph, index, levels.taken);
    }
    go_to(solver, state, block->next);
    go_to(solver, taken, block->taken);
}

static void branch(Solver *solver, State *state, Graph *graph, u32 index) {
    const Block *block = &graph->blocks[index];
    Decision decision = decide(state->registers[block->via], block->condition);
    if (decision == UNDECIDED) {
        follow_both_sides(solver, state, graph, index);
    } else {
        follow_one_side(solver, state, graph, index, decision == HOLDS);
    }
}

static void tail_call(Solver *solver, State *state, Value target) {
    if (call(solver, state, target, CALL_IN_TAIL)) {
        leave_function(solver, state);
    } else {
        release_state(&solver->states, state);
    }
}

static bool is_function_address(const Program *program, Value target) {
    if (target.space != SPACE_IMAGE) {
        return false;
    }
    u32 node = node_starting_at(program, target.bits);
    return node != NO_NODE && node_of(program, node)->is_entered;
}

static u32 block_at_address(const Graph *graph, Value target) {
    if (target.space != SPACE_IMAGE) {
        return NO_BLOCK;
    }
    for (u32 index = 0; index < graph->block_count; index++) {
        if (graph->blocks[index].address == target.bits) {
            return index;
        }
    }
    return NO_BLOCK;
}

/* The block of the case at this address; NO_BLOCK if the switch has none. */
static u32 case_at_address(const Graph *graph, u32 index, Value target) {
    for (u32 link = index; link != NO_BLOCK; link = graph->blocks[link].next) {
        u32 block = graph->blocks[link].taken;
        if (target.space == SPACE_IMAGE && graph->blocks[block].address == target.bits) {
            return block;
        }
    }
    return NO_BLOCK;
}

static void follow_switch(Solver *solver, State *state, Graph *graph, u32 index) {
    Value target = state->registers[graph->blocks[index].via];
    u32 chosen = case_at_address(graph, index, target);
    if (chosen != NO_BLOCK) {
        if (target.is_answer) {
            pass_check(solver, state);
        }
        go_to(solver, state, chosen);
        return;
    }
    lower_side(solver, state, graph, index, pass_undecided_switch(solver, state, target));
    note_fork(solver, state);
    for (u32 link = index; link != NO_BLOCK; link = graph->blocks[link].next) {
        go_to(solver, copy_state(&solver->states, state), graph->blocks[link].taken);
        solver->budget.steps += STEPS_PER_BLOCK;
    }
    release_state(&solver->states, state);
}

/* The jump table was not read, so every case of the function counts, of any of its switches. */
static void go_to_every_case(Solver *solver, State *state, Graph *graph, u32 jump, Value target) {
    lower_level(state, level_past_switch(solver, state, target), CAUSE_SWITCH, NO_BLOCK);
    note_fork(solver, state);
    for (u32 index = 0; index < graph->block_count; index++) {
        Block *block = &graph->blocks[index];
        if (block->is_indirect_target) {
            block->is_loop_head |= index <= jump;
            go_to(solver, copy_state(&solver->states, state), index);
            solver->budget.steps += STEPS_PER_BLOCK;
        }
    }
}

static void jump_indirectly(Solver *solver, State *state, Graph *graph, u32 index) {
    Value target = state->registers[graph->blocks[index].via];
    if (target.is_answer) {
        pass_check(solver, state);
    }
    if (target.space != SPACE_IMPORT && !is_function_address(solver->program, target)) {
        solver->budget.steps += graph->block_count / SCANNED_BLOCKS_PER_STEP;
        u32 label = block_at_address(graph, target);
        if (label != NO_BLOCK) {
            graph->blocks[label].is_loop_head = true; /* the graph lacks this edge, so it may be */
            go_to(solver, state, label);
            return;
        }
        if (graph->has_indirect_targets) {
            go_to_every_case(solver, state, graph, index, target);
        }
    }
    tail_call(solver, state, target);
}

void leave_block(Solver *solver, State *state, Graph *graph, u32 index) {
    const Block *block = &graph->blocks[index];
    switch (block->flow) {
    case FLOW_BRANCH:
        branch(solver, state, graph, index);
        break;
    case FLOW_RETURN:
        leave_function(solver, state);
        break;
    case FLOW_TAIL_CALL:
        tail_call(solver, state, address_in(SPACE_IMAGE, block->address));
        break;
    case FLOW_INDIRECT_JUMP:
        jump_indirectly(solver, state, graph, index);
        break;
    case FLOW_SWITCH:
        follow_switch(solver, state, graph, index);
        break;
    case FLOW_JUMP:
        go_to(solver, state, block->taken);
        break;
    default:
        go_to(solver, state, block->next);
    }
}
