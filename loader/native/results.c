/* Gives a kernel the memory of its results, and makes Python's objects of them. */
#include "binder.h"

static Parameter *result_at(const Invocation *invocation, int index) {
    return &invocation->binder->parameters[invocation->binder->count + index];
}

/* The functions new_array, new_struct and new_text allocate a result for the kernel to fill, and
 * point `value` at it. */
static PyObject *new_array(Invocation *invocation, Parameter *result, const int64_t *chosen,
                           cpugate_value *value) {
    const Binder *binder = invocation->binder;
    Frame *frame = &invocation->frame;
    int rank = shape_result(binder, result, frame, chosen);
    if (rank < 0) {
        return NULL;
    }
    if (result->type_number != OTHER_NUMBER && LOAD_POINTER(binder->state->ndarray)) {
        return new_ndarray(binder, result, frame, rank, &value->array);
    }
    PyObject *shape = shape_as_tuple(shape_in(frame, binder, result), rank);
    if (!shape) {
        return NULL;
    }
    PyObject *array = PyObject_CallOneArg(result->helper, shape);
    Py_DECREF(shape);
    if (array && bind_array(binder, result, frame, array, &value->array)) {
        Py_CLEAR(array);
    }
    return array;
}

static PyObject *new_zeros(int64_t size, char **data) {
    if (size >= PY_SSIZE_T_MAX) {
        return PyErr_NoMemory();
    }
    /* It is resized, since CPython 3.11 frees a bytearray wrongly if it can't be allocated. */
    PyObject *bytes = PyByteArray_FromStringAndSize(NULL, 0);
    if (!bytes || PyByteArray_Resize(bytes, (Py_ssize_t)size)) {
        Py_XDECREF(bytes);
        return NULL;
    }
    *data = PyByteArray_AS_STRING(bytes);
    memset(*data, 0, (size_t)size);
    return bytes;
}

static PyObject *new_struct(const Parameter *result, cpugate_value *value) {
    char *data = NULL;
    PyObject *bytes = new_zeros(result->size, &data);
    value->pointer = data;
    return bytes;
}

static PyObject *new_text(int64_t length, cpugate_value *value) {
    value->str.length = length;
    return new_zeros(length, &value->str.data);
}

/* How many extents the kernel gives to `allocate`; 0 if the loader makes the result by itself. */
static uint32_t chosen_extents(const Parameter *result) {
    return result->kind == TEXT_KIND ? 1 : (uint32_t)result->chosen;
}

static int make_result(Invocation *invocation, int index, const int64_t *chosen) {
    Parameter *result = result_at(invocation, index);
    cpugate_value *value = &invocation->call.results[index];
    PyObject *memory;
    if (result->kind == ARRAY_KIND) {
        memory = new_array(invocation, result, chosen, value);
    } else if (result->kind == STRUCT_KIND) {
        memory = new_struct(result, value);
    } else if (result->kind == TEXT_KIND) {
        memory = new_text(*chosen, value);
    } else {
        return 0;
    }
    invocation->memory[index] = memory;
    if (!memory) {
        memset(value, 0, sizeof *value);
        return -1;
    }
    return 0;
}

/* What is wrong with a kernel's request, or NULL. */
static const char *fault_in_request(const Invocation *invocation, uint32_t index, uint32_t count,
                                    const int64_t *extents) {
    if (index >= (uint32_t)invocation->binder->result_count) {
        return "its schema has no such result";
    }
    uint32_t wanted = chosen_extents(result_at(invocation, (int)index));
    if (wanted == 0) {
        return "that has no `*`, and is no `str`";
    }
    if (count != wanted) {
        return "it must give one extent for each `*`";
    }
    for (uint32_t i = 0; i < count; i++) {
        if (extents[i] < 0) {
            return "an extent is negative";
        }
    }
    return invocation->memory[index] ? "it has done so before" : NULL;
}

/* The call's `allocate`. The kernel may be running without the GIL. */
static int allocate(cpugate_call *call, uint32_t index, uint32_t count, const int64_t *extents) {
    Invocation *invocation = (Invocation *)call;
    if (PyThread_get_thread_ident() != invocation->thread) {
        invocation->has_left_thread = 1;
        return CPUGATE_FAILED;
    }
    if (invocation->has_raised) {
        return CPUGATE_FAILED;
    }
    if (invocation->released) {
        PyEval_RestoreThread(invocation->released);
    }
    const char *fault = fault_in_request(invocation, index, count, extents);
    if (fault) {
        const Binder *binder = invocation->binder;
        PyErr_Format(binder->state->kernel_error, "%U (%U) allocates result %u, but %s",
                     binder->name, invocation->key, (unsigned)index, fault);
    }
    invocation->has_raised = fault || make_result(invocation, (int)index, extents);
    if (invocation->released) {
        PyEval_SaveThread();
    }
    return invocation->has_raised ? CPUGATE_FAILED : CPUGATE_OK;
}

int begin_results(Invocation *invocation) {
    int count = invocation->binder->result_count;
    invocation->released = NULL;
    invocation->thread = PyThread_get_thread_ident();
    invocation->has_raised = 0;
    invocation->has_left_thread = 0;
    invocation->call.allocate = allocate;
    if (count > 1) {
        invocation->call.results = invocation->results;
        memset(invocation->results, 0, (size_t)count * sizeof(cpugate_value));
    }
    memset(invocation->memory, 0, sizeof invocation->memory);
    for (int index = 0; index < count; index++) {
        int is_made_later = chosen_extents(result_at(invocation, index)) > 0;
        if (!is_made_later && make_result(invocation, index, NULL)) {
            return -1;
        }
    }
    return 0;
}

static PyObject *box_text(const Invocation *invocation, PyObject *bytes) {
    PyObject *text =
        PyUnicode_DecodeUTF8(PyByteArray_AS_STRING(bytes), PyByteArray_GET_SIZE(bytes), NULL);
    if (!text && PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) {
        PyErr_Clear();
        PyErr_Format(invocation->binder->state->kernel_error, "%U (%U) gave text that is not UTF-8",
                     invocation->binder->name, invocation->key);
    }
    return text;
}

static PyObject *box_result(Invocation *invocation, int index) {
    static const int64_t empty[MAX_DIMENSIONS] = {0};
    const Parameter *result = result_at(invocation, index);
    cpugate_value *value = &invocation->call.results[index];
    if (!invocation->memory[index] && make_result(invocation, index, empty)) {
        return NULL;
    }
    switch (result->kind) {
    case ARRAY_KIND:
        return Py_NewRef(invocation->memory[index]);
    case STRUCT_KIND:
        return PyObject_CallOneArg(result->helper, invocation->memory[index]);
    case TEXT_KIND:
        return box_text(invocation, invocation->memory[index]);
    case HANDLE_KIND:
        return box_handle(invocation, result, &value->handle);
    default:
        return box_scalar(result, value);
    }
}

PyObject *box_results(Invocation *invocation) {
    int count = invocation->binder->result_count;
    if (count == 1) {
        return box_result(invocation, 0);
    }
    PyObject *tuple = PyTuple_New(count);
    for (int index = 0; tuple && index < count; index++) {
        PyObject *boxed = box_result(invocation, index);
        if (boxed) {
            PyTuple_SET_ITEM(tuple, index, boxed);
        } else {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

void end_results(Invocation *invocation) {
    for (int index = 0; index < invocation->binder->result_count; index++) {
        Py_XDECREF(invocation->memory[index]);
        if (result_at(invocation, index)->kind != HANDLE_KIND) {
            continue;
        }
        /* The object of a call that failed has no other owner. */
        cpugate_handle handle = invocation->call.results[index].handle;
        if (handle.object && handle.release) {
            handle.release(handle.object);
        }
    }
}
