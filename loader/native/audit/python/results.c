#include "python/results.h"

#include "policy/needs.h"
#include "policy/roots.h"
#include "solver/chains.h"

bool append_new(PyObject *list, PyObject *item) {
    bool is_added = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return is_added;
}

PyObject *cut_at(PyObject *table, const char *stop) {
    Py_ssize_t size = stop - PyBytes_AS_STRING(table);
    return _PyBytes_Resize(&table, size) == 0 ? table : NULL;
}

static bool append_address(PyObject *list, u64 address) {
    return append_new(list, PyLong_FromUnsignedLongLong(address));
}

/* Bytes with room for `row_size` of them for each function. */
static PyObject *new_function_table(const Program *program, size_t row_size) {
    size_t count = 0;
    for (u32 node = 0; node < node_count(program); node++) {
        if (is_function(program, node)) {
            count++;
        }
    }
    return PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * row_size));
}

PyObject *function_tables(const Program *program) {
    struct {
        u64 start;
        u64 size;
        u64 traits;
    } row;
    PyObject *table = new_function_table(program, sizeof row);
    if (!table) {
        return NULL;
    }
    char *next = PyBytes_AS_STRING(table);
    for (u32 node = 0; node < node_count(program); node++) {
        if (!is_function(program, node)) {
            continue;
        }
        row.start = node_start(program, node);
        row.size = node_size(program, node);
        row.traits = node_of(program, node)->traits;
        memcpy(next, &row, sizeof row);
        next += sizeof row;
    }
    Py_ssize_t trait_bytes = (Py_ssize_t)(program->trait_sets.count * sizeof(Traits));
    return Py_BuildValue("Ny#", table, (const char *)program->trait_sets.items, trait_bytes);
}

PyObject *functions_taken_by(const Program *program, u64 address) {
    PyObject *found = PyList_New(0);
    u32 node = node_at(program, address);
    if (!found || node == NO_NODE) {
        return found;
    }
    Edges edges = edges_from(program, node);
    for (u32 index = 0; index < edges.count; index++) {
        Edge edge = edges.items[index];
        bool is_taken = edge.kind == EDGE_ADDRESS || edge.kind == EDGE_JUMP;
        if (is_taken && is_function(program, edge.node) &&
            !append_address(found, node_start(program, edge.node))) {
            Py_DECREF(found);
            return NULL;
        }
    }
    return found;
}

/* The addresses of a chain's functions. If the chain is from start-up, `root` gets its start. */
static PyObject *calls_of(const Solver *solver, u32 chain, Root *root) {
    PyObject *calls = PyList_New(0);
    for (u32 link = chain; calls && link; link = solver->links.items[link].next) {
        u32 item = solver->links.items[link].item;
        if (item & CHAIN_START) {
            *root = solver->chain_starts.items[item & ~CHAIN_START];
        } else if (!append_address(calls, node_start(solver->program, item))) {
            Py_CLEAR(calls);
        }
    }
    return calls;
}

/* Appends a row if there is such a witness. Says whether all went well. */
static bool append_witness(PyObject *rows, const Solver *solver, int trait, int phase, int level) {
    const Witness *witness = &solver->needs.witnesses[trait][phase][level];
    if (!witness->address) {
        return true;
    }
    Root root = {ROOT_ENTRY, 0};
    PyObject *calls = calls_of(solver, witness->chain, &root);
    if (!calls) {
        return false;
    }
    PyObject *row = Py_BuildValue("iiiiKNN(iK)", trait, phase, level, witness->cause,
                                  (unsigned long long)witness->address, calls,
                                  PyBool_FromLong(witness->is_past_check), (int)root.kind,
                                  (unsigned long long)root.address);
    return append_new(rows, row);
}

static PyObject *witness_rows(const Solver *solver) {
    PyObject *rows = PyList_New(0);
    for (int trait = 0; trait < TRAIT_COUNT; trait++) {
        for (int phase = 0; phase < PHASE_COUNT; phase++) {
            for (int level = 0; level < LEVEL_COUNT; level++) {
                if (rows && !append_witness(rows, solver, trait, phase, level)) {
                    Py_CLEAR(rows);
                }
            }
        }
    }
    return rows;
}

static int state_of(const Solver *solver, u32 node) {
    const NodeFacts *facts = &solver->nodes[node];
    int state = facts->usage.level;
    if (solver->relevance[node].is_live) {
        state |= FUNCTION_IS_LIVE;
    }
    if (facts->checking.says_no) {
        state |= FUNCTION_SAYS_NO;
    }
    if (facts->usage.is_guarded) {
        state |= FUNCTION_IS_GUARDED;
    }
    return state;
}

static PyObject *function_states(const Solver *solver) {
    const Program *program = solver->program;
    PyObject *states = new_function_table(program, 1);
    char *next = states ? PyBytes_AS_STRING(states) : NULL;
    for (u32 node = 0; states && node < node_count(program); node++) {
        if (is_function(program, node)) {
            *next = (char)state_of(solver, node);
            next++;
        }
    }
    return states;
}

/* One number for each function with a lacking instruction, so that Python can count those alike. */
static PyObject *function_kinds(const Solver *solver) {
    const Program *program = solver->program;
    PyObject *kinds = new_function_table(program, sizeof(u64));
    if (!kinds) {
        return NULL;
    }
    char *next = PyBytes_AS_STRING(kinds);
    for (u32 node = 0; node < node_count(program); node++) {
        if (is_function(program, node) && has_lacking(solver, node)) {
            u64 traits = node_of(program, node)->traits;
            u64 kind =
                traits << 16 | (u64)state_of(solver, node) << 8 | solver->nodes[node].usage.cause;
            memcpy(next, &kind, sizeof kind);
            next += sizeof kind;
        }
    }
    return cut_at(kinds, next);
}

PyObject *evaluation_results(const Solver *solver) {
    PyObject *witnesses = witness_rows(solver);
    if (!witnesses) {
        return NULL;
    }
    return Py_BuildValue(
        "NNNiNNNK", witnesses, function_states(solver), function_kinds(solver), firm_level(solver),
        PyBool_FromLong(solver->checks.asks), PyBool_FromLong(solver->checks.passed > 0),
        PyBool_FromLong(solver->budget.is_exhausted), (unsigned long long)solver->budget.steps);
}

static PyObject *store_rows(const Survey *survey) {
    PyObject *rows = PyList_New(0);
    for (size_t index = 0; rows && index < survey->stores.count; index++) {
        FieldStore store = survey->stores.items[index];
        PyObject *row = Py_BuildValue("(IIi)(KK)", store.function, store.offset, store.size,
                                      (unsigned long long)store.answer.bits,
                                      (unsigned long long)store.answer.known);
        if (!append_new(rows, row)) {
            Py_CLEAR(rows);
        }
    }
    return rows;
}

static PyObject *reply_rows(const Survey *survey) {
    PyObject *rows = PyList_New(0);
    for (size_t index = 0; rows && index < survey->replies.count; index++) {
        Reply reply = survey->replies.items[index];
        PyObject *row =
            Py_BuildValue("(KK)(KKN)", (unsigned long long)reply.export,
                          (unsigned long long)reply.argument, (unsigned long long)reply.answer.bits,
                          (unsigned long long)reply.answer.known, PyBool_FromLong(reply.is_sure));
        if (!append_new(rows, row)) {
            Py_CLEAR(rows);
        }
    }
    return rows;
}

PyObject *survey_results(const Solver *solver) {
    PyObject *stores = store_rows(&solver->survey);
    return stores ? Py_BuildValue("NN", stores, reply_rows(&solver->survey)) : NULL;
}
