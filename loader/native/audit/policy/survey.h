/* A short evaluation before the real one, outwards from the code that asks the CPU. It finds the
 * answers that the file keeps in fields, and those that its exports return to other files. */
#ifndef CPUGATE_POLICY_SURVEY_H
#define CPUGATE_POLICY_SURVEY_H

#include "solver/solver.h"

/* Of a store to an array's element, or to an object within another. No field lies so far in. */
enum {
    NO_OFFSET = INT32_MAX
};

/* Fills the `stores` and the `replies` of the solver's survey. */
void survey_answers(Solver *solver);

/* A path of the survey has stored an answer in a field. */
void note_surveyed_store(Solver *solver, Value field, u32 offset, int size, Value answer);

/* A path has read a variable, in the survey or not. */
void note_surveyed_read(Solver *solver, u32 variable);

#endif
