/* cpugate._native: only what Python can't do, or can't do fast. */
#include "native.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cpugate._native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && (add_hardware(module) || add_search(module) || add_opener(module) ||
                   add_binder(module) || add_callables(module)))
        Py_CLEAR(module);
    return module;
}
