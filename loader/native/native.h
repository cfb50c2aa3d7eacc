/* What the extension's files share. Each of them adds its own names to the module. */
#ifndef CPUGATE_NATIVE_H
#define CPUGATE_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "cpugate/plugin.h"

int add_hardware(PyObject *module);
int add_search(PyObject *module);
int add_opener(PyObject *module);
int add_binder(PyObject *module);
int add_callables(PyObject *module);

#define MESSAGE_CAPACITY 512

#endif
