/* A Kernel calls one build's function for an operator. An Operator calls its best kernel directly,
 * and leaves every other case to its dispatcher, which is Python. */
#include "binder.h"

#include <structmember.h>

/* Releasing the GIL costs about as much as a kernel spends on a few hundred bytes. */
enum {
    LONG_CALL_BYTES = 32 << 10
};

/* What a build has registered for one overload. */
typedef struct {
    Binder *binder;          /* borrowed from the kernel's overloads */
    cpugate_kernel function; /* NULL if it leaves this overload to the next build */
    void *data;
    unsigned flags;
} Entry;

typedef struct {
    PyObject_VAR_HEAD vectorcallfunc vectorcall;
    int needs_frame; /* for arguments, for a result that is not plain, or to release the GIL */
    Overloads *overloads;
    PyObject *key;
    PyObject *maker; /* the build's path, which its handles carry */
    Entry entries[1];
} Kernel;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    State *state;
    Kernel *direct; /* NULL unless the best kernel is native, and open. The dispatcher owns it. */
    PyObject *dispatcher;
    PyObject *call; /* its bound `_call` */
} Operator;

static PyObject *declined_or_failed(const Kernel *kernel, int status, const char *message) {
    if (status == CPUGATE_DECLINED) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    const Binder *binder = kernel->entries[0].binder;
    PyObject *error = binder->state->kernel_error;
    if (*message) {
        return PyErr_Format(error, "%U (%U): %.511s", binder->name, kernel->key, message);
    }
    return PyErr_Format(error, "%U (%U) failed with status %d", binder->name, kernel->key, status);
}

static int refuse_to_allocate(cpugate_call *call, uint32_t Py_UNUSED(index),
                              uint32_t Py_UNUSED(count), const int64_t *Py_UNUSED(extents)) {
    return cpugate_fail(call, "it allocates a result, and its schema has neither `*` nor `str`");
}

static inline void begin_call(cpugate_call *call, const Entry *entry,
                              const cpugate_value *arguments, uint64_t absent,
                              char message[MESSAGE_CAPACITY]) {
    message[0] = 0;
    call->version = CPUGATE_ABI_VERSION;
    call->size = sizeof *call;
    memset(&call->result, 0, sizeof call->result);
    call->arguments = arguments;
    call->data = entry->data;
    call->message = message;
    call->message_capacity = MESSAGE_CAPACITY;
    call->results = &call->result;
    call->allocate = refuse_to_allocate;
    call->absent = absent;
}

static inline int invoke(const Entry *entry, Invocation *invocation) {
    if (invocation->frame.bytes < LONG_CALL_BYTES && !(entry->flags & CPUGATE_LONG_RUNNING)) {
        return entry->function(&invocation->call);
    }
    invocation->released = PyEval_SaveThread();
    int status = entry->function(&invocation->call);
    PyEval_RestoreThread(invocation->released);
    invocation->released = NULL;
    return status;
}

/* Runs a kernel whose result is not plain. */
static PyObject *invoke_with_results(const Kernel *kernel, const Entry *entry,
                                     Invocation *invocation) {
    PyObject *answer = NULL;
    invocation->binder = entry->binder;
    invocation->key = kernel->key;
    invocation->maker = kernel->maker;
    if (begin_results(invocation) == 0) {
        int status = invoke(entry, invocation);
        if (invocation->has_left_thread) {
            status = cpugate_fail(&invocation->call, "it allocates a result on another thread");
        }
        if (invocation->has_raised) {
            answer = NULL;
        } else if (status == CPUGATE_OK) {
            answer = box_results(invocation);
        } else {
            answer = declined_or_failed(kernel, status, invocation->call.message);
        }
    }
    end_results(invocation);
    return answer;
}

/* A kernel that has failed may have written too. Takes over `answer`, which may be NULL. */
static PyObject *after_noting_writes(const Frame *frame, PyObject *answer) {
    if (answer == Py_NotImplemented) {
        return answer;
    }
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    if (note_writes(frame) && answer) {
        Py_DECREF(answer);
        return NULL;
    }
    PyErr_Restore(type, error, traceback);
    return answer;
}

static Py_NO_INLINE PyObject *run_with_frame(Kernel *kernel, PyObject *const *args, size_t nargsf,
                                             PyObject *keywords) {
    char message[MESSAGE_CAPACITY];
    Invocation invocation;
    Frame *frame = &invocation.frame;
    const Entry *entry = kernel->entries;
    if (Py_SIZE(kernel) == 1) {
        open_frame(frame);
        if (bind_arguments(entry->binder, frame, args, nargsf, keywords)) {
            close_frame(frame);
            return NULL;
        }
    } else {
        Py_ssize_t index = bind_overload(kernel->overloads, frame, args, nargsf, keywords);
        if (index < 0) {
            return NULL;
        }
        entry += index;
    }

    const Binder *binder = entry->binder;
    PyObject *answer;
    begin_call(&invocation.call, entry, frame->values, frame->absent, message);
    int has_foreign_handles = frame->maker && !is_same_text(frame->maker, kernel->maker);
    if (has_foreign_handles || !entry->function) {
        answer = Py_NewRef(Py_NotImplemented);
    } else if (binder->has_plain_result) {
        int status = invoke(entry, &invocation);
        if (status == CPUGATE_OK) {
            answer = box_scalar(&binder->parameters[binder->count], &invocation.call.result);
        } else {
            answer = declined_or_failed(kernel, status, message);
        }
    } else {
        answer = invoke_with_results(kernel, entry, &invocation);
    }
    if (frame->tensor_count) {
        answer = after_noting_writes(frame, answer);
    }
    close_frame(frame);
    return answer;
}

/* Returns NotImplemented if the kernel declines. */
static inline Py_ALWAYS_INLINE PyObject *run(Kernel *kernel, PyObject *const *args, size_t nargsf,
                                             PyObject *keywords) {
    if (kernel->needs_frame || PyVectorcall_NARGS(nargsf) || keywords) {
        return run_with_frame(kernel, args, nargsf, keywords);
    }
    const Entry *entry = kernel->entries;
    char message[MESSAGE_CAPACITY];
    cpugate_call call;
    begin_call(&call, entry, NULL, 0, message);
    int status = entry->function(&call);
    if (status != CPUGATE_OK) {
        return declined_or_failed(kernel, status, message);
    }
    const Parameter *result = &entry->binder->parameters[0]; /* there are no parameters */
    return result->kind == VOID_KIND ? Py_NewRef(Py_None) : box_scalar(result, &call.result);
}

static PyObject *kernel_call(PyObject *self, PyObject *const *args, size_t nargsf,
                             PyObject *keywords) {
    return run((Kernel *)self, args, nargsf, keywords);
}

static int read_entry(PyObject *row, Entry *entry) {
    unsigned long long function, data;
    if (!PyArg_ParseTuple(row, "KKI", &function, &data, &entry->flags)) {
        return -1;
    }
    entry->function = (cpugate_kernel)(uintptr_t)function;
    entry->data = (void *)(uintptr_t)data;
    return 0;
}

/* Kernel(overloads, key, maker, entries): an entry (function, data, flags) for each overload. */
static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *overloads, *key, *maker, *entries;
    State *state = PyType_GetModuleState(type);
    if (!PyArg_ParseTuple(args, "O!UUO!", state->overloads_type, &overloads, &key, &maker,
                          &PyTuple_Type, &entries)) {
        return NULL;
    }
    Py_ssize_t count = PyTuple_GET_SIZE(entries);
    if (count != PyTuple_GET_SIZE(((Overloads *)overloads)->binders)) {
        return PyErr_Format(PyExc_ValueError, "each overload needs one entry");
    }
    Kernel *kernel = (Kernel *)type->tp_alloc(type, count);
    if (!kernel) {
        return NULL;
    }
    kernel->vectorcall = kernel_call;
    kernel->overloads = (Overloads *)Py_NewRef(overloads);
    kernel->key = Py_NewRef(key);
    kernel->maker = Py_NewRef(maker);
    for (Py_ssize_t i = 0; i < count; i++) {
        kernel->entries[i].binder = binder_at(kernel->overloads, i);
        if (read_entry(PyTuple_GET_ITEM(entries, i), &kernel->entries[i])) {
            Py_DECREF(kernel);
            return NULL;
        }
    }
    const Entry *first = kernel->entries;
    kernel->needs_frame = count > 1 || first->binder->count > 0 ||
                          !first->binder->has_plain_result || first->flags != 0;
    return (PyObject *)kernel;
}

static void kernel_dealloc(PyObject *self) {
    Kernel *kernel = (Kernel *)self;
    Py_DECREF(kernel->overloads);
    Py_DECREF(kernel->key);
    Py_DECREF(kernel->maker);
    free_instance(self);
}

static PyObject *kernel_repr(PyObject *self) {
    Kernel *kernel = (Kernel *)self;
    return PyUnicode_FromFormat("<kernel %U of %U>", kernel->key, kernel->entries[0].binder->name);
}

static PyMemberDef kernel_members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Kernel, vectorcall), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};
#define CALLABLE_FLAGS (TYPE_FLAGS | Py_TPFLAGS_HAVE_VECTORCALL)

static PyType_Slot kernel_slots[] = {
    {Py_tp_members, kernel_members},   {Py_tp_call, (void *)PyVectorcall_Call},
    {Py_tp_new, (void *)kernel_new},   {Py_tp_dealloc, (void *)kernel_dealloc},
    {Py_tp_repr, (void *)kernel_repr}, {0, NULL},
};
static PyType_Spec kernel_spec = {
    .name = "cpugate._native.Kernel",
    .basicsize = sizeof(Kernel),
    .itemsize = sizeof(Entry),
    .flags = CALLABLE_FLAGS,
    .slots = kernel_slots,
};

/* Calls a method of the operator's dispatcher. */
static PyObject *dispatch(Operator *op, const char *method, PyObject *const *args, size_t nargsf,
                          PyObject *keywords) {
    PyObject *bound = PyObject_GetAttrString(op->dispatcher, method);
    if (!bound) {
        return NULL;
    }
    PyObject *answer = PyObject_Vectorcall(bound, args, nargsf, keywords);
    Py_DECREF(bound);
    return answer;
}

/* 1 if an observer or a limit applies to this call, 0 if none does, -1 on an error. */
static int needs_dispatcher(PyObject *check) {
    PyObject *answer = PyObject_CallNoArgs(check);
    if (!answer) {
        return -1;
    }
    int is_needed = answer != Py_False;
    Py_DECREF(answer);
    return is_needed;
}

static PyObject *operator_call(PyObject *self, PyObject *const *args, size_t nargsf,
                               PyObject *keywords) {
    Operator *op = (Operator *)self;
    PyObject *check = LOAD_POINTER(op->state->call_check);
    int is_indirect = check ? needs_dispatcher(check) : 0;
    if (is_indirect < 0) {
        return NULL;
    }
    Kernel *direct = LOAD_POINTER(op->direct);
    if (is_indirect || !direct) {
        return PyObject_Vectorcall(op->call, args, nargsf, keywords);
    }
    PyObject *answer = run(direct, args, nargsf, keywords);
    if (answer != Py_NotImplemented) {
        return answer;
    }
    Py_DECREF(answer);
    return dispatch(op, "_call_after_decline", args, nargsf, keywords);
}

/* Operator(dispatcher). The registry never frees either, so their cycle needs no GC support. */
static PyObject *operator_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *dispatcher;
    if (!PyArg_ParseTuple(args, "O", &dispatcher)) {
        return NULL;
    }
    Operator *op = (Operator *)type->tp_alloc(type, 0);
    if (!op) {
        return NULL;
    }
    op->vectorcall = operator_call;
    op->state = PyType_GetModuleState(type);
    op->dispatcher = Py_NewRef(dispatcher);
    op->call = PyObject_GetAttrString(dispatcher, "_call");
    if (!op->call) {
        Py_CLEAR(op);
    }
    return (PyObject *)op;
}

static void operator_dealloc(PyObject *self) {
    Py_DECREF(((Operator *)self)->dispatcher);
    Py_XDECREF(((Operator *)self)->call);
    free_instance(self);
}

static PyObject *operator_repr(PyObject *self) {
    return PyObject_Repr(((Operator *)self)->dispatcher);
}

/* A getter that reads the dispatcher's attribute `name`. */
static PyObject *forward(PyObject *self, void *name) {
    return PyObject_GetAttrString(((Operator *)self)->dispatcher, name);
}

static PyObject *operator_reduce(PyObject *self, PyObject *Py_UNUSED(args)) {
    return dispatch((Operator *)self, "_reduce", NULL, 0, NULL);
}

static PyObject *operator_set_direct(PyObject *self, PyObject *kernel) {
    Operator *op = (Operator *)self;
    int is_native = (PyObject *)Py_TYPE(kernel) == op->state->kernel_type;
    STORE_POINTER(op->direct, is_native ? (Kernel *)kernel : NULL);
    Py_RETURN_NONE;
}

static PyGetSetDef operator_attributes[] = {
    {"name", forward, NULL, NULL, "name"},
    {"schema", forward, NULL, NULL, "schema"},
    {"schemas", forward, NULL, NULL, "schemas"},
    {"kernels", forward, NULL, NULL, "kernels"},
    {"key", forward, NULL, NULL, "key"},
    {"override", forward, NULL, NULL, "override"},
    {"call_next", forward, NULL, NULL, "call_next"},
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

static PyMemberDef operator_members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Operator, vectorcall), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};

static PyType_Slot operator_slots[] = {
    {Py_tp_members, operator_members},   {Py_tp_call, (void *)PyVectorcall_Call},
    {Py_tp_new, (void *)operator_new},   {Py_tp_dealloc, (void *)operator_dealloc},
    {Py_tp_repr, (void *)operator_repr}, {Py_tp_getset, operator_attributes},
    {Py_tp_methods, operator_methods},   {0, NULL},
};
static PyType_Spec operator_spec = {
    .name = "cpugate._native.Operator",
    .basicsize = sizeof(Operator),
    .flags = CALLABLE_FLAGS,
    .slots = operator_slots,
};

/* The caller holds cpugate's lock, and passes None or always the same function. */
static PyObject *set_call_check(PyObject *module, PyObject *check) {
    State *state = PyModule_GetState(module);
    if (check != Py_None && check != state->kept_check) {
        Py_XSETREF(state->kept_check, Py_NewRef(check));
    }
    STORE_POINTER(state->call_check, check == Py_None ? NULL : check);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"set_call_check", set_call_check, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

int add_callables(PyObject *module) {
    State *state = PyModule_GetState(module);
    if (PyModule_AddFunctions(module, functions)) {
        return -1;
    }
    state->kernel_type = add_type(module, &kernel_spec);
    if (!state->kernel_type) {
        return -1;
    }
    PyObject *operator_type = add_type(module, &operator_spec);
    if (!operator_type) {
        return -1;
    }
    Py_DECREF(operator_type);
    return 0;
}
