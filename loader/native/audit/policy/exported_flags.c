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

/* `bytes` has a bit for each that is to be a reply. */
static void add_replies(Solver *solver, const Word *word, int bytes, bool is_at_load) {
    for (int byte = 0; byte < 8; byte++) {
        u64 address = address_of_key(word->key) + (u64)byte;
        u32 variable = has_bit((u64)bytes, byte) ? exported_variable_at(solver, address) : NO_NODE;
        if (variable == NO_NODE) {
            continue;
        }
        Value value = read_bytes(word, byte, 1);
        u64 start = node_start(solver->program, variable);
        Reply reply = {
            .export = start,
            .argument = FIRST_VARIABLE_BYTE + (address - start),
            .answer = {value.bits, value.is_answer ? value.known & 0xFF : 0},
            .is_sure = is_at_load && is_set_only_at_load(solver, variable) &&
                       is_set_only_at_load(solver, node_at(solver->program, address)),
        };
        PUSH(solver->allocator, solver->survey.replies, reply);
    }
}

void add_variables_set_at_load(Solver *solver) {
    for (size_t index = 0; index < solver->globals.words.count; index++) {
        const Word *word = &solver->globals.words.items[index].now;
        add_replies(solver, word, word->answers, true);
    }
}

/* Another file may read the variable before this call is made, or afterwards. */
void add_variables_set_by_call(Solver *solver, const State *after) {
    for (u32 index = 0; index < after->word_count; index++) {
        Word either = after->words[index];
        if (space_of_key(either.key) != SPACE_IMAGE) {
            continue;
        }
        Word before = global_word(solver, address_of_key(either.key));
        join_words(&solver->domain, &either, &before, FROM_CPU, false);
        add_replies(solver, &either, after->words[index].written, false);
    }
}

static bool has_unseen_writer(const Solver *solver, const Reply *reply) {
    u32 variable = node_at(solver->program, reply->export);
    u32 field = node_at(solver->program, reply->export + (reply->argument - FIRST_VARIABLE_BYTE));
    Edges edges = edges_to(solver->program, field);
    for (u32 index = 0; index < edges.count; index++) {
        Edge edge = edges.items[index];
        if (edge.kind == EDGE_STORE && !solver->nodes[edge.node].runs.is_evaluated) {
            return true;
        }
    }
    return solver->nodes[variable].variable.will_be_clobbered;
}

void forget_variables_of_unseen_writers(Solver *solver) {
    for (size_t index = 0; index < solver->survey.replies.count; index++) {
        Reply *reply = &solver->survey.replies.items[index];
        if (reply->argument >= FIRST_VARIABLE_BYTE && reply->argument != ANY_ARGUMENT &&
            has_unseen_writer(solver, reply)) {
            reply->answer = (Answer){0, 0};
        }
    }
}
