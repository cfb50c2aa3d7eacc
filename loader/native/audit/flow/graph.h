/* A function's control-flow graph. */
#ifndef CPUGATE_FLOW_GRAPH_H
#define CPUGATE_FLOW_GRAPH_H

#include "arch/instruction.h"

#define NO_BLOCK UINT32_MAX

/* The paths that count for a post-dominator. One that traps or aborts does not return. */
typedef enum {
    ALL_PATHS,
    RETURNING_PATHS,
    PATH_SET_COUNT
} PathSet;

/* A block has two successors at most. So a switch's `taken` is its first case, and its `next`
 * starts a list of empty blocks, of FLOW_MORE_CASES, whose `taken` are the others. No path enters
 * those. */
typedef struct {
    u64 address;
    u32 first_op;
    u32 op_count;
    u32 next;  /* the block that it falls through to, or NO_BLOCK */
    u32 taken; /* the block that it jumps or branches to, or NO_BLOCK */
    u32 post_dominator[PATH_SET_COUNT];
    u8 flow; /* this and the next two are those of its last instruction */
    u8 condition;
    u8 via;
    bool is_loop_head;
    bool is_indirect_target; /* only an exception, or a table that was not read, leads to it */
} Block;

/* Blocks are in reverse postorder, so that all paths to a block come before it, loops aside. The
 * first is the entry. The graph is one allocation, which `free` releases. */
typedef struct {
    u32 block_count;
    bool has_indirect_jump;
    bool has_indirect_targets;
    bool has_post_dominators[PATH_SET_COUNT];
    Block *blocks;
    Op *ops;
    size_t bytes;
} Graph;

static inline const Op *block_ops(const Graph *graph, const Block *block) {
    return graph->ops + block->first_op;
}

/* Where an operation stands. */
typedef struct {
    Graph *graph;
    u32 block;
    u32 op; /* within the block */
} Site;

static inline const Op *op_at(Site site) {
    return block_ops(site.graph, &site.graph->blocks[site.block]) + site.op;
}

static inline bool has_successor(const Block *block) {
    return block->next != NO_BLOCK || block->taken != NO_BLOCK;
}

static inline bool has_op(const Graph *graph, const Block *block, OpCode code) {
    const Op *ops = block_ops(graph, block);
    for (u32 index = 0; index < block->op_count; index++) {
        if (ops[index].code == code) {
            return true;
        }
    }
    return false;
}

#endif
