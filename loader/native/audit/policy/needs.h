/* What counts as a use of a lacking instruction, and how sure each is. evaluation.py and reach.py
 * make needs of the witnesses that are kept here. */
#ifndef CPUGATE_POLICY_NEEDS_H
#define CPUGATE_POLICY_NEEDS_H

#include "solver/solver.h"

/* The lowest level at which a use is a need, as far as is known yet. */
static inline int firm_level(const Solver *solver) {
    return solver->checks.has_leaked ? LEVEL_REACHED : LEVEL_INDIRECT;
}

static inline bool is_firm(const Solver *solver, int level) {
    return level >= firm_level(solver);
}

/* Whether the CPU can't run the file, whatever else is found. */
static inline bool has_settled_need(const Solver *solver) {
    return share_a_trait(solver->needs.settled, solver->lacking);
}

/* Whether a function has a lacking feature besides these. */
bool lacks_beyond(const Solver *solver, u32 node, Traits known);

/* A path has met the lacking instruction at this address. */
void note_use(Solver *solver, const State *state, u64 address);

/* Any of a function's lacking instructions may run, as surely as the solver's way says. */
void note_unfollowed_uses(Solver *solver, u32 node);

/* Start-up has checked the CPU and failed, so no use that is found from now on is a need. */
void note_refusal_to_load(Solver *solver);

/* At the end: marks the functions that are right behind a closed check. */
void mark_guarded(Solver *solver);

/* At the end: presumes the uses in live code that no path met, and that no check accounts for. */
void presume_unexplained_uses(Solver *solver);

#endif
