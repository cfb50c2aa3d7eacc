/* The addresses that instructions name, as they are read in order. */
#ifndef CPUGATE_PROGRAM_REFERENCES_H
#define CPUGATE_PROGRAM_REFERENCES_H

#include "program/program.h"

typedef struct {
    u64 address;
    EdgeKind kind;
} Reference;

/* `held` starts as zeros. */
typedef struct {
    /* Where an address takes two instructions: the one that each register was last given. It is
     * kept plus one, since page 0 is a real page, and 0 stands for none. */
    u64 held[REGISTER_COUNT];
    Reference found[MAX_OPS + 1]; /* in the last instruction */
    int count;
} References;

void read_references(const Program *program, const Instruction *instruction,
                     References *references);

/* For code that is lifted already. An operation names one address at most. */
void find_references_of_op(const Program *program, const Op *op, References *references);

/* In a sweep, most instructions are lifted to nothing, so those are not even passed on. */
static inline void find_references(const Program *program, const Instruction *instruction,
                                   References *references) {
    references->count = 0;
    if (instruction->op_count || instruction->flow != FLOW_NEXT) {
        read_references(program, instruction, references);
    }
}

#endif
