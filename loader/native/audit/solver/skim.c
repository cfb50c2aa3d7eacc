#include "solver/skim.h"

#include "policy/checks.h"
#include "policy/leaks.h"
#include "policy/needs.h"
#include "solver/globals.h"
#include "solver/worklist.h"

static void skim_load(Solver *solver, u32 object, int level) {
    NodeFacts *facts = &solver->nodes[object];
    if (solver->relevance[object].is_relevant) {
        request(solver, object, level, PHASE_IN_CALL);
    } else if (node_of(solver->program, object)->is_writable) {
        facts->skimming.is_read = true; /* a store may yet make it relevant */
    }
}

static void skim_edge(Solver *solver, Edge edge, int level) {
    switch (edge.kind) {
    case EDGE_CALL:
    case EDGE_JUMP:
        note_unseen_caller(solver, edge.node);
        /* The caller's branches are not looked at, and one of them may choose the kernel. */
        request(solver, edge.node, has_lacking(solver, edge.node) ? solver->way.level : level,
                solver->phase);
        break;
    case EDGE_STORE:
        clobber(solver, edge.node);
        break;
    case EDGE_LOAD:
        skim_load(solver, edge.node, level);
        break;
    default:
        request(solver, edge.node, level, PHASE_IN_CALL);
    }
}

void skim(Solver *solver, u32 node) {
    NodeFacts *facts = &solver->nodes[node];
    note_skimmed(solver, node);
    if (facts->skimming.level >= facts->request.level) {
        return;
    }
    facts->skimming.level = facts->request.level;
    int level = min_int(facts->request.level, untracked_level(solver));
    solver->way = (Way){(u8)min_int(level, unfollowed_level(solver)), CAUSE_SKIMMED};
    if (facts->request.level == LEVEL_PRESUMED) {
        solver->way.cause = facts->request.cause;
    }
    /* The frame puts the function in the chains of what it names. */
    solver->depth = 1;
    *current_frame(solver) = (Frame){.node = node, .way = {(u8)level, solver->way.cause}};
    if (has_lacking(solver, node)) {
        note_unfollowed_uses(solver, node);
    }
    Edges edges = edges_from(solver->program, node);
    for (u32 index = 0; index < edges.count; index++) {
        skim_edge(solver, edges.items[index], level);
    }
    solver->depth = 0;
}

void skim_from_now_on(Solver *solver, u32 node, int level) {
    note_abandoned(solver);
    solver->nodes[node].skimming.is_too_costly = true;
    raise_request_level(solver, node, level);
    skim(solver, node);
}
