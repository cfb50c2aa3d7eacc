/* Evaluating one function, block by block, until no path through it is pending. */
#ifndef CPUGATE_SOLVER_FUNCTION_H
#define CPUGATE_SOLVER_FUNCTION_H

#include "solver/solver.h"

/* Takes over the state at the function's entry. Gives the one after it; NULL if it never returns.
 */
State *evaluate_function(Solver *solver, u32 node, State *state);

/* Frees all control-flow graphs. No function may be under evaluation. */
void drop_graphs(Solver *solver);

#endif
