/* Immediate post-dominators: the first block that every path from a given block passes. */
#ifndef CPUGATE_FLOW_POST_DOMINATORS_H
#define CPUGATE_FLOW_POST_DOMINATORS_H

#include "base/containers.h"
#include "flow/graph.h"

typedef struct {
    u32 block;
    u32 next_predecessor; /* an index into `predecessors` */
} SearchFrame;

/* Scratch space, which serves one graph after another. */
typedef struct {
    Allocator *allocator;
    Indices predecessors; /* those of a block start at its entry in `first_predecessor` */
    Indices first_predecessor;
    ARRAY(SearchFrame) stack;
    Indices postorder; /* of the reversed graph */
    Indices rank;      /* each block's place in `postorder` */
    Indices post_dominators;
    u64 moves; /* that the current graph has cost */
} PostDominatorFinder;

/* Gives `block_count` for the function's exit, and NO_BLOCK if no such path leaves the block. */
u32 post_dominator(PostDominatorFinder *finder, Graph *graph, u32 block, PathSet paths);

void free_post_dominator_finder(PostDominatorFinder *finder);

#endif
