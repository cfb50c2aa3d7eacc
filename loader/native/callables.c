/* A Kernel calls one native function. An Operator calls its best kernel directly, and leaves
 * every other case to its dispatcher, which is Python. */
#include "binder.h"

#include <structmember.h>

/* Releasing the GIL costs about as much as a kernel spends on a few hundred bytes. */
enum { LONG_CALL_BYTES = 32 << 10 };

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    Binder *binder;
    PyObject *key;
    cpugate_kernel function;
    void *data;
    unsigned flags;
    int needs_frame; /* for arguments, for a result that needs room, or to release the GIL */
} Kernel;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    State *state;
    Kernel *direct; /* NULL unless the best kernel is native, and open. The dispatcher owns it. */
    PyObject *dispatcher;
} Operator;

static PyObject *new_array(Binder *binder, Parameter *result, Frame *frame, cpugate_value *value) {
    PyObject *shape = PyTuple_New(result->rank);
    for (int axis = 0; shape && axis < result->rank; axis++) {
        Dimension dimension = result->dimensions[axis];
        int64_t named = dimension.name < 0 ? 1 : frame->dimensions[dimension.name];
        PyObject *extent = named > INT64_MAX / dimension.factor ? PyErr_NoMemory()
                                                                : PyLong_FromLongLong(named * dimension.factor);
        if (extent) PyTuple_SET_ITEM(shape, axis, extent);
        else Py_CLEAR(shape);
    }
    PyObject *array = shape ? PyObject_CallOneArg(result->helper, shape) : NULL;
    Py_XDECREF(shape);
    if (array && bind_array(binder, result, frame, array, &value->array)) Py_CLEAR(array);
    return array;
}

static PyObject *new_struct(const Parameter *result, cpugate_value *value) {
    PyObject *bytes = PyByteArray_FromStringAndSize(NULL, result->size);
    if (bytes) value->pointer = memset(PyByteArray_AS_STRING(bytes), 0, (size_t)result->size);
    return bytes;
}

static PyObject *declined_or_failed(const Kernel *kernel, int status, const char *message) {
    if (status == CPUGATE_DECLINED) Py_RETURN_NOTIMPLEMENTED;
    PyObject *error = kernel->binder->state->kernel_error;
    if (*message)
        return PyErr_Format(error, "%U (%U): %.511s", kernel->binder->name, kernel->key, message);
    return PyErr_Format(error, "%U (%U) failed with status %d", kernel->binder->name, kernel->key, status);
}

#define NEW_CALL(kernel, arguments, message) \
    {CPUGATE_ABI_VERSION, sizeof(cpugate_call), {.reserved = {0}}, arguments, (kernel)->data, message, sizeof message}

static PyObject *run_with_frame(Kernel *kernel, PyObject *const *args, size_t nargsf, PyObject *keywords) {
    Binder *binder = kernel->binder;
    Parameter *result = &binder->parameters[binder->count];
    Frame frame;
    char message[MESSAGE_CAPACITY];
    cpugate_call call = NEW_CALL(kernel, frame.values, message);
    PyObject *room = NULL, *answer = NULL;
    int status;
    *message = 0;
    open_frame(&frame);
    if (bind_arguments(binder, &frame, args, nargsf, keywords)) goto done;
    if (result->kind == ARRAY_KIND && !(room = new_array(binder, result, &frame, &call.result))) goto done;
    if (result->kind == STRUCT_KIND && !(room = new_struct(result, &call.result))) goto done;

    if (frame.bytes < LONG_CALL_BYTES && !(kernel->flags & CPUGATE_LONG_RUNNING)) {
        status = kernel->function(&call);
    } else {
        Py_BEGIN_ALLOW_THREADS
        status = kernel->function(&call);
        Py_END_ALLOW_THREADS
    }

    if (status != CPUGATE_OK) answer = declined_or_failed(kernel, status, message);
    else if (result->kind == ARRAY_KIND) answer = Py_NewRef(room);
    else if (result->kind == STRUCT_KIND) answer = PyObject_CallOneArg(result->helper, room);
    else answer = box_scalar(result, &call.result);
done:
    close_frame(&frame);
    Py_XDECREF(room);
    return answer;
}

/* Returns NotImplemented if the kernel declines. */
static inline PyObject *run(Kernel *kernel, PyObject *const *args, size_t nargsf, PyObject *keywords) {
    if (kernel->needs_frame || PyVectorcall_NARGS(nargsf) || keywords)
        return run_with_frame(kernel, args, nargsf, keywords);
    char message[MESSAGE_CAPACITY];
    cpugate_call call = NEW_CALL(kernel, NULL, message);
    *message = 0;
    int status = kernel->function(&call);
    if (status != CPUGATE_OK) return declined_or_failed(kernel, status, message);
    const Parameter *result = kernel->binder->parameters;
    return result->kind == VOID_KIND ? Py_NewRef(Py_None) : box_scalar(result, &call.result);
}

static PyObject *kernel_call(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *keywords) {
    return run((Kernel *)self, args, nargsf, keywords);
}

/* Kernel(binder, key, function, data, flags) */
static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *binder, *key;
    unsigned long long function, data;
    unsigned flags;
    State *state = PyType_GetModuleState(type);
    if (!PyArg_ParseTuple(args, "O!UKKI", state->binder_type, &binder, &key, &function, &data, &flags))
        return NULL;
    Kernel *kernel = (Kernel *)type->tp_alloc(type, 0);
    if (!kernel) return NULL;
    kernel->vectorcall = kernel_call;
    kernel->binder = (Binder *)Py_NewRef(binder);
    kernel->key = Py_NewRef(key);
    kernel->function = (cpugate_kernel)(uintptr_t)function;
    kernel->data = (void *)(uintptr_t)data;
    kernel->flags = flags;
    int first = kernel->binder->parameters[0].kind;
    kernel->needs_frame = kernel->binder->count || flags || first == ARRAY_KIND || first == STRUCT_KIND;
    return (PyObject *)kernel;
}

static void kernel_dealloc(PyObject *self) {
    Py_DECREF(((Kernel *)self)->binder);
    Py_DECREF(((Kernel *)self)->key);
    free_instance(self);
}

static PyObject *kernel_repr(PyObject *self) {
    return PyUnicode_FromFormat("<kernel %U of %U>", ((Kernel *)self)->key, ((Kernel *)self)->binder->name);
}

/* Kernel and Operator both begin with the function that Python calls. */
static PyMemberDef callable_members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Kernel, vectorcall), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};
#define CALLABLE_FLAGS (TYPE_FLAGS | Py_TPFLAGS_HAVE_VECTORCALL)

static PyType_Slot kernel_slots[] = {
    {Py_tp_members, callable_members},
    {Py_tp_call, (void *)PyVectorcall_Call},
    {Py_tp_new, (void *)kernel_new},
    {Py_tp_dealloc, (void *)kernel_dealloc},
    {Py_tp_repr, (void *)kernel_repr},
    {0, NULL},
};
static PyType_Spec kernel_spec = {"cpugate._native.Kernel", sizeof(Kernel), 0, CALLABLE_FLAGS, kernel_slots};

static PyObject *dispatch(Operator *op, const char *method, PyObject *const *args, size_t nargsf,
                          PyObject *keywords) {
    PyObject *bound = PyObject_GetAttrString(op->dispatcher, method);
    PyObject *answer = bound ? PyObject_Vectorcall(bound, args, nargsf, keywords) : NULL;
    Py_XDECREF(bound);
    return answer;
}

static int needs_dispatcher(PyObject *check) {
    PyObject *answer = PyObject_CallNoArgs(check);
    Py_XDECREF(answer); /* safe: the pointer is only compared with Py_False */
    return answer ? answer != Py_False : -1;
}

static PyObject *operator_call(PyObject *self, PyObject *const *args, size_t nargsf, PyObject *keywords) {
    Operator *op = (Operator *)self;
    PyObject *check = LOAD_POINTER(op->state->call_check);
    int is_indirect = check ? needs_dispatcher(check) : 0;
    Kernel *direct = LOAD_POINTER(op->direct);
    if (is_indirect || !direct) return is_indirect < 0 ? NULL : dispatch(op, "_call", args, nargsf, keywords);
    PyObject *answer = run(direct, args, nargsf, keywords);
    if (answer != Py_NotImplemented) return answer;
    Py_DECREF(answer);
    return dispatch(op, "_call_after_decline", args, nargsf, keywords);
}

/* Operator(dispatcher). The registry never frees either, so their cycle needs no GC support. */
static PyObject *operator_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *dispatcher;
    if (!PyArg_ParseTuple(args, "O", &dispatcher)) return NULL;
    Operator *op = (Operator *)type->tp_alloc(type, 0);
    if (!op) return NULL;
    op->vectorcall = operator_call;
    op->state = PyType_GetModuleState(type);
    op->dispatcher = Py_NewRef(dispatcher);
    return (PyObject *)op;
}

static void operator_dealloc(PyObject *self) {
    Py_DECREF(((Operator *)self)->dispatcher);
    free_instance(self);
}

static PyObject *operator_repr(PyObject *self) { return PyObject_Repr(((Operator *)self)->dispatcher); }

static PyObject *forward(PyObject *self, void *name) {
    return PyObject_GetAttrString(((Operator *)self)->dispatcher, name);
}

static PyObject *operator_reduce(PyObject *self, PyObject *Py_UNUSED(args)) {
    return dispatch((Operator *)self, "_reduce", NULL, 0, NULL);
}

static PyObject *operator_set_direct(PyObject *self, PyObject *kernel) {
    Operator *op = (Operator *)self;
    STORE_POINTER(op->direct, (PyObject *)Py_TYPE(kernel) == op->state->kernel_type ? (Kernel *)kernel : NULL);
    Py_RETURN_NONE;
}

static PyGetSetDef operator_attributes[] = {
    {"name", forward, NULL, NULL, "name"},
    {"schema", forward, NULL, NULL, "schema"},
    {"kernels", forward, NULL, NULL, "kernels"},
    {"key", forward, NULL, NULL, "key"},
    {"override", forward, NULL, NULL, "override"},
    {"__name__", forward, NULL, NULL, "short_name"},
    {"__doc__", forward, NULL, NULL, "documentation"},
    {"__signature__", forward, NULL, NULL, "signature"},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyMethodDef operator_methods[] = {
    {"_set_direct", operator_set_direct, METH_O, NULL},
    {"__reduce__", operator_reduce, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot operator_slots[] = {
    {Py_tp_members, callable_members},
    {Py_tp_call, (void *)PyVectorcall_Call},
    {Py_tp_new, (void *)operator_new},
    {Py_tp_dealloc, (void *)operator_dealloc},
    {Py_tp_repr, (void *)operator_repr},
    {Py_tp_getset, operator_attributes},
    {Py_tp_methods, operator_methods},
    {0, NULL},
};
static PyType_Spec operator_spec = {"cpugate._native.Operator", sizeof(Operator), 0, CALLABLE_FLAGS,
                                    operator_slots};

/* The caller holds cpugate's lock, and passes None or always the same function. */
static PyObject *set_call_check(PyObject *module, PyObject *check) {
    State *state = PyModule_GetState(module);
    if (check != Py_None && check != state->kept_check) Py_XSETREF(state->kept_check, Py_NewRef(check));
    STORE_POINTER(state->call_check, check == Py_None ? NULL : check);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"set_call_check", set_call_check, METH_O, NULL}, {NULL, NULL, 0, NULL}};

int add_callables(PyObject *module) {
    State *state = PyModule_GetState(module);
    if (PyModule_AddFunctions(module, functions) || !(state->kernel_type = add_type(module, &kernel_spec)))
        return -1;
    PyObject *operator_type = add_type(module, &operator_spec);
    Py_XDECREF(operator_type);
    return !operator_type;
}
