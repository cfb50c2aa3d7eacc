/* The target's answers to questions about the CPU. answers.py makes the table of them. */
#ifndef CPUGATE_MODELS_QUESTIONS_H
#define CPUGATE_MODELS_QUESTIONS_H

#include "solver/solver.h"

/* A question is a number. For CPUID it packs the leaf, the subleaf and the index of a register. */
enum {
    CPUID_LEAF_SHIFT = 16,
    CPUID_SUBLEAF_SHIFT = 8,
    CPUID_ANY_SUBLEAF = 0xFF, /* for a leaf that has no subleaves */
};

/* For another library's function it packs the index of the import, and the first argument. For
 * its variable, the offset of a byte past FIRST_VARIABLE_BYTE takes the argument's place. */
enum {
    IMPORT_SHIFT = 16,
    FIRST_VARIABLE_BYTE = 0x8000,
    ANY_ARGUMENT = 0xFFFF
};

/* The question for a name, such as sysctlbyname takes. */
u64 question_of_name(const char *name, size_t length);

void add_answer(Solver *solver, u64 kind, u64 question, Answer answer);

/* What the table does not hold is unknown, and from the CPU. */
Value ask(const Solver *solver, QuestionKind kind, u64 question);

Value ask_library(const Solver *solver, u64 import, Value argument);
Value ask_variable(const Solver *solver, u64 import, u64 offset, int size);

void run_cpuid(Solver *solver, State *state);

/* Sets the arguments that glibc gives to an ifunc resolver. */
void pass_resolver_arguments(Solver *solver, State *state);

#endif
