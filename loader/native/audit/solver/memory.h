/* Loads and stores through any kind of address, and what follows when an address escapes. */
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

/* Stores unknown bytes from this source. */
void overwrite(Solver *solver, State *state, Value address, u64 size, int source);

/* Flags on the heap, or in another library, may now be changed unseen through this address. */
void lose_track_of(Solver *solver, State *state, Value address);

/* Code that is not followed gets this value: it may call it, or read and write through it. What
 * the value leads to is requested at no more than `level`. */
void escape(Solver *solver, State *state, Value value, int level);

#endif
