/* Skimming is what a function gets when there are no steps to evaluate it: all that it names is
 * taken to be used, past a check that may be there but was not seen. */
#ifndef CPUGATE_SOLVER_SKIM_H
#define CPUGATE_SOLVER_SKIM_H

#include "solver/solver.h"

/* At the level of the function's request. No function may be under evaluation. */
void skim(Solver *solver, u32 node);

/* For a function whose evaluation at `level` was abandoned. */
void skim_from_now_on(Solver *solver, u32 node, int level);

#endif
