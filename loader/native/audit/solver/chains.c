#include "solver/chains.h"

u32 current_chain(Solver *solver) {
    for (int depth = 1; depth <= solver->depth; depth++) {
        Frame *frame = &solver->frames[depth];
        if (!frame->chain) {
            frame->chain = prepend(solver, frame->node, solver->frames[depth - 1].chain);
        }
    }
    return current_frame(solver)->chain;
}

void set_outer_chain(Solver *solver, u32 chain) {
    solver->frames[0].chain = chain;
}

void start_chains_at(Solver *solver, Root root) {
    u32 index = (u32)solver->chain_starts.count;
    PUSH(solver->allocator, solver->chain_starts, root);
    solver->start_up_chain = prepend(solver, CHAIN_START | index, 0);
    set_outer_chain(solver, solver->start_up_chain);
}
