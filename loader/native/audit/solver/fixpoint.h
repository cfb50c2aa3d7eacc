/* Evaluating functions that have no caller under evaluation, until nothing changes. */
#ifndef CPUGATE_SOLVER_FIXPOINT_H
#define CPUGATE_SOLVER_FIXPOINT_H

#include "solver/solver.h"

/* Where the outermost function's stack starts. Any address far from 0 will do. */
#define STACK_TOP ((u64)1 << 40)

/* The state at the entry of a function that runs once, at start-up. Its arguments are input. */
State *start_up_state(Solver *solver, u32 node);

/* Like `evaluate_function`. One that costs too much is skimmed instead, which also gives NULL. */
State *evaluate_outermost(Solver *solver, u32 node, State *state);

/* Takes over the state in which start-up code returned, and keeps what it stored in variables. */
void finish_start_up(Solver *solver, State *state);

/* Serves the requests of the current phase, and those that follow from them. */
void run_to_fixpoint(Solver *solver);

#endif
