#include "policy/checks.h"

#include "policy/fields.h"
#include "policy/kernels.h"
#include "policy/leaks.h"
#include "policy/relevance.h"
#include "solver/worklist.h"

void start_checks(Solver *solver, bool asks) {
    Checks *checks = &solver->checks;
    checks->asks = asks;
    checks->has_leaked = checks->has_hidden_checks;
    checks->untracked_source = asks || checks->has_hidden_checks ? FROM_ELSEWHERE : FROM_MEMORY;
}

void pass_check(Solver *solver, State *state) {
    state->is_past_check = true;
    state->is_past_own_check = true;
    solver->checks.passed++;
    current_facts(solver)->checking.makes_open_check |= state->level >= LEVEL_INDIRECT;
    current_facts(solver)->checking.makes_check = true;
    /* Code often loads the addresses of all kernels, and then picks one. */
    for (int reg = 0; reg < MAX_MACHINE_REGISTERS; reg++) {
        if (state->registers[reg].space == SPACE_IMAGE) {
            state->registers[reg].hints |= HINT_STALE;
        }
    }
}

void pass_dispatch(Solver *solver, State *state) {
    state->is_past_check = true;
    current_facts(solver)->checking.makes_check = true;
}

static void mark_stores_as_probed(Solver *solver, u32 function) {
    Edges edges = edges_from(solver->program, function);
    for (u32 index = 0; index < edges.count; index++) {
        if (edges.items[index].kind == EDGE_STORE) {
            solver->nodes[edges.items[index].node].checking.is_probed = true;
        }
    }
}

bool pass_probe(Solver *solver, State *state) {
    pass_check(solver, state);
    solver->checks.asks = true;
    solver->checks.untracked_source = FROM_ELSEWHERE;
    note_leak(solver);
    for (int depth = 1; depth <= solver->depth; depth++) {
        mark_stores_as_probed(solver, solver->frames[depth].node);
    }
    /* The handler jumps back to a setjmp, or else steps over the instruction. */
    if (state->has_setjmp) {
        return false;
    }
    lower_level(state, LEVEL_PRESUMED, CAUSE_HANDLER, NO_BLOCK);
    return true;
}

SideLevels pass_undecided_branch(Solver *solver, State *state, Graph *graph, u32 index) {
    const Block *block = &graph->blocks[index];
    int source = state->registers[block->via].source;
    SideLevels levels = {.next = level_past(source), .taken = level_past(source)};
    if (source == FROM_CPU) {
        state->is_past_check = true;
        state->is_past_own_check = true;
    }
    if (source != FROM_MEMORY || state->level <= LEVEL_PRESUMED) {
        return levels;
    }
    note_branch_on_heap(solver, graph, index);
    /* `if (context->fast) kernel(); else ...` is a check, even if nothing was seen to set the flag.
     * It guards nothing on the other side. */
    u32 kernel = side_with_kernel(solver, graph, index);
    if (kernel != NO_BLOCK && kernel == block->next) {
        levels.next = LEVEL_PRESUMED;
    } else if (kernel != NO_BLOCK) {
        levels.taken = LEVEL_PRESUMED;
    }
    return levels;
}

/* Whether an object points to a function that only asks: `{is_supported, kernel}`. */
static bool is_table_with_question(const Solver *solver, u32 node) {
    if (node_of(solver->program, node)->is_code) {
        return false;
    }
    Edges entries = edges_from(solver->program, node);
    for (u32 index = 0; index < entries.count; index++) {
        u32 entry = entries.items[index].node;
        Relevance relevance = solver->relevance[entry];
        if (node_of(solver->program, entry)->is_code && relevance.is_relevant &&
            !relevance.leads_to_use) {
            return true;
        }
    }
    return false;
}

static bool may_call_question(Solver *solver, Value target) {
    if (!current_frame(solver)->may_test_result) {
        return false; /* `return commands[n]();` */
    }
    NodeSet tables = pointees(&solver->domain, target.points_to);
    for (u32 index = 0; index < tables.count; index++) {
        if (is_table_with_question(solver, tables.nodes[index])) {
            return true;
        }
    }
    return false;
}

int pass_unknown_call(Solver *solver, State *state, Value target) {
    if (state->is_past_own_check && state->level == LEVEL_PRESUMED) {
        note_guarded_transfer(solver, target);
    }
    if (!may_call_question(solver, target)) {
        return LEVEL_INDIRECT;
    }
    /* Asking a row of such a table must not count as a call of the kernels in it. */
    state->is_past_check = true;
    return LEVEL_PRESUMED;
}

int pass_undecided_switch(Solver *solver, State *state, Value target) {
    if (target.source == FROM_MEMORY) {
        note_switch_on_heap(solver);
    }
    if (target.source == FROM_CPU) {
        state->is_past_check = true;
        state->is_past_own_check = true;
    }
    /* A known target that is no case shows that the table was mistaken. */
    return is_known(target) ? LEVEL_PRESUMED : level_past(target.source);
}

/* Nearly every such branch is an assertion, or the test of an allocation. A call may throw because
 * another library has refused the CPU; if start-up does so, the file can't be used anyway. */
bool may_abort_by_check(const Solver *solver, int source) {
    return source == FROM_CPU || (source == FROM_ELSEWHERE && solver->phase == PHASE_IN_CALL);
}

int level_past_switch(Solver *solver, const State *state, Value target) {
    if (target.source == FROM_MEMORY) {
        note_switch_on_heap(solver);
    }
    /* In either case only some of the cases can be meant, and it is not known which. */
    if (state->is_past_own_check || is_known(target)) {
        return unfollowed_level(solver);
    }
    return level_past(target.source);
}

int level_of_handlers(const Solver *solver, const Graph *graph, const Visit *visits) {
    int level = unfollowed_level(solver);
    bool may_throw = false;
    /* Which call a handler belongs to is not known, so the least sure one counts. */
    for (u32 index = 0; level > LEVEL_PRESUMED && index < graph->block_count; index++) {
        const Block *block = &graph->blocks[index];
        if (block->is_indirect_target) {
            break; /* and only handlers follow */
        }
        bool is_unmet_abort = block->flow == FLOW_TRAP && visits[index].level == LEVEL_UNREACHED;
        if (!is_unmet_abort && has_op(graph, block, OP_CALL)) {
            may_throw = true;
            level = min_int(level, visits[index].level);
        }
    }
    return may_throw ? max_int(level, LEVEL_PRESUMED) : LEVEL_PRESUMED; /* else they may be data */
}

static void mark_as_result_of_check(Value *result) {
    if (!is_number_or_image(*result)) {
        return;
    }
    result->is_answer = true;
    if (!has_known_low_byte(*result)) {
        result->source = FROM_CPU;
    }
}

void return_past_checks(const Solver *solver, Frame *frame) {
    State *state = frame->result;
    /* A function that makes a check, and returns only constants, returns the check's result. */
    if (state->is_past_own_check && !frame->returns_data) {
        mark_as_result_of_check(&state->registers[solver->convention->results[0]]);
        Value *second_half = &state->registers[solver->convention->results[1]];
        if (is_known(*second_half)) {
            mark_as_result_of_check(second_half);
        }
    }
    /* Or it returns a place in the table that the check has chosen. */
    Value *result = &state->registers[solver->convention->results[0]];
    bool is_in_table = (result->hints & HINT_IN_CONSTANTS) || result->points_to;
    if (state->is_past_own_check && is_in_table) {
        result->source = FROM_CPU;
    }
    /* `require_avx2()` returns only on some CPUs. */
    bool may_be_requirement = frame->has_open_check && frame->may_abort;
    Way way = may_be_requirement ? (Way){LEVEL_PRESUMED, CAUSE_ANSWER} : frame->way;
    state->level = way.level;
    state->causes[way.level] = way.cause;
}

bool may_set_flag(const Solver *solver, u32 function) {
    u64 size = node_size(solver->program, function);
    Edges edges = edges_from(solver->program, function);
    for (u32 index = 0; index < edges.count && size <= MAX_LOOK_UP_BYTES; index++) {
        if (edges.items[index].kind == EDGE_STORE) {
            return true;
        }
    }
    return size <= SMALL_CALLEE_BYTES;
}

/* What many functions call, as to allocate or to panic, stores nothing that tells of the CPU. But a
 * check may use one helper to set all its flags. */
bool callee_serves_check(const Solver *solver, const State *caller, u32 callee) {
    if (caller->is_past_own_check && may_set_flag(solver, callee)) {
        return true;
    }
    return (caller->is_past_own_check || caller->serves_check) &&
           sole_referrer(solver->program, callee) != NO_NODE;
}

/* A constant that is stored past a check, for other functions to find, carries its result. */
bool stores_result_of_check(Solver *solver, const State *state, Value address, Value value) {
    if (!state->serves_check && !state->is_past_own_check) {
        return false;
    }
    if (!is_known(value) || !is_number_or_image(value)) {
        return false;
    }
    if (address.space == SPACE_IMAGE) {
        return true;
    }
    bool is_in_own_frame =
        address.space == SPACE_STACK && address.bits < current_frame(solver)->stack_top;
    bool is_local =
        is_in_own_frame || address.space == SPACE_STACK_AREA || address.space == SPACE_VECTOR;
    return state->is_past_own_check && !is_local;
}

bool may_be_flag(const Solver *solver, u32 variable) {
    return solver->nodes[variable].checking.holds_answers ||
           asks_or_calls_question(solver, solver->frames[solver->depth].node);
}

void mark_registers_chosen_by_check(State *taken, const State *untaken) {
    for (int reg = 0; reg < MAX_MACHINE_REGISTERS; reg++) {
        Value *own = &taken->registers[reg];
        Value other = untaken->registers[reg];
        bool surely_differs = (own->bits ^ other.bits) & own->known & other.known;
        if (surely_differs && is_number_or_image(*own)) {
            own->is_answer = true;
        }
    }
}

/* What a function that asks the CPU picks by a reply that is not known is an answer too. */
int source_of_choice(const Solver *solver, const State *state) {
    Way way = way_of(state);
    bool is_by_reply = way.level == LEVEL_PRESUMED && way.cause == CAUSE_ANSWER &&
                       state->is_past_own_check &&
                       asks_or_calls_question(solver, solver->frames[solver->depth].node);
    return is_by_reply ? FROM_CPU : source_at(way.level);
}

Value entry_chosen_by_check(Value address, Value entry) {
    if (is_known(entry)) {
        entry.is_answer |= address.space != SPACE_HEAP;
    } else if (address.space == SPACE_IMAGE) {
        raise_source(&entry, FROM_ELSEWHERE);
    }
    return entry;
}

Value result_of_separate_call(const Solver *solver, u32 callee) {
    bool may_be_check =
        is_within(solver, callee, DISTANCE_PART_OF_CHECK) || may_look_up_feature(solver, callee);
    Value result = unknown(may_be_check ? FROM_ELSEWHERE : FROM_MEMORY);
    /* Where nothing can be a check, start-up tests a result only to see whether it has failed. */
    if (solver->phase == PHASE_AT_LOAD && solver->checks.untracked_source == FROM_MEMORY) {
        result.hints = HINT_LIKELY;
    }
    return result;
}

Value result_of_unknown_call(const Solver *solver, Value target) {
    /* One of several functions of the file may be a check: `candidates[i].is_supported()`. */
    int source = target.points_to ? solver->checks.untracked_source : FROM_MEMORY;
    return unknown(max_int(source, target.source));
}

u8 begin_stores_of_path(Solver *solver, const State *state) {
    u8 usual_source = solver->checks.untracked_source;
    /* What is stored past something that may be a check may hold its result. */
    if (state->level == LEVEL_PRESUMED) {
        solver->checks.untracked_source = FROM_ELSEWHERE;
    }
    return usual_source;
}

void end_stores_of_path(Solver *solver, u8 usual_source) {
    solver->checks.untracked_source = usual_source;
}

/* A kernel that a check has let through, and has put in a variable, is there to be called. */
void note_installed(Solver *solver, const State *state, Value value) {
    u32 node = value.space == SPACE_IMAGE ? node_starting_at(solver->program, value.bits) : NO_NODE;
    if (node != NO_NODE && solver->nodes[node].checking.has_known_guard) {
        solver->way = way_of(state);
        request(solver, node, min_int(state->level, LEVEL_REACHED), PHASE_IN_CALL);
    }
}

int level_of_foreign_arguments(const Solver *solver, const State *state) {
    bool has_kernel = false;
    bool has_plain = false;
    for (int index = 0; index < solver->convention->argument_count; index++) {
        u32 node = function_at(solver->program, argument(solver, state, index));
        if (node != NO_NODE) {
            has_kernel |= has_lacking(solver, node);
            has_plain |= !solver->relevance[node].leads_to_use;
        }
    }
    return has_kernel && has_plain ? LEVEL_PRESUMED : LEVEL_INDIRECT;
}
