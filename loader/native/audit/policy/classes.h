/* A dispatcher mostly chooses which class to make an object of, and does not make one to leave it
 * unused. So such a class's methods are reached, whatever the heap holds. */
#ifndef CPUGATE_POLICY_CLASSES_H
#define CPUGATE_POLICY_CLASSES_H

#include "solver/solver.h"

/* A path stores an address where it is not followed. It may be making an object. */
void note_stored_address(Solver *solver, const State *state, Value place, Value address);

/* A function has been evaluated, and may have made objects. */
void note_end_of_maker(Solver *solver, const Frame *frame);

/* Once all else is evaluated: requests those classes' methods. Says whether it has requested any.
 */
bool request_made_classes(Solver *solver);

#endif
