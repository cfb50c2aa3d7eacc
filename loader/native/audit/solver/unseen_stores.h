/* What code that a path has not followed may have stored in variables, before the path reads them.
 *
 * Other functions' stores take effect only between evaluations (globals.h). That is too late for a
 * path that has just called such a function, and for start-up, which is evaluated only once.
 */
#ifndef CPUGATE_SOLVER_UNSEEN_STORES_H
#define CPUGATE_SOLVER_UNSEEN_STORES_H

#include "solver/solver.h"

/* Start-up lets a function run unfollowed, or lets such code write to an object. */
void expose_to_start_up(Solver *solver, u32 node);

/* Code that is not followed gets this address, and may use it before the path goes on. */
void note_address_handed_over(Solver *solver, Value address);

/* A call has not been followed, and may have replaced what this path has stored so far. */
void date_stores(State *state);

/* Whether a variable may no longer hold what it did when the evaluation began. */
bool may_have_changed_meanwhile(const Solver *solver, u32 variable);

/* Whether it may no longer hold what the path stored in it before a call. */
bool may_have_lost_dated_store(Solver *solver, u32 variable);

/* A program's roots are each a way to its `main`, so none follows what another has handed over. */
void rewind_to_start_of_program(Solver *solver);

#endif
