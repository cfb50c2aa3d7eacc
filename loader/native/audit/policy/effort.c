#include "policy/effort.h"

#include "policy/checks.h"
#include "policy/needs.h"
#include "policy/relevance.h"

static bool is_short_of_steps(const Solver *solver) {
    return solver->budget.steps > solver->budget.thorough_steps;
}

/* Whether this argument may let the callee take part in a check. */
static bool bears_on_check(Solver *solver, const State *state, Value value) {
    if (value.is_answer) {
        return true;
    }
    /* A helper of a check fills its caller's variables, or picks from a table for it. */
    bool is_from_check = is_within(solver, current_frame(solver)->node, DISTANCE_PART_OF_CHECK);
    if (value.space == SPACE_STACK) {
        return is_from_check || holds_answers(state, SPACE_STACK);
    }
    if (value.space == SPACE_HEAP) {
        return holds_answers(state, SPACE_HEAP);
    }
    if (value.space != SPACE_IMAGE || (value.hints & HINT_STALE)) {
        return false;
    }
    u32 node = node_at(solver->program, value.bits);
    if (node == NO_NODE) {
        return false;
    }
    const NodeFacts *facts = &solver->nodes[node];
    return facts->checking.holds_answers || is_within(solver, node, DISTANCE_WORTH_PRECISION) ||
           (is_from_check && solver->relevance[node].leads_to_use);
}

static bool passes_answer_on_stack(const Solver *solver, const State *state) {
    u64 first = key_of(SPACE_STACK, state->registers[solver->architecture->stack_register].bits);
    u32 index = word_position(state, first);
    for (; index < state->word_count && state->words[index].key < first + STACK_ARGUMENT_BYTES;
         index++) {
        if (state->words[index].answers) {
            return true;
        }
    }
    return false;
}

static bool any_argument_bears_on_check(Solver *solver, const State *state) {
    for (int index = 0; index < solver->convention->argument_count; index++) {
        if (bears_on_check(solver, state, argument(solver, state, index))) {
            return true;
        }
    }
    return passes_answer_on_stack(solver, state);
}

/* What a callee's distance from a check lets all its inlined calls cost. */
static u32 inline_steps_by_distance(const Solver *solver, u32 callee) {
    if (is_short_of_steps(solver)) {
        if (is_within(solver, callee, 0)) {
            return INLINE_STEPS_IF_PART_OF_CHECK;
        }
        bool may_look_up = may_look_up_feature(solver, callee);
        bool may_detect = solver->relevance[callee].calls_question;
        return may_look_up || may_detect ? INLINE_STEPS_IF_NEAR_CHECK : 0;
    }
    /* Start-up fills the flags that all later calls test, however deep it has to go. */
    bool starts_check = solver->phase == PHASE_AT_LOAD && leads_to_check(solver, callee);
    if (starts_check || is_within(solver, callee, DISTANCE_PART_OF_CHECK)) {
        return INLINE_STEPS_IF_PART_OF_CHECK;
    }
    return is_within(solver, callee, DISTANCE_WORTH_PRECISION) ? INLINE_STEPS_IF_NEAR_CHECK : 0;
}

static bool is_stub(const Solver *solver, u32 node) {
    const Graph *graph = solver->nodes[node].runs.graph;
    return node_size(solver->program, node) <= MAX_STUB_BYTES &&
           (!graph || graph->block_count <= MAX_STUB_BLOCKS);
}

/* `has_feature(number)`, of which a dispatcher may make thousands of calls. */
static bool is_accessor(const Solver *solver, u32 node) {
    return node_size(solver->program, node) <= MAX_ACCESSOR_BYTES &&
           is_within(solver, node, DISTANCE_PART_OF_CHECK);
}

bool should_inline(Solver *solver, const State *state, u32 callee) {
    const NodeFacts *facts = &solver->nodes[callee];
    if (facts->runs.is_active || solver->depth == MAX_CALL_DEPTH) {
        return false;
    }
    if (is_stub(solver, callee)) {
        return true;
    }
    if (solver->budget.steps > solver->budget.limit / INLINING_BUDGET_DIVISOR) {
        return false;
    }
    if (is_accessor(solver, callee)) {
        return true;
    }

    u32 spent = facts->runs.steps;
    bool leads_to_use = solver->relevance[callee].leads_to_use;
    bool may_be_probe = state->catches_sigill && leads_to_use;
    if (may_be_probe && spent < INLINE_STEPS_IF_NEAR_CHECK) {
        return true;
    }
    if (spent < inline_steps_by_distance(solver, callee)) {
        return true;
    }
    if (is_short_of_steps(solver) || spent >= INLINE_STEPS_IF_NEAR_CHECK) {
        return false;
    }

    bool is_small = node_size(solver->program, callee) <= SMALL_CALLEE_BYTES;
    if (is_small && spent < INLINE_STEPS_IF_SMALL) {
        return true;
    }
    if (state->is_past_own_check && may_set_flag(solver, callee)) {
        return true;
    }
    if (any_argument_bears_on_check(solver, state)) {
        return true;
    }
    /* It may test a flag that this path has only just set. */
    return (leads_to_use || is_small) && holds_answers(state, SPACE_IMAGE);
}

bool is_worth_precision(Solver *solver, const State *state) {
    return state->is_past_own_check ||
           is_within(solver, current_frame(solver)->node, DISTANCE_WORTH_PRECISION);
}

bool take_unrolled_turn(Solver *solver, const State *state, Visit *loop_head) {
    bool is_inlined = solver->depth > 1;
    if (!is_inlined && !is_worth_precision(solver, state)) {
        return false;
    }
    loop_head->turns++;
    u64 steps_in_function = solver->budget.steps - current_frame(solver)->first_step;
    return loop_head->turns <= MAX_UNROLLED_TURNS && steps_in_function < MAX_UNROLLED_STEPS;
}

/* Whether a function near a check names kernels, or what installs them, that no path has met. To
 * skim it would open all that the check closes. */
static bool may_be_dispatcher(const Solver *solver, u32 node) {
    bool may_read_mask =
        solver->fields.has_masks && !has_settled_need(solver) && !has_lacking(solver, node);
    if (!may_read_mask && !is_within(solver, node, DISTANCE_WHEN_SHORT_OF_STEPS)) {
        return false;
    }
    Traits own = node_traits(solver->program, node);
    Edges edges = edges_from(solver->program, node);
    for (u32 index = 0; index < edges.count; index++) {
        u32 named = edges.items[index].node;
        const NodeFacts *facts = &solver->nodes[named];
        if (edges.items[index].kind == EDGE_STORE || facts->request.level != LEVEL_UNREACHED ||
            solver->relevance[named].kernel_distance >= DISTANCE_FROM_DISPATCHER) {
            continue;
        }
        /* Where the whole file has AVX, only what has more is a kernel. */
        if (!has_lacking(solver, named) || lacks_beyond(solver, named, own)) {
            return true;
        }
    }
    return false;
}

/* Whether a function is the first to put a question to the CPU. To skim it would lose the answer
 * that it keeps for others. */
static bool is_first_to_ask(const Solver *solver, u32 node) {
    if (!is_within(solver, node, DISTANCE_WHEN_SHORT_OF_STEPS)) {
        return false;
    }
    Edges edges = edges_from(solver->program, node);
    for (u32 index = 0; index < edges.count; index++) {
        u32 callee = edges.items[index].node;
        const NodeFacts *facts = &solver->nodes[callee];
        bool asks = asks_or_calls_question(solver, callee);
        if (asks && is_transfer(edges.items[index]) && !facts->runs.is_evaluated) {
            return true;
        }
    }
    return false;
}

/* Whether a function calls a kernel for a feature that is no need yet. Where nothing can check, to
 * skim it would make one, though a flag that is never set may keep every path from the kernel. */
static bool may_choose_kernel(const Solver *solver, u32 node) {
    if (can_check(solver) || has_lacking(solver, node)) {
        return false;
    }
    Edges edges = edges_from(solver->program, node);
    for (u32 index = 0; index < edges.count; index++) {
        if (is_transfer(edges.items[index]) &&
            lacks_beyond(solver, edges.items[index].node, solver->needs.past_no_check)) {
            return true;
        }
    }
    return false;
}

static bool may_keep_kernels_closed(const Solver *solver, u32 node) {
    const Budget *budget = &solver->budget;
    u64 usual_steps = SKIM_ALL_STEPS_FACTOR * budget->thorough_steps;
    if (budget->steps > usual_steps + budget->limit / DISPATCHER_BUDGET_DIVISOR) {
        return false;
    }
    return may_be_dispatcher(solver, node) || is_first_to_ask(solver, node) ||
           may_choose_kernel(solver, node);
}

/* Near a check, a small function may hand an answer on, and any may be a firm way to a kernel. */
static bool may_serve_dispatcher(const Solver *solver, u32 node) {
    if (!is_within(solver, node, DISTANCE_WHEN_SHORT_OF_STEPS)) {
        return false;
    }
    bool is_firm_way =
        solver->nodes[node].request.level > LEVEL_PRESUMED && is_near_kernel(solver, node);
    return is_firm_way || node_size(solver->program, node) <= SMALL_CALLEE_BYTES;
}

static bool may_show_new_use(const Solver *solver, u32 node) {
    const NodeFacts *facts = &solver->nodes[node];
    if (is_firm(solver, facts->request.level)) {
        return lacks_beyond(solver, node, solver->needs.settled) ||
               solver->relevance[node].calls_open_use;
    }
    /* Without an unwind entry, only a path can show that the lacking instructions are code. */
    return !node_of(solver->program, node)->is_listed &&
           lacks_beyond(solver, node, solver->needs.met);
}

bool should_skim(const Solver *solver, u32 node) {
    const NodeFacts *facts = &solver->nodes[node];
    const Node *function = node_of(solver->program, node);
    u64 steps = solver->budget.steps;
    u64 thorough_steps = solver->budget.thorough_steps;
    if (facts->skimming.is_too_costly) {
        return true;
    }
    if (steps < thorough_steps || function->asks || may_keep_kernels_closed(solver, node)) {
        return false;
    }
    bool has_spare_steps = steps < NEAR_CHECK_STEPS_FACTOR * thorough_steps;
    bool is_decided = !has_spare_steps && has_settled_need(solver);
    if (is_decided || steps > SKIM_ALL_STEPS_FACTOR * thorough_steps) {
        return true;
    }
    if (has_spare_steps && may_serve_dispatcher(solver, node)) {
        return false;
    }
    int level = facts->request.level;
    if (has_lacking(solver, node)) {
        return !may_show_new_use(solver, node);
    }
    if (!solver->relevance[node].calls_open_use) {
        return true;
    }
    return has_spare_steps ? !is_firm(solver, level) : level < LEVEL_REACHED;
}

u64 steps_for_root(const Solver *solver) {
    if (solver->survey.is_running) {
        return SURVEY_STEPS_FROM_ONE_ROOT;
    }
    if (solver->phase == PHASE_AT_LOAD) {
        return MAX_STEPS_AT_LOAD;
    }
    return is_short_of_steps(solver) ? MAX_STEPS_FROM_LATE_ROOT : MAX_STEPS_FROM_ONE_ROOT;
}

bool should_run_in_order(const Solver *solver, u32 node, bool is_constructor) {
    if (is_constructor && is_short_of_steps(solver) && !leads_to_check(solver, node)) {
        return false;
    }
    return solver->relevance[node].is_relevant ||
           node_size(solver->program, node) <= SMALL_INITIALISER_BYTES;
}
