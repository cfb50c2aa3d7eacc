/* What the extension's files share. Each of them adds its own names to the module. */
#ifndef CPUGATE_NATIVE_H
#define CPUGATE_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "cpugate/plugin.h"

/* Made once for dlpack.c: Python caches a method's lookup only for an interned name. */
typedef struct {
    PyObject *dlpack, *is_neg, *storage_offset; /* names of methods */
    PyObject *keywords, *version;               /* ("max_version",) and (1, 0) */
} TensorConstants;

/* What one interpreter's copy of the module keeps. */
typedef struct {
    PyObject *argument_error;
    PyObject *kernel_error;
    PyObject *binder_type;
    PyObject *overloads_type;
    PyObject *kernel_type;
    PyObject *handle_type;
    /* Set while any observer or limit exists. Returns whether a call must go through the
     * dispatcher. */
    PyObject *call_check;
    PyObject *kept_check; /* owns that function, which another thread may still be calling */
    /* NumPy's array type, once seen. `ndarray` is set only if its ABI version is supported. */
    PyTypeObject *ndarray_seen;
    PyTypeObject *ndarray;
    void **numpy_api; /* its table of functions; set before `ndarray` */
    TensorConstants tensors;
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

/* Each returns 0, or else not 0 with an exception set. */
int add_ancestry(PyObject *module);
int add_hardware(PyObject *module);
int add_search(PyObject *module);
int add_opener(PyObject *module);
int add_binder(PyObject *module);
int add_overloads(PyObject *module);
int add_handles(PyObject *module);
int add_scalars(PyObject *module);
int add_tensor_constants(PyObject *module);
int add_callables(PyObject *module);

/* shared_state.c: the process's one block for `plugin`. The caller holds the GIL. */
typedef int (*Initialiser)(cpugate_registry *registry, void *state);
void *shared_state_of(const char *plugin, size_t size, Initialiser initialise,
                      cpugate_registry *registry);

/* The bytes that a plugin may use for its error message. It may leave out the final zero, so the
 * message is printed with "%.511s". */
#define MESSAGE_CAPACITY 512

#endif
