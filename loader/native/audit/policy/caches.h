/* Variables that keep an answer from the first call on. A path that has not filled one is mostly
 * taken to have found it filled. */
#ifndef CPUGATE_POLICY_CACHES_H
#define CPUGATE_POLICY_CACHES_H

#include "solver/solver.h"

/* Whether an answer that a path of this level stores in a variable is there for all paths. */
static inline bool is_taken_for_initialiser(const Solver *solver, int level) {
    return level >= (solver->phase == PHASE_AT_LOAD ? LEVEL_INDIRECT : LEVEL_REACHED);
}

/* The frame's function returns. If it has asked the CPU, it may have kept the answer for others. */
void note_filled_caches(Solver *solver, const Frame *frame);

/* Before two paths join. `level` is that of the path with the word `stored`. */
void assume_initialised(const Solver *solver, Word *unstored, const Word *stored, int level);

#endif
