/* cpugate._native: only what Python can't do, or can't do fast. Each interpreter has its own. */
#include "native.h"

static int execute(PyObject *module) {
    int failed = add_hardware(module) || add_search(module) || add_opener(module) ||
                 add_binder(module) || add_overloads(module) || add_handles(module) ||
                 add_scalars(module) || add_callables(module) || add_ancestry(module) ||
                 add_tensor_constants(module);
    return failed ? -1 : 0;
}

static int traverse(PyObject *module, visitproc visit, void *arg) {
    State *state = PyModule_GetState(module);
    Py_VISIT(state->argument_error);
    Py_VISIT(state->kernel_error);
    Py_VISIT(state->binder_type);
    Py_VISIT(state->overloads_type);
    Py_VISIT(state->kernel_type);
    Py_VISIT(state->handle_type);
    Py_VISIT(state->kept_check);
    return 0;
}

/* Instances keep their type, and so the module, alive. No instance can outlive this state. */
static int clear(PyObject *module) {
    State *state = PyModule_GetState(module);
    state->call_check = NULL;
    Py_CLEAR(state->argument_error);
    Py_CLEAR(state->kernel_error);
    Py_CLEAR(state->binder_type);
    Py_CLEAR(state->overloads_type);
    Py_CLEAR(state->kernel_type);
    Py_CLEAR(state->handle_type);
    Py_CLEAR(state->kept_check);
    Py_CLEAR(state->tensors.dlpack);
    Py_CLEAR(state->tensors.is_neg);
    Py_CLEAR(state->tensors.storage_offset);
    Py_CLEAR(state->tensors.keywords);
    Py_CLEAR(state->tensors.version);
    return 0;
}

static void release(void *module) {
    clear(module);
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, (void *)execute},
#ifdef Py_mod_multiple_interpreters
    {Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED},
#endif
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "cpugate._native", .m_size = sizeof(State),
    .m_slots = slots,      .m_traverse = traverse,      .m_clear = clear,
    .m_free = release,
};

PyMODINIT_FUNC PyInit__native(void) {
    return PyModuleDef_Init(&definition);
}
