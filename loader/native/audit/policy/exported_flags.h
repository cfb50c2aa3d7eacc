/* The answers that a survey finds in exported variables. Each byte is a reply to other files. */
#ifndef CPUGATE_POLICY_EXPORTED_FLAGS_H
#define CPUGATE_POLICY_EXPORTED_FLAGS_H

#include "solver/solver.h"

/* Once start-up has run, and it is known what that has called. */
void add_variables_set_at_load(Solver *solver);

/* `after` is the state in which a function has returned. */
void add_variables_set_by_call(Solver *solver, const State *after);

/* At the end: nothing is known of what a store that was not followed may have changed. */
void forget_variables_of_unseen_writers(Solver *solver);

#endif
