/* What counts as a check of the CPU, and as its result.
 *
 * The solver reports what a path does, and these rules say what that means.
 */
#ifndef CPUGATE_POLICY_CHECKS_H
#define CPUGATE_POLICY_CHECKS_H

#include "solver/solver.h"

/* Before anything is evaluated. `asks`: some code or some ifunc of the file asks the CPU. */
void start_checks(Solver *solver, bool asks);

/* Whether anything at all can tell this file of the CPU. If not, no use is guarded. */
static inline bool can_check(const Solver *solver) {
    const Checks *checks = &solver->checks;
    return checks->asks || checks->has_hidden_checks || checks->others_may_ask;
}

/* The level of code that is entered by ways which are not followed. */
static inline int unfollowed_level(const Solver *solver) {
    return can_check(solver) ? LEVEL_PRESUMED : LEVEL_INDIRECT;
}

/* The level of a function's entry, by a way of this level. If the check that guards it has been
 * worked out, and this CPU passes that, then nothing in the heap is its guard. */
static inline int level_of_entry(const Solver *solver, u32 node, int level) {
    return level == LEVEL_INDIRECT && solver->nodes[node].checking.has_known_guard ? LEVEL_REACHED
                                                                                   : level;
}

/* What a path passes. */

typedef struct {
    int next;
    int taken;
} SideLevels;

/* A branch, a conditional move or a jump that an answer has decided. */
void pass_check(Solver *solver, State *state);
/* A call whose target an answer has chosen. */
void pass_dispatch(Solver *solver, State *state);
/* A lacking instruction under a SIGILL handler. Says whether the path goes on. */
bool pass_probe(Solver *solver, State *state);
/* Gives the levels of what follows the branch that ends this block. */
SideLevels pass_undecided_branch(Solver *solver, State *state, Graph *graph, u32 index);
/* Gives the level of the functions that the target may be. */
int pass_unknown_call(Solver *solver, State *state, Value target);
/* Gives the level of the cases of a jump to `target`, through a table that was read. */
int pass_undecided_switch(Solver *solver, State *state, Value target);
/* The same through one that was not, so that the cases may be those of any switch. */
int level_past_switch(Solver *solver, const State *state, Value target);
/* Gives the level of the blocks of the current function that only an exception leads to. */
int level_of_handlers(const Solver *solver, const Graph *graph, const Visit *visits);
/* Whether a side that aborts, at a branch on this source, is a way round what follows. */
bool may_abort_by_check(const Solver *solver, int source);
/* Marks the state in which the frame's function returns, and sets its level. */
void return_past_checks(const Solver *solver, Frame *frame);

/* Which values are a check's result. */

/* Whether a function is small enough to be the setter of a flag. */
bool may_set_flag(const Solver *solver, u32 function);
bool callee_serves_check(const Solver *solver, const State *caller, u32 callee);
bool stores_result_of_check(Solver *solver, const State *state, Value address, Value value);
/* Whether a variable holds answers, or the function that reads it asks and so may be filling it.
 * Unfollowed calls are taken to leave it alone, since detection makes many between its stores. */
bool may_be_flag(const Solver *solver, u32 variable);
/* `untaken` is what the other side of the check would have made of `taken`. */
void mark_registers_chosen_by_check(State *taken, const State *untaken);
/* The source of what tells this path from another that it joins. */
int source_of_choice(const Solver *solver, const State *state);
/* What is loaded from an address that an answer has chosen. */
Value entry_chosen_by_check(Value address, Value entry);
Value result_of_separate_call(const Solver *solver, u32 callee);
Value result_of_unknown_call(const Solver *solver, Value target);

/* Floating point is not worked out, so past a check it may be how the result is carried on. */
static inline int source_of_vector_result(const State *state) {
    return state->is_past_own_check ? FROM_ELSEWHERE : FROM_MEMORY;
}

/* Of a function of the system that has no result of its own modelled. */
static inline Value result_of_system_call(const Solver *solver) {
    return unknown(solver->checks.has_hidden_checks ? FROM_ELSEWHERE : FROM_INPUT);
}

/* Around the stores to variables that a finished path leaves. Pass the one's result to the other.
 */
u8 begin_stores_of_path(Solver *solver, const State *state);
void end_stores_of_path(Solver *solver, u8 usual_source);

/* A finished path has left this value in a variable. */
void note_installed(Solver *solver, const State *state, Value value);

/* How surely escaped addresses are used. */

/* Of an address that has been through memory whose writers are not all known. */
static inline int untracked_level(const Solver *solver) {
    return level_past(solver->checks.untracked_source);
}

/* Of what is passed to another library. Given a kernel and a plain function, it may pick one. */
int level_of_foreign_arguments(const Solver *solver, const State *state);

/* Of the arguments of a call, whose target is one of the functions of this level. If a check may
 * have chosen that, a register may merely be left with the address of the table of all of them. */
static inline int level_of_arguments(Value target, int level) {
    return target.points_to ? min_int(level, level_past(max_int(target.source, FROM_MEMORY)))
                            : level;
}

/* Of an address that other code can get at, but may never be meant to: a register that may be no
 * argument, or a neighbour on the stack. Past a check, it may be the kernel that was not chosen. */
static inline int level_of_possible_leftover(const State *state, int level) {
    return state->is_past_check && level < LEVEL_REACHED ? LEVEL_PRESUMED : level;
}

#endif
