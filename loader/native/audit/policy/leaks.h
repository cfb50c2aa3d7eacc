/* Where answers go, and when one has leaked. */
#ifndef CPUGATE_POLICY_LEAKS_H
#define CPUGATE_POLICY_LEAKS_H

#include "solver/solver.h"

/* An answer has gone where it is not followed. From then on the heap may hold a check. */
static inline void note_leak(Solver *solver) {
    solver->checks.has_leaked = true;
}

/* A check may keep a path from a call of, or a jump to, this target. */
void note_guarded_transfer(Solver *solver, Value target);
/* Code that is not followed may call this function, as surely as the level says. */
void note_escaped_function(Solver *solver, u32 function, int level);
/* Another library that is given a function may call it with the other arguments. */
void note_foreign_arguments(Solver *solver, const State *state);
/* Code that is not followed gets these words of the stack. */
void note_escaped_locals(Solver *solver, const State *state, KeyRange locals);
/* A callee that is not inlined is given these arguments. */
void note_separate_arguments(Solver *solver, const State *state, u32 callee);
/* A path has stored an answer in an object. */
void note_answer_in_object(Solver *solver, u32 node);
/* The least source of what is loaded from an unknown place in an object. */
int source_of_load_from(Solver *solver, u32 object);
/* A store of an answer has taken effect for all paths. */
void note_answer_in_global(Solver *solver, u32 node);
/* What a function that was evaluated on its own has returned. */
void note_result(Solver *solver, u32 node, Value result);
/* A caller gets the function's result, but the solver does not pass it on. */
void note_unseen_caller(Solver *solver, u32 node);
void note_skimmed(Solver *solver, u32 node);
void note_abandoned(Solver *solver);

#endif
