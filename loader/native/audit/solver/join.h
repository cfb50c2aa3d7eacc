/* What is left of two paths where they join, and of a state that has no room for another word. */
#ifndef CPUGATE_SOLVER_JOIN_H
#define CPUGATE_SOLVER_JOIN_H

#include "solver/solver.h"

/* Says whether `into` changed. With `widen`, it does so only a few times. */
bool join_states(Solver *solver, State *into, const State *other, bool widen);

/* The state's word with this key, which is added if it is missing. Others may be evicted. */
Word *word_to_write(Solver *solver, State *state, u64 key);

#endif
