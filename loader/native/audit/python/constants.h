/* The numbers that Python shares with the engine. It takes them from here, and spells none. */
#ifndef CPUGATE_PYTHON_CONSTANTS_H
#define CPUGATE_PYTHON_CONSTANTS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Gives -1, with an exception set, if it fails. */
int add_constants(PyObject *module);

#endif
