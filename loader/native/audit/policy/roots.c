#include "policy/roots.h"

#include "models/questions.h"
#include "models/runtimes.h"
#include "policy/checks.h"
#include "policy/classes.h"
#include "policy/effort.h"
#include "policy/fields.h"
#include "policy/needs.h"
#include "policy/relevance.h"
#include "solver/chains.h"
#include "solver/escape.h"
#include "solver/fixpoint.h"
#include "solver/globals.h"
#include "solver/unseen_stores.h"
#include "solver/worklist.h"

static u32 code_node_at(const Program *program, u64 address) {
    return code_left(program, address) ? node_at(program, address) : NO_NODE;
}

/* Gives the function that an ifunc resolver chooses. */
static Value run_resolver(Solver *solver, u32 node) {
    State *entry = start_up_state(solver, node);
    pass_resolver_arguments(solver, entry);
    State *after = evaluate_outermost(solver, node, entry);
    if (!after) {
        return unknown(FROM_CPU);
    }
    Value chosen = result_of(solver, after);
    chosen.hints &= (u8)~HINT_STALE; /* it is the one address that the check did not leave behind */
    finish_start_up(solver, after);
    return chosen;
}

/* The loader does this before it runs anything else of the file. */
static void bind_ifuncs(Solver *solver) {
    const Program *program = solver->program;
    start_chains_at(solver, (Root){ROOT_RESOLVER, 0});
    for (size_t index = 0; index < pointer_count(program); index++) {
        const Pointer *pointer = &program->pointers.items[index];
        if (pointer->kind != POINTS_BY_RESOLVER || pointer->slot % 8 != 0) {
            continue;
        }
        u32 resolver = code_node_at(program, pointer->target);
        if (resolver == NO_NODE) {
            continue;
        }
        Word word = {.key = key_of(SPACE_IMAGE, pointer->slot)};
        write_word(&word, run_resolver(solver, resolver));
        store_global_now(solver, &word);
    }
}

/* What the resolver chooses is an entry point. */
static void export_ifunc(Solver *solver, u32 resolver) {
    Value chosen = run_resolver(solver, resolver);
    set_outer_chain(solver, 0);
    request_pointees(solver, points_to_of(&solver->domain, chosen), level_past(chosen.source));
}

/* Whether start-up code gave up because of the CPU. `after` is NULL if it never returned. */
static bool refuses_to_load(const Solver *solver, RootKind kind, const State *after,
                            bool has_passed_check) {
    if (!after) {
        return has_passed_check && kind != ROOT_PROGRAM; /* a program always ends so */
    }
    Value result = result_of(solver, after);
    if (!result.is_answer || !is_number(result)) {
        return false;
    }
    if (kind == ROOT_MODULE || kind == ROOT_MODULE_SLOTS) {
        return result.bits == 0;
    }
    return kind == ROOT_MODULE_STEP && (u32)result.bits == UINT32_MAX;
}

static void run_initialiser(Solver *solver, u32 node, RootKind kind) {
    enum {
        PROCESS_ATTACH = 1
    }; /* the reason for which Windows calls DllMain at load */
    if (!should_run_in_order(solver, node, kind == ROOT_INITIALISER)) {
        request(solver, node, LEVEL_CERTAIN, PHASE_AT_LOAD);
        expose_in_start_up(solver, node);
        solver->start_up.may_have_started_check |= solver->relevance[node].is_relevant;
        return;
    }
    State *entry = start_up_state(solver, node);
    if (solver->program->is_windows) {
        set_argument(solver, entry, 1, number(PROCESS_ATTACH));
    }
    u64 checks_before = solver->checks.passed;
    solver->models.is_in_jni_on_load = kind == ROOT_JNI;
    State *after = evaluate_outermost(solver, node, entry);
    solver->models.is_in_jni_on_load = false;

    bool has_passed_check = solver->checks.passed > checks_before;
    bool was_abandoned = solver->nodes[node].skimming.is_too_costly;
    if (!was_abandoned && refuses_to_load(solver, kind, after, has_passed_check)) {
        note_refusal_to_load(solver);
    }
    if (!after) {
        return;
    }
    if (kind == ROOT_MODULE_SLOTS) {
        find_module_steps(solver, after, result_of(solver, after));
    }
    solver->start_up.may_have_started_check |=
        after->may_have_started_check && kind != ROOT_PROGRAM;
    /* The runtime makes entry points of what a module returns. */
    if (kind == ROOT_MODULE || kind == ROOT_MODULE_SLOTS) {
        escape(solver, after, result_of(solver, after), LEVEL_REACHED);
    }
    finish_start_up(solver, after);
}

/* Those of the module that `root` has just defined, but none of a module that they define. */
static void run_module_steps(Solver *solver, Root root) {
    Indices *steps = &solver->models.module_steps;
    size_t count = steps->count;
    if (count) {
        start_chains_at(solver, (Root){ROOT_MODULE_STEP, root.address});
    }
    for (size_t index = 0; index < count; index++) {
        run_initialiser(solver, steps->items[index], ROOT_MODULE_STEP);
    }
    steps->count = 0;
}

static void run_at_load(Solver *solver, Root root) {
    u32 node = code_node_at(solver->program, root.address);
    if (node == NO_NODE) {
        return;
    }
    if (root.kind == ROOT_HANDED_MAIN) {
        if (solver->nodes[node].request.level < LEVEL_INDIRECT) {
            return; /* it may be a kernel, which a small `main` names behind a check */
        }
        root.kind = ROOT_PROGRAM;
    }
    start_chains_at(solver, root);
    if (root.kind == ROOT_PROGRAM) {
        rewind_to_start_of_program(solver);
    }
    if (root.kind == ROOT_RESOLVER) {
        export_ifunc(solver, node);
    } else {
        run_initialiser(solver, node, (RootKind)root.kind);
    }
}

static int level_of_export(const Solver *solver, Root root) {
    switch (root.kind) {
    case ROOT_OPTIONAL:
        return LEVEL_PRESUMED;
    case ROOT_INTERNAL:
        return untracked_level(solver);
    default:
        return LEVEL_REACHED;
    }
}

static void request_export(Solver *solver, Root root) {
    u32 node = node_at(solver->program, root.address);
    if (node == NO_NODE) {
        return;
    }
    set_outer_chain(solver, 0);
    solver->way = (Way){(u8)level_of_export(solver, root), CAUSE_EXPORT};
    request(solver, node, solver->way.level, PHASE_IN_CALL);
}

/* An irrelevant function is not evaluated, but may be called, so whatever it names may change. */
static void assume_called(Solver *solver, u32 function) {
    Edges edges = edges_from(solver->program, function);
    for (u32 index = 0; index < edges.count; index++) {
        Edge edge = edges.items[index];
        if (edge.kind == EDGE_STORE || edge.kind == EDGE_ADDRESS) {
            clobber(solver, edge.node);
        }
        if (edge.kind == EDGE_ADDRESS && node_of(solver->program, edge.node)->is_writable) {
            request(solver, edge.node, LEVEL_PRESUMED, PHASE_IN_CALL);
        }
    }
}

static void evaluate_start_up(Solver *solver) {
    solver->phase = PHASE_AT_LOAD;
    bind_ifuncs(solver);
    solver->start_up.is_running = true;
    for (size_t index = 0; index < solver->roots.count; index++) {
        Root root = solver->roots.items[index];
        if (runs_at_load(root)) {
            run_at_load(solver, root);
        }
        run_module_steps(solver, root);
    }
    solver->start_up.is_running = false;
    run_to_fixpoint(solver);
}

static void evaluate_calls(Solver *solver) {
    const Program *program = solver->program;
    solver->phase = PHASE_IN_CALL;
    for (size_t index = 0; index < solver->roots.count; index++) {
        if (!runs_at_load(solver->roots.items[index])) {
            request_export(solver, solver->roots.items[index]);
        }
    }
    for (u32 node = 0; node < node_count(program); node++) {
        if (node_of(program, node)->is_code && !solver->relevance[node].is_relevant) {
            assume_called(solver, node);
        }
    }
    do {
        run_to_fixpoint(solver);
    } while (request_made_classes(solver));
}

static bool exports_ifunc(const Solver *solver) {
    for (size_t index = 0; index < solver->roots.count; index++) {
        if (solver->roots.items[index].kind == ROOT_RESOLVER) {
            return true;
        }
    }
    return false;
}

void evaluate_roots(Solver *solver) {
    bool code_asks = find_relevance(solver);
    start_checks(solver, code_asks || exports_ifunc(solver));
    evaluate_start_up(solver);
    evaluate_calls(solver);
    mark_guarded(solver);
    presume_unexplained_uses(solver);
    find_unseen_readers(solver);
}
