/* What a loaded value is for, as far as the rest of its block shows. */
#ifndef CPUGATE_POLICY_LOADS_H
#define CPUGATE_POLICY_LOADS_H

#include "solver/solver.h"

/* The block goes on to load, store or call through it. */
bool is_used_as_pointer(Site load);

bool decides_branch(Site load);

bool is_passed_to_installer(Solver *solver, Site load);

#endif
