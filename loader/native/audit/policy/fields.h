/* Answers that are kept in objects on the heap. Such a field is known by its offset alone.
 *
 * The survey finds these flags beforehand. What depends on a load from one is presumed guarded, and
 * the rest of the heap is not. A mask of features that goes to an installer of kernels gets the
 * target's value.
 */
#ifndef CPUGATE_POLICY_FIELDS_H
#define CPUGATE_POLICY_FIELDS_H

#include "solver/solver.h"

void add_field_byte(Solver *solver, u32 offset, FieldByte byte);

/* A path has stored an answer at an address that no state has a word for, or on the heap. */
void store_answer_in_field(Solver *solver, Value address, int size, Value answer);

/* A bit for each byte of the word at this offset that is a flag's. */
int flag_bytes_of_word(const Solver *solver, u32 offset);

/* Whether a load is of a flag whose object has not been made yet. No call goes on past that. */
bool loads_flag_through_null(const Solver *solver, Value address);

/* What a load gives. `loaded` is that without regard to the flags. */
Value load_from_field(Solver *solver, State *state, Site site, Value address, Value loaded);

/* A flag may be read as an array's element, or at another offset in an object within another. So
 * what the heap decides may be a check all the same, if it picks the way to a kernel. */
void note_branch_on_heap(Solver *solver, Graph *graph, u32 branch);
void note_switch_on_heap(Solver *solver);
void note_pointer_picked_by_heap(Solver *solver, PointsTo candidates);

/* At the end, once it is known what is live: looks for loads in code that was not evaluated. */
void find_unseen_readers(Solver *solver);

#endif
