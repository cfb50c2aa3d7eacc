/* Picking rows of a table, of which Python could look at only some ten million a second. */
#ifndef CPUGATE_PYTHON_ROWS_H
#define CPUGATE_PYTHON_ROWS_H

#include "python/tables.h"

/* _engine.pyi describes it. */
PyObject *indices_within(PyObject *module, PyObject *arguments);

#endif
