#include "policy/exported_flags.h"

#include "models/questions.h"
#include "solver/globals.h"

/* The exported variable that has this byte, or NO_NODE. Its fields may be nodes of their own. */
static u32 exported_variable_at(const Solver *solver, u64 address) {
    const Program *program = solver->program;
    u32 node = node_at(program, address);
    while (node != NO_NODE && address - node_start(program, node) < MAX_EXPORTED_FLAG_BYTES) {
        if (solver->relevance[node].is_export) {
            return node;
        }
        node = node && node_of(program, node)->is_field ? node - 1 : NO_NODE;
    }
    return NO_NODE;
}

/* Whether only start-up names a variable, other than to read it. */
static bool is_set_only_at_load(const Solver *solver, u32 variable) {
    Edges edges = edges_to(solver->program, variable);
    for (u32 index = 0; index < edges.count; index++) {
        Edge edge = edges.items[index];
        bool may_write = edge.kind != EDGE_LOAD && node_of(solver->program, edge.node)->is_code;
        if (may_write && !solver->nodes[edge.node].surveying.has_run_at_load) {
            return false;
        }
    }
    return true;
}

static void add_replies_of_word(Solver *solver, const Word *word, bool is_at_load) {
    for (int byte = 0; byte < 8; byte++) {
        u64 address = address_of_key(word->key) + (u64)byte;
        u32 variable =
            has_bit(word->answers, byte) ? exported_variable_at(solver, address) : NO_NODE;
        if (variable == NO_NODE) {
            continue;
        }
        Value value = read_bytes(word, byte, 1);
        u64 start = node_start(solver->program, variable);
        Reply reply = {
            .export = start,
            .argument = FIRST_VARIABLE_BYTE + (address - start),
            .answer = {value.bits, value.known & 0xFF},
            .is_sure = is_at_load && is_set_only_at_load(solver, variable) &&
                       is_set_only_at_load(solver, node_at(solver->program, address)),
        };
        PUSH(solver->allocator, solver->survey.replies, reply);
    }
}

/* Another file may read the variable before it makes this call, or afterwards. */
static void add_replies_of_store(Solver *solver, Word stored) {
    if (space_of_key(stored.key) == SPACE_IMAGE && (stored.answers & stored.written)) {
        Word before = global_word(solver, address_of_key(stored.key));
        join_words(&solver->domain, &stored, &before, FROM_CPU, false);
        stored.answers &= stored.written;
        add_replies_of_word(solver, &stored, false);
    }
}

void add_variables_set_at_load(Solver *solver) {
    for (size_t index = 0; index < solver->globals.words.count; index++) {
        add_replies_of_word(solver, &solver->globals.words.items[index].now, true);
    }
}

void add_variables_set_by_call(Solver *solver, const State *after) {
    for (u32 index = 0; index < after->word_count; index++) {
        add_replies_of_store(solver, after->words[index]);
    }
}
