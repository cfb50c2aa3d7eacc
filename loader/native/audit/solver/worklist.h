/* The functions to evaluate on their own, and the objects whose pointers are to be followed.
 *
 * A node is queued again whenever it is requested more surely than before, or with new arguments.
 */
#ifndef CPUGATE_SOLVER_WORKLIST_H
#define CPUGATE_SOLVER_WORKLIST_H

#include "solver/solver.h"

/* For a call with the arguments and the level of `caller`. */
void request_call(Solver *solver, u32 node, State *caller);

/* For a call of which nothing more is known, or for an object whose address others hold. */
void request(Solver *solver, u32 node, int level, Phase phase);

/* Others hold a pointer to one of these nodes, and may use it in any later call. */
void request_pointees(Solver *solver, PointsTo points_to, int level);

/* The same for a pointer. If it is not known, the level is no more than its source allows. */
void request_target(Solver *solver, Value pointer, int level);

/* Something that the node's last evaluation relied on has changed. */
void request_again(Solver *solver, u32 node);

/* Counts a function as requested that was evaluated without a request. */
void raise_request_level(Solver *solver, u32 node, int level);

/* Keeps a function out of the queues until `resume_deferred`, which says if there were any. */
void defer(Solver *solver, u32 node);
bool resume_deferred(Solver *solver);

/* The surest node that is queued for the current phase, or NO_NODE. */
u32 take_request(Solver *solver);

/* Gives `entry` what the function's callers have passed, and counts the evaluation. */
void pass_requested_arguments(Solver *solver, u32 node, State *entry);

#endif
