/* What the extension's files share. Each of them adds its own names to the module. */
#ifndef CPUGATE_NATIVE_H
#define CPUGATE_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "cpugate/plugin.h"

/* What one interpreter's copy of the module keeps. */
typedef struct {
    PyObject *argument_error, *kernel_error, *binder_type, *kernel_type;
    /* Set while any observer or limit exists. Returns whether a call must go through the dispatcher. */
    PyObject *call_check;
    PyObject *kept_check; /* owns that function, which another thread may still be calling */
    /* NumPy's array type, once seen. `ndarray` is set only if its ABI version is supported. */
    PyTypeObject *ndarray_seen, *ndarray;
} State;

/* Access to pointers that threads share; atomic in free-threaded builds. */
#ifdef Py_GIL_DISABLED
#define LOAD_POINTER(place) _Py_atomic_load_ptr_acquire(&(place))
#define STORE_POINTER(place, value) _Py_atomic_store_ptr_release(&(place), (value))
#else
#define LOAD_POINTER(place) (place)
#define STORE_POINTER(place, value) ((place) = (value))
#endif
#ifndef Py_BEGIN_CRITICAL_SECTION
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

int add_hardware(PyObject *module);
int add_search(PyObject *module);
int add_opener(PyObject *module);
int add_binder(PyObject *module);
int add_scalars(PyObject *module);
int add_callables(PyObject *module);

#define MESSAGE_CAPACITY 512

#endif
