/* Loads and stores through any kind of address. */
#ifndef CPUGATE_SOLVER_MEMORY_H
#define CPUGATE_SOLVER_MEMORY_H

#include "solver/solver.h"

#define UNKNOWN_SIZE UINT64_MAX

/* Sizes are in bytes, and at most 8. */
Value load(Solver *solver, State *state, Value address, int size);
void store(Solver *solver, State *state, Value address, int size, Value value);

/* `count` units of `unit` bytes each. */
void fill_memory(Solver *solver, State *state, Value address, Value count, int unit, Value value);
void copy_memory(Solver *solver, State *state, Value to, Value from, Value count, int unit);

/* Like memcmp, or like strncmp, as code uses them on a vendor's name. */
Value compare_memory(Solver *solver, State *state, Value first, Value second, Value count,
                     bool stops_at_nul);

/* Stores unknown bytes from this source. */
void overwrite(Solver *solver, State *state, Value address, u64 size, int source);

/* Where an object on the stack ends is not known, so it may take up the rest of its frame. */
KeyRange rest_of_frame(const Solver *solver, u64 address);

#endif
