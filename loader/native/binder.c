/* Matches a call's arguments to a schema's parameters. */
#include "binder.h"

int refuse(const Binder *binder, const Parameter *parameter, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *why = PyUnicode_FromFormatV(format, values);
    va_end(values);
    if (why)
        PyErr_Format(binder->state->argument_error, "%U: argument '%U' (%U): %U", binder->name, parameter->name,
                     parameter->text, why);
    Py_XDECREF(why);
    return -1;
}

/* Rewords the pending exception so that it names the operator and the argument. */
int refuse_with_cause(const Binder *binder, const Parameter *parameter) {
    if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) return -1;
    PyObject *type, *cause, *traceback;
    PyErr_Fetch(&type, &cause, &traceback);
    PyErr_NormalizeException(&type, &cause, &traceback);
    refuse(binder, parameter, "%S", cause);
    Py_XDECREF(type);
    Py_XDECREF(cause);
    Py_XDECREF(traceback);
    return -1;
}

int check_dimension(const Binder *binder, const Parameter *parameter, Frame *frame, int axis,
                    int64_t extent) {
    int name = parameter->dimensions[axis].name;
    int64_t factor = parameter->dimensions[axis].factor;
    if (name < 0)
        return extent == factor ? 0
                                : refuse(binder, parameter, "dimension %d is %lld, not %lld", axis,
                                         (long long)extent, (long long)factor);
    if (factor != 1) {
        if (extent % factor)
            return refuse(binder, parameter, "dimension %d is %lld, not a multiple of %lld", axis,
                          (long long)extent, (long long)factor);
        extent /= factor;
    }
    if (!(frame->known_dimensions >> name & 1)) {
        give_dimension(frame, parameter, name, extent);
    } else if (frame->dimensions[name] != extent) {
        return refuse(binder, parameter, "%U is %lld here, but %lld in '%U'",
                      PyTuple_GET_ITEM(binder->dimension_names, name), (long long)extent,
                      (long long)frame->dimensions[name], frame->giver[name]->name);
    }
    return 0;
}

/* Puts positional arguments, keywords and defaults in the schema's order, as borrowed objects. */
static int arrange(const Binder *binder, PyObject *const *args, Py_ssize_t positional,
                   PyObject *keywords, PyObject **arranged) {
    if (positional > binder->count) {
        PyErr_Format(binder->state->argument_error, "%U takes %zd argument%s, and got %zd", binder->name,
                     binder->count, binder->count == 1 ? "" : "s", positional);
        return -1;
    }
    for (Py_ssize_t i = 0; i < binder->count; i++) arranged[i] = i < positional ? args[i] : NULL;
    for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); k++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, k);
        Py_ssize_t i = 0;
        while (i < binder->count && PyUnicode_Compare(keyword, binder->parameters[i].name)) i++;
        if (i == binder->count) {
            PyErr_Format(binder->state->argument_error, "%U has no argument %R", binder->name, keyword);
            return -1;
        }
        if (arranged[i]) return refuse(binder, &binder->parameters[i], "it is given twice");
        arranged[i] = args[positional + k];
    }
    for (Py_ssize_t i = 0; i < binder->count; i++)
        if (!arranged[i] && !(arranged[i] = binder->parameters[i].fallback))
            return refuse(binder, &binder->parameters[i], "it is missing");
    return 0;
}

/* Whether `object` is one untyped pointer, as ctypes.c_void_p is. If so, stores its value. */
static int read_void_pointer(PyObject *object, void **address) {
    Py_buffer view;
    if (!PyObject_CheckBuffer(object)) return 0;
    if (PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO)) {
        PyErr_Clear(); /* bind_array meets the same error, and reports it */
        return 0;
    }
    int is_pointer = !view.ndim && view.len == sizeof *address && view.format && strchr(view.format, 'P') &&
                     strlen(view.format) <= 2;
    if (is_pointer) memcpy(address, view.buf, sizeof *address);
    PyBuffer_Release(&view);
    return is_pointer;
}

static int bind_pointer(const Binder *binder, Parameter *parameter, Frame *frame, PyObject *object,
                        void **address) {
    if (object == Py_None || PyLong_Check(object)) {
        *address = object == Py_None ? NULL : (void *)PyLong_AsSize_t(object);
        return PyErr_Occurred() ? refuse_with_cause(binder, parameter) : 0;
    }
    /* For a pointer to a pointer, it is the place that the kernel writes to. */
    if (!parameter->holds_pointers && read_void_pointer(object, address)) return 0;
    cpugate_array array;
    if (bind_array(binder, parameter, frame, object, &array)) return -1;
    *address = array.data;
    if ((unsigned long long)array.length >= parameter->maximum) return 0;
    return refuse(binder, parameter, "it points to %llu elements, and the array has %lld",
                  parameter->maximum, (long long)array.length);
}

static int bind_one(const Binder *binder, Parameter *parameter, Frame *frame, PyObject *object,
                    cpugate_value *value) {
    if (parameter->helper) {
        if (!(object = PyObject_CallOneArg(parameter->helper, object)))
            return refuse_with_cause(binder, parameter);
        frame->held[frame->held_count++] = object;
    }
    switch (parameter->kind) {
    case ARRAY_KIND: {
        int status = Py_TYPE(object) == LOAD_POINTER(binder->state->ndarray)
                         ? bind_ndarray(binder, parameter, frame, object, &value->array)
                         : NOT_BOUND;
        return status == NOT_BOUND ? bind_array(binder, parameter, frame, object, &value->array) : status;
    }
    case POINTER_KIND:
        return bind_pointer(binder, parameter, frame, object, &value->pointer);
    case STRUCT_KIND: /* the helper made a bytearray of the struct's size */
        value->pointer = PyByteArray_AS_STRING(object);
        return 0;
    case BITS_KIND: { /* the helper made (words, bit), and checked that the bits lie within */
        PyObject *words;
        Py_ssize_t bit;
        if (!PyArg_ParseTuple(object, "On", &words, &bit)) return -1;
        value->bits.bit = (uintptr_t)bit;
        return bind_pointer(binder, parameter, frame, words, &value->bits.address);
    }
    default:
        return bind_scalar(binder, parameter, frame, object, value);
    }
}

int bind_arguments(Binder *binder, Frame *frame, PyObject *const *args, size_t nargsf, PyObject *keywords) {
    PyObject *arranged[MAX_PARAMETERS];
    if (keywords || PyVectorcall_NARGS(nargsf) != binder->count) {
        if (arrange(binder, args, PyVectorcall_NARGS(nargsf), keywords, arranged)) return -1;
        args = arranged;
    }
    for (Py_ssize_t i = 0; i < binder->count; i++)
        if (bind_one(binder, &binder->parameters[i], frame, args[i], &frame->values[i])) return -1;
    return 0;
}

/* Binder.check(*args, **keywords): the arguments in the schema's order, once they have passed. */
static PyObject *binder_check(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    Binder *binder = (Binder *)self;
    PyObject *arranged[MAX_PARAMETERS];
    if (arrange(binder, args, count, keywords, arranged)) return NULL;
    Frame frame;
    open_frame(&frame);
    int failed = bind_arguments(binder, &frame, arranged, (size_t)binder->count, NULL);
    close_frame(&frame);
    PyObject *checked = failed ? NULL : PyTuple_New(binder->count);
    for (Py_ssize_t i = 0; checked && i < binder->count; i++)
        PyTuple_SET_ITEM(checked, i, Py_NewRef(arranged[i]));
    return checked;
}

static int read_parameter(PyObject *row, Parameter *p) {
    PyObject *dimensions;
    if (!PyArg_ParseTuple(row, "UUOOOCCnnLKppO!", &p->name, &p->text, &p->fallback, &p->helper,
                          &p->accepts_format, &p->kind, &p->element_kind, &p->size, &p->alignment,
                          &p->minimum, &p->maximum, &p->holds_pointers, &p->written,
                          &PyTuple_Type, &dimensions))
        return -1;
    if (p->fallback == Py_None) p->fallback = NULL;
    if (p->helper == Py_None) p->helper = NULL;
    p->rank = (int)Py_MIN(PyTuple_GET_SIZE(dimensions), MAX_RANK);
    for (int axis = 0; axis < p->rank; axis++) {
        long long factor;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(dimensions, axis), "iL", &p->dimensions[axis].name, &factor))
            return -1;
        p->dimensions[axis].factor = factor;
    }
    return 0;
}

/* Binder(name, dimension_names, rows): one row for each parameter, then one for the result. */
static PyObject *binder_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *name, *dimension_names, *rows;
    if (!PyArg_ParseTuple(args, "UO!O!", &name, &PyTuple_Type, &dimension_names, &PyTuple_Type, &rows))
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(rows) - 1;
    if (count < 0 || count > MAX_PARAMETERS || PyTuple_GET_SIZE(dimension_names) > MAX_DIMENSION_NAMES)
        return PyErr_Format(PyExc_ValueError, "too many parameters or dimensions");
    Binder *binder = (Binder *)type->tp_alloc(type, count);
    if (!binder) return NULL;
    binder->state = PyType_GetModuleState(type);
    binder->description = Py_NewRef(args);
    binder->name = name;
    binder->dimension_names = dimension_names;
    binder->count = count;
    for (Py_ssize_t i = 0; binder && i <= count; i++)
        if (read_parameter(PyTuple_GET_ITEM(rows, i), &binder->parameters[i])) Py_CLEAR(binder);
    return (PyObject *)binder;
}

static void binder_dealloc(PyObject *self) {
    Binder *binder = (Binder *)self;
    for (Py_ssize_t i = 0; i <= binder->count; i++) Py_XDECREF(binder->parameters[i].known_format);
    Py_DECREF(binder->description);
    free_instance(self);
}

static PyMethodDef methods[] = {
    {"check", (PyCFunction)(void (*)(void))binder_check, METH_FASTCALL | METH_KEYWORDS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)binder_new}, {Py_tp_dealloc, (void *)binder_dealloc}, {Py_tp_methods, methods}, {0, NULL},
};
static PyType_Spec spec = {"cpugate._native.Binder", sizeof(Binder), sizeof(Parameter), TYPE_FLAGS, slots};

int add_binder(PyObject *module) {
    State *state = PyModule_GetState(module);
    PyObject *errors = PyImport_ImportModule("cpugate.errors");
    if (!errors) return -1;
    int failed = !(state->argument_error = PyObject_GetAttrString(errors, "ArgumentError")) ||
                 !(state->kernel_error = PyObject_GetAttrString(errors, "KernelError"));
    Py_DECREF(errors);
    return failed || !(state->binder_type = add_type(module, &spec));
}
