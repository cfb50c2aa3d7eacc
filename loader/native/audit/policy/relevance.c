#include "policy/relevance.h"

#include "policy/needs.h"
#include "solver/worklist.h"

void spread_relevance(Solver *solver, u32 first, bool leads_to_use) {
    PUSH(solver->allocator, solver->spreading, first);
    while (solver->spreading.count) {
        u32 node = pop_index(&solver->spreading);
        Relevance *relevance = &solver->relevance[node];
        bool was_relevant = relevance->is_relevant;
        if (was_relevant && (relevance->leads_to_use || !leads_to_use)) {
            continue;
        }
        relevance->is_relevant = true;
        relevance->leads_to_use |= leads_to_use;
        /* At first no node has a request, and its other facts need not even be paged in. */
        if (!was_relevant && solver->worklist.has_had_request) {
            if (solver->nodes[node].skimming.is_read) {
                request(solver, node, LEVEL_PRESUMED, PHASE_IN_CALL);
            }
            request_again(solver, node);
        }
        Edges edges = edges_to(solver->program, node);
        for (u32 index = 0; index < edges.count; index++) {
            /* Storing to an object is no way to the code that it points to. */
            if (!leads_to_use || edges.items[index].kind != EDGE_STORE) {
                PUSH(solver->allocator, solver->spreading, edges.items[index].node);
            }
        }
    }
}

void inherit_relevance(Solver *solver, u32 object, PointsTo points_to) {
    NodeSet targets = pointees(&solver->domain, points_to);
    for (u32 index = 0; index < targets.count; index++) {
        Relevance target = solver->relevance[targets.nodes[index]];
        if (target.is_relevant) {
            spread_relevance(solver, object, target.leads_to_use);
        }
    }
}

/* The distance of `user`, by way of a node that it names. */
static int distance_through(const Program *program, u32 user, int distance) {
    if (!node_of(program, user)->is_code) {
        return distance <= DISTANCE_THROUGH_TABLES ? distance : NO_DISTANCE;
    }
    if (node_size(program, user) <= MAX_FORWARDER_BYTES) {
        return distance;
    }
    return min_int(distance + 1, NO_DISTANCE - 1);
}

/* A function that reads an answer to choose its own instructions tells its callers nothing. */
static bool keeps_answer_to_itself(const Solver *solver, u32 node) {
    return has_lacking(solver, node) && !node_of(solver->program, node)->asks &&
           solver->relevance[node].distance > 0;
}

static void shorten_distance(Solver *solver, u32 node, int distance) {
    Relevance *relevance = &solver->relevance[node];
    if (distance < relevance->distance) {
        relevance->distance = (u8)distance;
        PUSH(solver->allocator, solver->spreading, node);
    }
}

void spread_distance(Solver *solver, u32 first) {
    shorten_distance(solver, first, 0);
    for (size_t done = 0; done < solver->spreading.count; done++) { /* breadth first */
        u32 node = solver->spreading.items[done];
        if (is_within(solver, node, DISTANCE_WHEN_SHORT_OF_STEPS) &&
            solver->nodes[node].skimming.level != LEVEL_UNREACHED) {
            request_again(solver, node);
        }
        if (keeps_answer_to_itself(solver, node)) {
            continue;
        }
        Edges edges = edges_to(solver->program, node);
        for (u32 index = 0; index < edges.count; index++) {
            u32 user = edges.items[index].node;
            shorten_distance(
                solver, user,
                distance_through(solver->program, user, solver->relevance[node].distance));
        }
    }
    solver->spreading.count = 0;
}

void spread_from_variable(Solver *solver, u32 variable) {
    spread_distance(solver, variable);
    spread_relevance(solver, variable, false);
}

void spread_open_use(Solver *solver, u32 first) {
    PUSH(solver->allocator, solver->spreading, first);
    while (solver->spreading.count) {
        u32 node = pop_index(&solver->spreading);
        NodeFacts *facts = &solver->nodes[node];
        if (solver->relevance[node].calls_open_use) {
            continue;
        }
        solver->relevance[node].calls_open_use = true;
        if (is_firm(solver, facts->skimming.level)) {
            request_again(solver, node);
        }
        if (facts->request.level >= LEVEL_REACHED && facts->request.phase <= solver->phase) {
            continue; /* its callers could make it no firmer */
        }
        Edges edges = edges_to(solver->program, node);
        for (u32 index = 0; index < edges.count; index++) {
            if (is_transfer(edges.items[index])) {
                PUSH(solver->allocator, solver->spreading, edges.items[index].node);
            }
        }
    }
}

void forget_open_uses(Solver *solver) {
    for (size_t node = 0; node < solver->program->nodes.count; node++) {
        solver->relevance[node].calls_open_use = false;
    }
}

static void mark_live(Solver *solver, u32 node) {
    if (node != NO_NODE && !solver->relevance[node].is_live) {
        solver->relevance[node].is_live = true;
        PUSH(solver->allocator, solver->spreading, node);
    }
}

void find_live_nodes(Solver *solver) {
    const Program *program = solver->program;
    for (size_t index = 0; index < solver->roots.count; index++) {
        mark_live(solver, node_at(program, solver->roots.items[index].address));
    }
    while (solver->spreading.count) {
        Edges edges = edges_from(program, pop_index(&solver->spreading));
        for (u32 index = 0; index < edges.count; index++) {
            mark_live(solver, edges.items[index].node);
        }
    }
}

void forget_distances(Solver *solver) {
    for (size_t node = 0; node < solver->program->nodes.count; node++) {
        solver->relevance[node].distance = NO_DISTANCE;
    }
}

/* Tables and stubs add no distance. */
static void spread_kernel_distances(Solver *solver) {
    const Program *program = solver->program;
    for (u32 node = 0; node < node_count(program); node++) {
        bool is_kernel = has_lacking(solver, node);
        solver->relevance[node].kernel_distance = is_kernel ? 0 : NO_DISTANCE;
        if (is_kernel) {
            PUSH(solver->allocator, solver->spreading, node);
        }
    }
    while (solver->spreading.count) {
        u32 node = pop_index(&solver->spreading);
        Edges edges = edges_to(program, node);
        for (u32 index = 0; index < edges.count; index++) {
            u32 user = edges.items[index].node;
            int distance = solver->relevance[node].kernel_distance;
            if (node_of(program, user)->is_code && node_size(program, user) > MAX_FORWARDER_BYTES) {
                distance++;
            }
            u8 *known = &solver->relevance[user].kernel_distance;
            if (distance <= DISTANCE_FROM_DISPATCHER && distance < *known &&
                edges.items[index].kind != EDGE_STORE) {
                *known = (u8)distance;
                PUSH(solver->allocator, solver->spreading, user);
            }
        }
    }
}

static void mark_callers_of_question(Solver *solver, u32 asker) {
    Edges edges = edges_to(solver->program, asker);
    for (u32 index = 0; index < edges.count; index++) {
        solver->relevance[edges.items[index].node].calls_question = true;
    }
}

bool find_relevance(Solver *solver) {
    const Program *program = solver->program;
    bool asks = false;
    forget_distances(solver);
    for (size_t index = 0; index < pointer_count(program); index++) {
        const Pointer *pointer = &program->pointers.items[index];
        if (pointer->kind == POINTS_BY_RESOLVER && code_left(program, pointer->target)) {
            asks = true;
            spread_relevance(solver, node_at(program, pointer->target), false);
        }
    }
    for (u32 node = 0; node < node_count(program); node++) {
        if (has_lacking(solver, node)) {
            spread_relevance(solver, node, true);
        }
        if (node_of(program, node)->asks) {
            asks = true;
            spread_relevance(solver, node, false);
            spread_distance(solver, node);
            mark_callers_of_question(solver, node);
        }
    }
    spread_kernel_distances(solver);
    return asks;
}
