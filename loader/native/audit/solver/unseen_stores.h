/* What code that a path has not followed may have stored in variables, before the path reads them.
 *
 * Other functions' stores take effect only between evaluations (globals.h). That is too late for a
 * path that has just called such a function, and for start-up, which is evaluated only once.
 */
#ifndef CPUGATE_SOLVER_UNSEEN_STORES_H
#define CPUGATE_SOLVER_UNSEEN_STORES_H

#include "solver/solver.h"

/* Start-up lets a function run unfollowed, or lets such code write to an object. */
void expose_in_start_up(Solver *solver, u32 node);

/* Code that is not followed gets this address, and may use it before the path goes on. */
void note_address_handed_over(Solver *solver, State *state, Value address);

/* A path calls a function of the file without following it. `callee` may be NO_NODE. */
void note_unfollowed_call(Solver *solver, State *state, u32 callee);

/* What a variable holds that such code may have changed. It tells of the CPU only if that code may
 * have asked, or been told. */
Value after_unseen_store(Solver *solver, const State *state, Value before, int size);

/* A call has not been followed, and may have replaced what this path has stored so far. */
void mark_stores_as_past_call(State *state);

/* Whether a variable may no longer hold what it did when the evaluation began. */
bool may_have_changed_meanwhile(const Solver *solver, u32 variable);

/* Whether it may no longer hold what the path stored in it before a call. */
bool may_have_lost_own_store(Solver *solver, u32 variable);

/* A path is about to load what a check that it has started may replace, as by `std::call_once`.
 * If so it must end, and its function is evaluated again once the check's stores take effect. */
bool defer_if_check_is_pending(Solver *solver, State *state, Value address);

static inline bool is_outermost_deferred(const Solver *solver) {
    u32 reader = solver->globals.reader;
    return reader != NO_NODE && solver->nodes[reader].request.is_deferred;
}

/* A program's roots are each a way to its `main`, so none follows what another has handed over. */
void rewind_to_start_of_program(Solver *solver);

#endif
