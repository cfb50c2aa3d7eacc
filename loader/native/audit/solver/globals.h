/* The file's variables, as they stand between calls.
 *
 * Initialisers change them at once. What a call stores waits until `apply_pending_stores`, so that
 * every entry point is evaluated as the first call of the process, and then again as a later one.
 */
#ifndef CPUGATE_SOLVER_GLOBALS_H
#define CPUGATE_SOLVER_GLOBALS_H

#include "solver/solver.h"

/* As the loader leaves it. */
Word initial_word(const Program *program, u64 address);

/* The word that starts at an address. */
Word global_word(Solver *solver, u64 address);

/* The bytes must lie within one word. */
Value load_global(Solver *solver, const State *state, u64 address, int size);

/* A path has stored this value, and then made a call that may have replaced it. */
Value reload_global(Solver *solver, const State *state, u64 address, int size, Value stored);

/* A list of the functions to evaluate again when something changes; the current one joins it. */
void add_reader(Solver *solver, u32 *readers);
void wake_readers(Solver *solver, u32 *readers);

/* Each stores the bytes of a word of the image that are marked as written. */
void store_global_now(Solver *solver, const Word *word);
void store_global_later(Solver *solver, const Word *word);

/* A callee that is evaluated separately finds what this path has stored, though the path may
 * replace that afterwards, or never return. */
void publish_stores(Solver *solver, const State *state);

/* Code that is not followed may write to this object. That waits like a store. */
void clobber(Solver *solver, u32 node);

/* Says whether there were any. */
bool apply_pending_stores(Solver *solver);

#endif
