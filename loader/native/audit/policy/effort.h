/* Where the steps go: what is inlined, what is unrolled, and what is only skimmed. */
#ifndef CPUGATE_POLICY_EFFORT_H
#define CPUGATE_POLICY_EFFORT_H

#include "solver/solver.h"

/* Whether to evaluate a callee in this state of its caller. */
bool should_inline(Solver *solver, const State *state, u32 callee);

/* Whether constants in the current function may decide a check. */
bool is_worth_precision(Solver *solver, const State *state);

/* Says whether one more turn of a loop may be followed by itself, and counts it. */
bool take_unrolled_turn(Solver *solver, const State *state, Visit *loop_head);

/* Whether to skim a requested function, and not evaluate it. */
bool should_skim(const Solver *solver, u32 node);

/* What a function that is begun now may cost, with its inlined callees. */
u64 steps_for_root(const Solver *solver);

/* Whether to evaluate start-up code in its turn, and not just to request it like any function. */
bool should_run_in_order(const Solver *solver, u32 node, bool is_constructor);

#endif
