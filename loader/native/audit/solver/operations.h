/* What the operations of the intermediate language do to a state. */
#ifndef CPUGATE_SOLVER_OPERATIONS_H
#define CPUGATE_SOLVER_OPERATIONS_H

#include "solver/solver.h"

/* Runs all of a block but its final transfer. Says whether the path goes on. */
bool run_block(Solver *solver, State *state, Graph *graph, u32 block);

#endif
