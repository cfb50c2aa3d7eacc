/* Calls. A callee that may bear on a check is inlined: it is evaluated in its caller's state. Any
 * other is put on the worklist, to be evaluated separately, and its result is unknown. */
#ifndef CPUGATE_SOLVER_CALLS_H
#define CPUGATE_SOLVER_CALLS_H

#include "solver/solver.h"

typedef enum {
    CALL_IN_BLOCK,
    CALL_BEFORE_JOIN, /* other paths join right after the call */
    CALL_IN_TAIL,
} CallSite;

/* Says whether the callee may return. */
bool call(Solver *solver, State *state, Value target, CallSite site);

/* What any callee does to the registers. */
void return_from_call(Solver *solver, State *state, Value result);

/* Requests a function with the arguments in this state, which then has returned from it. */
void call_separately(Solver *solver, State *state, u32 node);

#endif
