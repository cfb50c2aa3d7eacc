/* Call chains, which a report gives as the way to an instruction.
 *
 * A chain is a list of nodes, from the last callee back to the first caller.
 */
#ifndef CPUGATE_SOLVER_CHAINS_H
#define CPUGATE_SOLVER_CHAINS_H

#include "solver/solver.h"

/* A chain from start-up ends in an item that has this bit, and an index into `chain_starts`. */
#define CHAIN_START 0x80000000u

/* The calls that lead to the function being evaluated. */
u32 current_chain(Solver *solver);

/* What is evaluated from now on was called through `chain`. */
void set_outer_chain(Solver *solver, u32 chain);

/* The start-up code that is evaluated from now on was started by this root. */
void start_chains_at(Solver *solver, Root root);

#endif
