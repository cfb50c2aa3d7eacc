/* What follows when an address goes to code that is not followed. */
#ifndef CPUGATE_SOLVER_ESCAPE_H
#define CPUGATE_SOLVER_ESCAPE_H

#include "solver/solver.h"

/* Flags on the heap, or in another library, may now be changed unseen through this address. */
void lose_track_of(Solver *solver, State *state, Value address);

/* Such code gets this value: it may call it, or read and write through it. What the value leads to
 * is requested at no more than `level`. */
void escape(Solver *solver, State *state, Value value, int level);

/* A call may have more arguments than registers. */
void escape_locals_among_stack_arguments(Solver *solver, State *state);

#endif
