/* Objects on the heap that hold flags, and that a variable points to: `cpu = detect();`.
 *
 * A path's heap ends with its call. Such an object is kept, under the name of its variable, so that
 * later calls find the target's own values in it. What is kept never changes. Once a path finds
 * that it should, the variable's pointer is no longer known.
 */
#ifndef CPUGATE_SOLVER_OBJECTS_H
#define CPUGATE_SOLVER_OBJECTS_H

#include "solver/solver.h"

/* A word of the image that a finished path has written, as later calls are to see it. */
Word with_kept_object(Solver *solver, const State *state, Word variable);

/* The word at this address, with the bytes that are kept as its `answers`; NULL if none is. */
const Word *kept_word(const Solver *solver, Value address);

/* A path stores within one word of the heap. */
void note_store_to_object(Solver *solver, Value address, int size, Value value);

/* Code that is not followed may change the object at this address, if it is a kept one. */
void give_up_object(Solver *solver, Value address);

#endif
