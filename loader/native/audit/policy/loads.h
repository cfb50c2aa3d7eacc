/* What a loaded value is for, as far as the rest of its block shows. */
#ifndef CPUGATE_POLICY_LOADS_H
#define CPUGATE_POLICY_LOADS_H

#include "solver/solver.h"

/* The block goes on to load, store or call through it. */
bool is_used_as_pointer(Solver *solver, Site load);

bool decides_branch(Solver *solver, Site load);

/* Some of its bits decide a branch before a kernel, or it is passed to their installer. */
bool is_used_as_mask(Solver *solver, Site load);

#endif
