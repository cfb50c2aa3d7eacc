/* Building a function's control-flow graph, by following its branches from its entry. */
#ifndef CPUGATE_FLOW_BUILDER_H
#define CPUGATE_FLOW_BUILDER_H

#include "flow/graph.h"
#include "program/program.h"

/* An instruction, whose operations are in the builder's `ops`. */
typedef struct {
    u64 address;
    u64 target;
    u32 first_op;
    u8 length;
    u8 flow;
    u8 condition;
    u8 via;
} Lifted;

/* Instructions that were lifted one after the other, as a range of the builder's `lifted`. */
typedef struct {
    u64 address;
    u32 first;
    u32 stop;
} Run;

/* A jump whose table was read. Its cases are a range of the builder's `cases`. */
typedef struct {
    u64 address;
    u32 first_case;
    u32 stop;
} Switch;

/* The arrays are scratch space, which serves one function after another. */
typedef struct {
    Program *program;
    Traits lacking; /* an instruction with one of these gets an OP_USE */
    u64 entry;

    /* Filled by `discover_code`. */
    ARRAY(Lifted) lifted;
    ARRAY(Op) ops;
    ARRAY(Run) runs;
    Addresses leaders; /* where blocks start, in the order in which they were found */
    size_t leaders_followed;
    Addresses indirect_targets;
    ARRAY(Switch) switches;
    Addresses cases;
    u64 latest_address[REGISTER_COUNT]; /* that an instruction has put in each register */
    u64 table_entries_left;             /* so that many jumps through one table stay cheap */

    ARRAY(Block) blocks; /* by address */
    Indices postorder;
    Indices rank;
    Indices stack;
    bool has_indirect_jump; /* whose table, if it has one, was not read */
} Builder;

Graph *build_graph(Builder *builder, u32 node);
void free_builder(Builder *builder);

/* The first step of `build_graph`. It sets MARK_DECODED and MARK_START, and sorts the runs. */
void discover_code(Builder *builder, u32 node);

/* Reads the table of the indirect jump that was lifted last. If there is one, it adds a switch. */
bool read_jump_table(Builder *builder);

#endif
