/* A function's control-flow graph. */
#ifndef CPUGATE_FUNCTION_H
#define CPUGATE_FUNCTION_H

#include "program.h"

#define NO_BLOCK UINT32_MAX
enum { FLOW_TAIL_CALL = FLOW_TRAP + 1, FLOW_SWITCH };

typedef struct {
    u64 address;
    u32 first_op, op_count;
    u32 next, taken; /* the successors, or NO_BLOCK */
    /* The first block that every path from here passes: of all paths, and of those that return. */
    u32 meeting[2];
    u8 flow, condition, via;
    bool is_loop_head;
    bool is_orphan; /* only a jump table or an exception leads to it */
} Block;
enum { ALL_PATHS, RETURNING_PATHS };

/* Blocks are in reverse postorder, so that all paths to a block come before it, loops aside. */
typedef struct {
    u32 count; /* the first is the entry */
    bool has_switch, has_orphans, has_meetings[2];
    Block *blocks;
    Op *ops;
    size_t bytes;
} Function;

typedef struct {
    u64 address, target;
    u32 first_op;
    u8 length, flow, condition, via;
} Step;
typedef struct {
    u64 address;
    u32 first, stop;
} Run;

/* Memory that building one function after another uses again. */
typedef struct {
    ARRAY(Step) steps;
    ARRAY(Run) runs;
    ARRAY(Op) ops;
    ARRAY(u64) pending;
    ARRAY(Block) blocks;
    Numbers orphans, order, stack, rank, first_source, sources;
} Builder;

Function *build_function(Program *, Builder *, u32 node, Traits lacking);
u32 meeting_point(Program *, Builder *, Function *, u32 block, int paths);
void free_builder(Builder *);

#endif
