/* Reading what Python gives. A table is an array of 64-bit numbers, so many to a row. */
#ifndef CPUGATE_PYTHON_TABLES_H
#define CPUGATE_PYTHON_TABLES_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "solver/solver.h"

/* The last column of a pointer has its PointerKind, and a flag. */
enum {
    POINTER_KIND_MASK = 3,
    POINTER_IS_LINKAGE = 4
};

typedef struct {
    const char *bytes;
    Py_ssize_t size;
} Table;

/* The two arguments that the format "y#" fills. */
#define TABLE_FIELDS(table) &(table).bytes, &(table).size

/* Copies the next row to `row`, which has `size` bytes. False at the end of the table. */
static inline bool take_row(Table *table, void *row, size_t size) {
    if ((size_t)table->size < size) {
        return false;
    }
    memcpy(row, table->bytes, size);
    table->bytes += size;
    table->size -= (Py_ssize_t)size;
    return true;
}

typedef struct {
    u64 start;
    u64 size;
} FunctionRow;

typedef struct {
    u64 slot;
    u64 target;
    u64 kind;
} PointerRow;

/* _engine.pyi names their columns. */
typedef struct {
    Table segments;
    PyObject *contents; /* a tuple with the bytes of each segment */
    Table code;
    Table functions;
    Table pointers;
    Table imports;
    Table entries;
    Table boundaries;
    Table encodings;
    Table prerequisites;
} ProgramTables;

/* The tables come from an untrusted file. Absurd ones set ValueError, and fail the allocator. */
void read_program_tables(Program *program, const ProgramTables *tables);

void read_survey_tables(Solver *solver, Table roots, Table answers);
void read_solver_tables(Solver *solver, Table roots, Table answers, Table fields, Table guarded);

/* `complaints` are addresses within strings. */
void read_page_size_tables(Solver *solver, Table roots, Table complaints);

#endif
