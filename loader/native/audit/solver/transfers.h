/* Where a path goes at the end of a block. Each function here takes over the state. */
#ifndef CPUGATE_SOLVER_TRANSFERS_H
#define CPUGATE_SOLVER_TRANSFERS_H

#include "solver/solver.h"

/* Has the path wait at a block of the current function, joined with any others that wait there. */
void go_to(Solver *solver, State *state, u32 block);

/* Follows the jump, branch or return that ends a block. */
void leave_block(Solver *solver, State *state, Graph *graph, u32 index);

#endif
