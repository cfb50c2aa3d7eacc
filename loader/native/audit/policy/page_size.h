/* Whether start-up refuses large pages, as an allocator does that was built for small ones. */
#ifndef CPUGATE_POLICY_PAGE_SIZE_H
#define CPUGATE_POLICY_PAGE_SIZE_H

#include "solver/solver.h"

typedef struct {
    u64 function; /* that refuses; 0 if none does */
    u64 largest_page;
} PageLimit;

/* A whole evaluation, in place of `evaluate_roots`. */
PageLimit find_page_limit(Solver *solver);

/* The result of a call that asks for the page size; `otherwise`, if no size is being tried. */
Value page_size_or(const Solver *solver, Value otherwise);

/* A path makes a call. Says whether that asks for the page size, though it is of no import. */
bool note_call_for_page_size(Solver *solver, const State *state);

#endif
