/* An error that is caught as an OSError and as an ImportError.
 *
 * No `class` statement can derive from both, since each has fields of its own. But `except` asks
 * only whether a class is in the error's MRO. The fields of both are object pointers at the same
 * offsets, and OSError has more of them. So ImportError's code stays within an OSError, and what
 * it stores there is freed with it. */
#include "native.h"

_Static_assert(sizeof(PyImportErrorObject) <= offsetof(PyOSErrorObject, filename2) + sizeof(void *),
               "each field of an ImportError must lie on an object pointer of an OSError");

static PyObject *set_ancestors(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyTypeObject *type;
    PyObject *ancestors;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyType_Type, &type, &PyTuple_Type, &ancestors)) {
        return NULL;
    }
    PyObject *earlier = type->tp_mro;
    type->tp_mro = Py_NewRef(ancestors);
    PyType_Modified(type);
    Py_DECREF(earlier);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"set_ancestors", set_ancestors, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

int add_ancestry(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
