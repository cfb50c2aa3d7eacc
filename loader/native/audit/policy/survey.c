#include "policy/survey.h"

#include "models/questions.h"
#include "policy/checks.h"
#include "policy/exported_flags.h"
#include "policy/relevance.h"
#include "policy/roots.h"
#include "solver/fixpoint.h"

void note_surveyed_store(Solver *solver, Value field, u32 offset, int size, Value answer) {
    Survey *survey = &solver->survey;
    bool is_through_argument =
        offset != NO_OFFSET && field.space == SPACE_FIELD && field.source == FROM_INPUT;
    survey->has_filled_argument |= is_through_argument;
    if (is_through_argument && survey->has_only_direct_callers) {
        return; /* they show whether it is an object on the heap */
    }
    FieldStore store = {current_frame(solver)->node, offset, (u8)size, {0, 0}};
    /* What the field holds in place of a store that a check has skipped is not known. */
    if (answer.space == SPACE_NUMBER && !solver->taken_side) {
        store.answer = (Answer){answer.bits, answer.known & low_bits(8 * size)};
    }
    PUSH(solver->allocator, survey->stores, store);
}

/* A variable is a setting if anything stores to it but start-up, its reader, or the reader's own
 * helper. */
void note_surveyed_read(Solver *solver, u32 variable) {
    Survey *survey = &solver->survey;
    if (!survey->is_running || survey->has_read_setting) {
        return;
    }
    u32 reader = current_frame(solver)->node;
    Edges edges = edges_to(solver->program, variable);
    for (u32 index = 0; index < edges.count; index++) {
        u32 writer = edges.items[index].node;
        const NodeFacts *facts = &solver->nodes[writer];
        if (edges.items[index].kind == EDGE_STORE && !facts->surveying.has_run_at_load &&
            !facts->runs.is_active && sole_referrer(solver->program, writer) != reader) {
            survey->has_read_setting = true;
        }
    }
    solver->budget.steps += edges.count / SCANNED_BLOCKS_PER_STEP;
}

static void mark_exports(Solver *solver) {
    for (size_t index = 0; index < solver->roots.count; index++) {
        Root root = solver->roots.items[index];
        u32 node = node_starting_at(solver->program, root.address);
        if (!runs_at_load(root) && node != NO_NODE) {
            solver->relevance[node].is_export = true;
        }
    }
}

static void enlist(Solver *solver, u32 node) {
    Surveying *surveying = &solver->nodes[node].surveying;
    if (!surveying->is_enlisted && is_function(solver->program, node)) {
        surveying->is_enlisted = true;
        Candidate candidate = {.size = node_size(solver->program, node), .node = node};
        PUSH(solver->allocator, solver->survey.candidates, candidate);
    }
}

static void enlist_direct_users(Solver *solver, u32 node) {
    Edges edges = edges_to(solver->program, node);
    for (u32 index = 0; index < edges.count; index++) {
        if (edges.items[index].kind != EDGE_STORE) {
            enlist(solver, edges.items[index].node);
        }
    }
}

/* The code that names a function or a variable, or names the table or the object that has it. */
static void enlist_users(Solver *solver, u32 node) {
    enlist_direct_users(solver, node);
    Edges edges = edges_to(solver->program, node);
    for (u32 index = 0; index < edges.count; index++) {
        u32 holder = edges.items[index].node;
        Surveying *surveying = &solver->nodes[holder].surveying;
        if (!node_of(solver->program, holder)->is_code && !surveying->is_enlisted) {
            surveying->is_enlisted = true;
            enlist_direct_users(solver, holder);
        }
    }
}

static void enlist_readers(Solver *solver, u64 address) {
    u32 variable = node_at(solver->program, address);
    if (variable != NO_NODE && !solver->nodes[variable].surveying.is_enlisted) {
        solver->nodes[variable].surveying.is_enlisted = true;
        enlist_users(solver, variable);
    }
}

static void enlist_readers_of_answers(Solver *solver) {
    for (size_t index = 0; index < solver->globals.words.count; index++) {
        const Word *word = &solver->globals.words.items[index].now;
        for (int byte = 0; byte < 8; byte++) {
            if (has_bit(word->answers, byte)) {
                enlist_readers(solver, address_of_key(word->key) + (u64)byte);
            }
        }
    }
}

static bool has_only_direct_callers(const Program *program, u32 function) {
    Edges edges = edges_to(program, function);
    for (u32 index = 0; index < edges.count; index++) {
        if (!is_transfer(edges.items[index])) {
            return false;
        }
    }
    return edges.count > 0;
}

/* The result of a call with this first argument. Nobody may make that call, so what it stores in
 * variables is dropped. */
static Value result_for(Solver *solver, u32 function, Value first_argument) {
    State *entry = start_up_state(solver, function);
    set_argument(solver, entry, 0, first_argument);
    solver->survey.has_read_setting = false;
    State *after = evaluate_outermost(solver, function, entry);
    if (!after) {
        return unknown(FROM_INPUT);
    }
    Value result = result_of(solver, after);
    if (!solver->nodes[function].surveying.has_run_at_load) {
        add_variables_set_by_call(solver, after);
    }
    release_state(&solver->states, after);
    return result;
}

static void add_reply(Solver *solver, u32 function, u64 argument, Value result) {
    if (tells_of_cpu(result) && result.space == SPACE_NUMBER) {
        Reply reply = {
            .export = node_start(solver->program, function),
            .argument = argument,
            .answer = {result.bits, result.known},
            .is_sure = !solver->survey.has_read_setting,
        };
        PUSH(solver->allocator, solver->survey.replies, reply);
    }
}

static void add_replies(Solver *solver, u32 export, Value result) {
    add_reply(solver, export, ANY_ARGUMENT, result);
    bool may_take_number = result.source != FROM_INPUT && !has_known_low_byte(result) &&
                           node_size(solver->program, export) <= MAX_LOOK_UP_BYTES;
    if (!may_take_number) {
        return;
    }
    u64 last_step = solver->budget.steps + SURVEY_STEPS_FROM_ONE_ROOT;
    for (u64 feature = 0; feature < FEATURE_NUMBERS && solver->budget.steps < last_step;
         feature++) {
        result = result_for(solver, export, number(feature));
        if (has_known_low_byte(result)) {
            add_reply(solver, export, feature, result);
        }
    }
}

static void survey_function(Solver *solver, u32 function) {
    Survey *survey = &solver->survey;
    survey->has_only_direct_callers = has_only_direct_callers(solver->program, function);
    survey->has_filled_argument = false;
    Value result = result_for(solver, function, unknown(FROM_INPUT));
    if (tells_of_cpu(result) || survey->has_filled_argument) {
        enlist_users(solver, function);
    }
    if (solver->relevance[function].is_export && !survey->has_filled_argument) {
        add_replies(solver, function, result);
    }
}

static int compare_candidates(const void *left, const void *right) {
    const Candidate *first = left;
    const Candidate *second = right;
    int order = compare_u64(first->size, second->size);
    return order ? order : compare_u64(first->node, second->node);
}

/* The small ones go first, in case the steps run out. Gives the end of the round. */
static size_t survey_round(Solver *solver, size_t first) {
    Survey *survey = &solver->survey;
    size_t stop = survey->candidates.count;
    qsort(survey->candidates.items + first, stop - first, sizeof(Candidate), compare_candidates);
    for (size_t index = first; index < stop && solver->budget.steps < SURVEY_STEPS; index++) {
        survey_function(solver, survey->candidates.items[index].node);
    }
    /* A variable may have thousands of readers, so those come last. */
    if (survey->candidates.count == stop) {
        enlist_readers_of_answers(solver);
    }
    return stop;
}

/* In the loader's order, since a later one may amend what an earlier one has stored. */
static void run_initialisers(Solver *solver) {
    for (size_t index = 0; index < solver->roots.count && solver->budget.steps < SURVEY_STEPS;
         index++) {
        Root root = solver->roots.items[index];
        u32 node = node_starting_at(solver->program, root.address);
        if (root.kind != ROOT_INITIALISER || node == NO_NODE ||
            !is_function(solver->program, node) ||
            !is_within(solver, node, DISTANCE_WORTH_PRECISION)) {
            continue;
        }
        State *after = evaluate_outermost(solver, node, start_up_state(solver, node));
        if (after) {
            finish_start_up(solver, after);
        }
    }
}

/* What start-up has called is not called again, unless others may call it for its result. */
static void enlist_askers(Solver *solver) {
    const Program *program = solver->program;
    for (size_t index = 0; index < solver->graphs.built.count; index++) {
        u32 evaluated = solver->graphs.built.items[index];
        solver->nodes[evaluated].surveying.has_run_at_load =
            !solver->relevance[evaluated].is_export;
    }
    for (u32 node = 0; node < node_count(program); node++) {
        if (!node_of(program, node)->asks) {
            continue;
        }
        if (solver->nodes[node].surveying.has_run_at_load) {
            enlist_users(solver, node);
        } else {
            enlist(solver, node);
        }
    }
}

void survey_answers(Solver *solver) {
    solver->survey.is_running = true;
    solver->phase = PHASE_IN_CALL;
    /* A function that has been begun is evaluated to its end, with its callees. */
    solver->budget.thorough_steps = THOROUGH_STEPS;
    solver->budget.limit = STEPS;
    start_checks(solver, find_relevance(solver));
    mark_exports(solver);
    run_initialisers(solver);
    enlist_askers(solver);
    add_variables_set_at_load(solver);
    if (!solver->survey.candidates.count) {
        enlist_readers_of_answers(solver);
    }
    size_t done = 0;
    for (int round = 0; round < SURVEY_ROUNDS && done < solver->survey.candidates.count; round++) {
        done = survey_round(solver, done);
    }
    forget_variables_of_unseen_writers(solver);
}
