/* What Python gets back. Each function gives a new reference, or NULL with an exception set. */
#ifndef CPUGATE_PYTHON_RESULTS_H
#define CPUGATE_PYTHON_RESULTS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "solver/solver.h"

/* An evaluation gives a byte for each function: the level of its uses, and flags. */
enum {
    FUNCTION_LEVEL_MASK = 7,
    FUNCTION_IS_LIVE = 8,
    FUNCTION_SAYS_NO = 16,
    FUNCTION_IS_GUARDED = 32
};

/* _engine.pyi describes these, as Code's `functions`, `functions_taken`, `evaluate` and `survey`.
 */
PyObject *function_tables(const Program *program);
PyObject *functions_taken_by(const Program *program, u64 address);
PyObject *evaluation_results(const Solver *solver);
PyObject *survey_results(const Solver *solver);

/* Takes over a new table that was made with room for more rows, and ends it at `stop`. */
PyObject *cut_at(PyObject *table, const char *stop);

/* Appends a new reference, which may be NULL, and releases it. Says whether that worked. */
bool append_new(PyObject *list, PyObject *item);

#endif
