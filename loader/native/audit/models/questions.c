#include "models/questions.h"

#include "arch/x86/registers.h"
#include "solver/fixpoint.h"
#include "solver/memory.h"

enum {
    QUESTION_KIND_BITS = 3,
    NAME_HASH_BITS = 56,
    NAME_HASH_BASE = 257
};

u64 question_of_name(const char *name, size_t length) {
    u64 hash = 0;
    for (size_t index = 0; index < length; index++) {
        hash = hash * NAME_HASH_BASE + (u8)name[index];
    }
    return hash & low_bits(NAME_HASH_BITS);
}

static u64 key_of_question(u64 kind, u64 question) {
    return question << QUESTION_KIND_BITS | kind;
}

void add_answer(Solver *solver, u64 kind, u64 question, Answer answer) {
    Models *models = &solver->models;
    u32 index = (u32)models->answers.count;
    PUSH(solver->allocator, models->answers, answer);
    map_set(solver->allocator, &models->answer_of_question, key_of_question(kind, question), index);
}

static const Answer *find_answer(const Solver *solver, QuestionKind kind, u64 question) {
    const u32 *index =
        map_find(&solver->models.answer_of_question, key_of_question(kind, question));
    return index ? &solver->models.answers.items[*index] : NULL;
}

Value ask(const Solver *solver, QuestionKind kind, u64 question) {
    const Answer *answer = find_answer(solver, kind, question);
    Value value = {.is_answer = true};
    if (answer) {
        value.bits = answer->bits & answer->known;
        value.known = answer->known;
    }
    value.source = is_known(value) ? FROM_INPUT : FROM_CPU;
    return value;
}

Value ask_library(const Solver *solver, u64 import, Value argument) {
    u64 of_import = import << IMPORT_SHIFT;
    if (is_number(argument) && argument.bits < FIRST_VARIABLE_BYTE &&
        find_answer(solver, ASK_LIBRARY, of_import | argument.bits)) {
        return ask(solver, ASK_LIBRARY, of_import | argument.bits);
    }
    return ask(solver, ASK_LIBRARY, of_import | ANY_ARGUMENT);
}

Value ask_variable(const Solver *solver, u64 import, u64 offset, int size) {
    Value value = unknown(FROM_CPU);
    for (int index = 0; index < size && offset + (u64)index < MAX_EXPORTED_FLAG_BYTES; index++) {
        u64 question = import << IMPORT_SHIFT | (FIRST_VARIABLE_BYTE + offset + (u64)index);
        const Answer *byte = find_answer(solver, ASK_LIBRARY, question);
        if (byte) {
            value.bits |= (byte->bits & byte->known & 0xFF) << (8 * index);
            value.known |= (byte->known & 0xFF) << (8 * index);
            value.is_answer = true;
        }
    }
    /* The variable's other fields are like any other library's. */
    if (!value.is_answer) {
        return unknown(FROM_ELSEWHERE);
    }
    value.source = is_known(value) ? FROM_INPUT : FROM_CPU;
    return value;
}

/* The question for EAX. An unknown leaf or subleaf gives one that the table does not hold. */
static u64 cpuid_question(const Solver *solver, Value leaf, Value subleaf) {
    if (!is_number(leaf)) {
        return 0;
    }
    u64 of_leaf = leaf.bits << CPUID_LEAF_SHIFT;
    u64 of_any_subleaf = of_leaf | CPUID_ANY_SUBLEAF << CPUID_SUBLEAF_SHIFT;
    if (find_answer(solver, ASK_CPUID, of_any_subleaf)) {
        return of_any_subleaf;
    }
    if (!is_number(subleaf) || subleaf.bits >= CPUID_ANY_SUBLEAF) {
        return of_any_subleaf;
    }
    return of_leaf | subleaf.bits << CPUID_SUBLEAF_SHIFT;
}

void run_cpuid(Solver *solver, State *state) {
    static const u8 OUTPUTS[] = {RAX, RBX, RCX, RDX};
    const Domain *domain = &solver->domain;
    Value leaf = truncated(domain, state->registers[RAX], 4);
    Value subleaf = truncated(domain, state->registers[RCX], 4);
    u64 question = cpuid_question(solver, leaf, subleaf);
    for (u64 index = 0; index < COUNT_OF(OUTPUTS); index++) {
        state->registers[OUTPUTS[index]] =
            truncated(domain, ask(solver, ASK_CPUID, question | index), 4);
    }
}

/* From <sys/ifunc.h>: AT_HWCAP with a flag, and a pointer to {its own size, AT_HWCAP, AT_HWCAP2}.
 */
void pass_resolver_arguments(Solver *solver, State *state) {
    enum {
        AUXV_HWCAP = 16,
        AUXV_HWCAP2 = 26,
        HAS_SECOND_ARGUMENT_BIT = 62
    };
    if (!solver->architecture->resolvers_get_hwcaps) {
        return;
    }
    Value hwcap = ask(solver, ASK_AUXV, AUXV_HWCAP);
    Value flag = number((u64)1 << HAS_SECOND_ARGUMENT_BIT);
    set_argument(solver, state, 0, calculate(&solver->domain, OP_OR, 8, hwcap, flag, NULL));

    Value structure = address_in(SPACE_STACK, STACK_TOP + STACK_ARGUMENT_BYTES);
    set_argument(solver, state, 1, structure);
    Value fields[] = {number(3 * 8), hwcap, ask(solver, ASK_AUXV, AUXV_HWCAP2)};
    for (u64 index = 0; index < COUNT_OF(fields); index++) {
        store(solver, state, plus_offset(structure, 8 * index), 8, fields[index]);
    }
}
