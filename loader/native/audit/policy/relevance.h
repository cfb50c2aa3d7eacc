/* Which nodes bear on the verdict, and how near each is to a check. Both spread against edges. */
#ifndef CPUGATE_POLICY_RELEVANCE_H
#define CPUGATE_POLICY_RELEVANCE_H

#include "solver/solver.h"

/* Starts from the code that asks the CPU, and from that with lacking instructions. Says whether
 * anything asks. */
bool find_relevance(Solver *solver);

/* Makes a node relevant, and all that leads to it. */
void spread_relevance(Solver *solver, u32 first, bool leads_to_use);

/* An object that holds a pointer is as relevant as what the pointer leads to. */
void inherit_relevance(Solver *solver, u32 object, PointsTo points_to);

/* What any root leads to, whatever the branches do. The rest is dead code. */
void find_live_nodes(Solver *solver);

void forget_distances(Solver *solver);

/* Gives the distance 0 to a node that asks or holds an answer, and more to those that lead to it.
 */
void spread_distance(Solver *solver, u32 first);

/* A variable holds an answer, or points to one. Its users are relevant, and near a check. */
void spread_from_variable(Solver *solver, u32 variable);

/* A path has met a lacking instruction in this function. Its callers may be a firm way there. */
void spread_open_use(Solver *solver, u32 first);
void forget_open_uses(Solver *solver);

/* Whether a node is no further from a check than one of the distances in thresholds.h. */
static inline bool is_within(const Solver *solver, u32 node, int distance) {
    return solver->relevance[node].distance <= distance;
}

static inline bool is_near_kernel(const Solver *solver, u32 node) {
    return solver->relevance[node].kernel_distance <= DISTANCE_FROM_DISPATCHER;
}

static inline bool asks_or_calls_question(const Solver *solver, u32 node) {
    return node_of(solver->program, node)->asks || solver->relevance[node].calls_question;
}

/* Like `has_feature(number)`, which fills a table through another function when it is first called.
 */
static inline bool may_look_up_feature(const Solver *solver, u32 function) {
    return is_within(solver, function, DISTANCE_WHEN_SHORT_OF_STEPS) &&
           node_size(solver->program, function) <= MAX_LOOK_UP_BYTES;
}

static inline bool leads_to_check(const Solver *solver, u32 node) {
    return solver->relevance[node].distance != NO_DISTANCE;
}

#endif
