/* Matches a call's arguments to a schema's parameters. */
#include "binder.h"

int refuse(const Binder *binder, const Parameter *parameter, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *why = PyUnicode_FromFormatV(format, values);
    va_end(values);
    if (why && parameter->is_result) {
        PyErr_Format(binder->state->argument_error, "%U: %U (%U): %U", binder->name,
                     parameter->name, parameter->text, why);
    } else if (why) {
        PyErr_Format(binder->state->argument_error, "%U: argument '%U' (%U): %U", binder->name,
                     parameter->name, parameter->text, why);
    }
    Py_XDECREF(why);
    return -1;
}

/* Rewords the pending exception so that it names the operator and the argument. */
int refuse_with_cause(const Binder *binder, const Parameter *parameter) {
    if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) {
        return -1;
    }
    PyObject *type, *cause, *traceback;
    PyErr_Fetch(&type, &cause, &traceback);
    PyErr_NormalizeException(&type, &cause, &traceback);
    refuse(binder, parameter, "%S", cause);
    Py_XDECREF(type);
    Py_XDECREF(cause);
    Py_XDECREF(traceback);
    return -1;
}

/* The index of the parameter with this name, or -1. */
static Py_ssize_t find_parameter(const Binder *binder, PyObject *name) {
    /* Names are interned, as are the keywords that stand in source code. */
    for (Py_ssize_t i = 0; i < binder->count; i++) {
        if (name == binder->parameters[i].name) {
            return i;
        }
    }
    for (Py_ssize_t i = 0; i < binder->count; i++) {
        if (PyUnicode_Compare(name, binder->parameters[i].name) == 0) {
            return i;
        }
    }
    return -1;
}

int arrange(const Binder *binder, PyObject *const *args, Py_ssize_t positional, PyObject *keywords,
            PyObject **arranged) {
    if (positional > binder->count) {
        PyErr_Format(binder->state->argument_error, "%U takes %zd argument%s, and got %zd",
                     binder->name, binder->count, binder->count == 1 ? "" : "s", positional);
        return -1;
    }
    for (Py_ssize_t i = 0; i < binder->count; i++) {
        arranged[i] = i < positional ? args[i] : NULL;
    }
    Py_ssize_t keyword_count = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    for (Py_ssize_t k = 0; k < keyword_count; k++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, k);
        Py_ssize_t i = find_parameter(binder, keyword);
        if (i < 0) {
            PyErr_Format(binder->state->argument_error, "%U has no argument %R", binder->name,
                         keyword);
            return -1;
        }
        if (arranged[i]) {
            return refuse(binder, &binder->parameters[i], "it is given twice");
        }
        arranged[i] = args[positional + k];
    }
    for (Py_ssize_t i = 0; i < binder->count; i++) {
        if (!arranged[i]) {
            arranged[i] = binder->parameters[i].default_value;
        }
        if (!arranged[i]) {
            return refuse(binder, &binder->parameters[i], "it is missing");
        }
    }
    return 0;
}

/* Whether `object` is one untyped pointer, as ctypes.c_void_p is. If so, stores its value. */
static int read_void_pointer(PyObject *object, void **address) {
    Py_buffer view;
    if (!PyObject_CheckBuffer(object)) {
        return 0;
    }
    if (PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO)) {
        PyErr_Clear(); /* bind_array meets the same error, and reports it */
        return 0;
    }
    /* The format is "P", perhaps after a character for the byte order. */
    int has_pointer_format = view.format && strchr(view.format, 'P') && strlen(view.format) <= 2;
    int is_pointer = has_pointer_format && view.ndim == 0 && view.len == sizeof *address;
    if (is_pointer) {
        memcpy(address, view.buf, sizeof *address);
    }
    PyBuffer_Release(&view);
    return is_pointer;
}

static int bind_pointer(const Binder *binder, Parameter *parameter, Frame *frame, PyObject *object,
                        void **address) {
    if (object == Py_None) {
        *address = NULL;
        return 0;
    }
    if (PyBool_Check(object)) {
        return refuse(binder, parameter, "%R is no address", object);
    }
    if (PyLong_Check(object)) {
        *address = (void *)PyLong_AsSize_t(object);
        return PyErr_Occurred() ? refuse_with_cause(binder, parameter) : 0;
    }
    /* For a pointer to a pointer, it is the place that the kernel writes to. */
    if (!parameter->holds_pointers && read_void_pointer(object, address)) {
        return 0;
    }
    cpugate_array array;
    if (bind_array(binder, parameter, frame, object, &array)) {
        return -1;
    }
    *address = array.data;
    if ((unsigned long long)array.length >= parameter->maximum) {
        return 0;
    }
    return refuse(binder, parameter, "it points to %llu elements, and the array has %lld",
                  parameter->maximum, (long long)array.length);
}

static int bind_text(const Binder *binder, const Parameter *parameter, PyObject *object,
                     cpugate_text *text) {
    if (!PyUnicode_Check(object)) {
        return refuse(binder, parameter, "expected a str, got %s", Py_TYPE(object)->tp_name);
    }
    Py_ssize_t length;
    text->data = (char *)PyUnicode_AsUTF8AndSize(object, &length);
    if (!text->data) {
        return refuse_with_cause(binder, parameter);
    }
    text->length = length;
    return 0;
}

static int bind_one(const Binder *binder, Parameter *parameter, Frame *frame, PyObject *object,
                    cpugate_value *value) {
    if (parameter->kind == ARRAY_KIND && Py_TYPE(object) == LOAD_POINTER(binder->state->ndarray)) {
        int status = bind_ndarray(binder, parameter, frame, object, &value->array);
        if (status != NOT_BOUND) {
            return status;
        }
    }
    if (object == Py_None && parameter->is_optional) {
        memset(value, 0, sizeof *value);
        frame->absent |= (uint64_t)1 << (parameter - binder->parameters);
        return 0;
    }
    if (parameter->helper) {
        object = PyObject_CallOneArg(parameter->helper, object);
        if (!object) {
            return refuse_with_cause(binder, parameter);
        }
        hold(frame, object);
    }
    switch (parameter->kind) {
    case ARRAY_KIND:
        return bind_array(binder, parameter, frame, object, &value->array);
    case POINTER_KIND:
        return bind_pointer(binder, parameter, frame, object, &value->pointer);
    case TEXT_KIND:
        return bind_text(binder, parameter, object, &value->str);
    case HANDLE_KIND:
        return bind_handle(binder, parameter, frame, object, &value->handle);
    case STRUCT_KIND: /* the helper made a bytearray of the struct's size */
        value->pointer = PyByteArray_AS_STRING(object);
        return 0;
    case BITS_KIND: { /* the helper made (words, bit), and checked that the bits lie within */
        PyObject *words;
        Py_ssize_t bit;
        if (!PyArg_ParseTuple(object, "On", &words, &bit)) {
            return -1;
        }
        value->bits.bit = (uintptr_t)bit;
        return bind_pointer(binder, parameter, frame, words, &value->bits.address);
    }
    default:
        return bind_scalar(binder, parameter, frame, object, value);
    }
}

int bind_arguments(Binder *binder, Frame *frame, PyObject *const *args, size_t nargsf,
                   PyObject *keywords) {
    PyObject *arranged[MAX_ROWS];
    if (keywords || PyVectorcall_NARGS(nargsf) != binder->count) {
        if (arrange(binder, args, PyVectorcall_NARGS(nargsf), keywords, arranged)) {
            return -1;
        }
        args = arranged;
    }
    for (Py_ssize_t i = 0; i < binder->count; i++) {
        if (bind_one(binder, &binder->parameters[i], frame, args[i], &frame->values[i])) {
            return -1;
        }
    }
    return binder->takes_computed ? check_computed_extents(binder, frame) : 0;
}

static int read_dimensions(PyObject *dimensions, Parameter *parameter) {
    parameter->rank = (int)Py_MIN(PyTuple_GET_SIZE(dimensions), MAX_DIMENSIONS);
    for (int axis = 0; axis < parameter->rank; axis++) {
        Dimension *dimension = &parameter->dimensions[axis];
        long long factor;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(dimensions, axis), "iLO", &dimension->name, &factor,
                              &dimension->formula)) {
            return -1;
        }
        dimension->factor = factor;
        if (dimension->name == CHOSEN_EXTENT) {
            parameter->chosen++;
        }
    }
    return 0;
}

/* Reads one row of the tables that dispatch/binding.py makes. */
static int read_parameter(PyObject *row, Parameter *parameter) {
    PyObject *dimensions;
    int has_default;
    if (!PyArg_ParseTuple(row, "UUpOOOUCCnnLKppppppO!", &parameter->name, &parameter->text,
                          &has_default, &parameter->default_value, &parameter->helper,
                          &parameter->accepts_format, &parameter->handle_name, &parameter->kind,
                          &parameter->element_kind, &parameter->size, &parameter->alignment,
                          &parameter->minimum, &parameter->maximum, &parameter->holds_pointers,
                          &parameter->written, &parameter->is_optional, &parameter->is_strided,
                          &parameter->has_leading, &parameter->is_result, &PyTuple_Type,
                          &dimensions)) {
        return -1;
    }
    if (!has_default) {
        parameter->default_value = NULL;
    }
    if (parameter->helper == Py_None) {
        parameter->helper = NULL;
    }
    parameter->is_flexible = parameter->is_strided || parameter->has_leading;
    parameter->type_number = (unsigned)type_number_for(parameter->element_kind, parameter->size);
    return read_dimensions(dimensions, parameter);
}

static int takes_computed_extents(const Binder *binder) {
    for (Py_ssize_t i = 0; i < binder->count; i++) {
        const Parameter *parameter = &binder->parameters[i];
        for (int axis = 0; axis < parameter->rank; axis++) {
            if (parameter->dimensions[axis].name == COMPUTED_EXTENT) {
                return 1;
            }
        }
    }
    return 0;
}

static int has_plain_result(const Binder *binder) {
    int kind = binder->parameters[binder->count].kind;
    int needs_memory =
        kind == ARRAY_KIND || kind == STRUCT_KIND || kind == TEXT_KIND || kind == HANDLE_KIND;
    return binder->result_count == 1 && !needs_memory;
}

/* Binder(name, dimension_names, rows, count): rows for `count` parameters, then for the results. */
static PyObject *binder_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *name, *dimension_names, *rows;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "UO!O!n", &name, &PyTuple_Type, &dimension_names, &PyTuple_Type,
                          &rows, &count)) {
        return NULL;
    }
    Py_ssize_t row_count = PyTuple_GET_SIZE(rows);
    if (count < 0 || count >= row_count || row_count > MAX_ROWS ||
        row_count - count > MAX_RESULTS ||
        PyTuple_GET_SIZE(dimension_names) > MAX_DIMENSION_NAMES) {
        return PyErr_Format(PyExc_ValueError, "too many parameters, results or dimensions");
    }
    Binder *binder = (Binder *)type->tp_alloc(type, row_count - 1);
    if (!binder) {
        return NULL;
    }
    binder->state = PyType_GetModuleState(type);
    binder->description = Py_NewRef(args);
    binder->name = name;
    binder->dimension_names = dimension_names;
    binder->count = count;
    binder->result_count = (int)(row_count - count);
    for (Py_ssize_t i = 0; i < row_count; i++) {
        if (read_parameter(PyTuple_GET_ITEM(rows, i), &binder->parameters[i])) {
            Py_DECREF(binder);
            return NULL;
        }
    }
    binder->takes_computed = takes_computed_extents(binder);
    binder->has_plain_result = has_plain_result(binder);
    return (PyObject *)binder;
}

static void binder_dealloc(PyObject *self) {
    Binder *binder = (Binder *)self;
    for (Py_ssize_t i = 0; i < binder->count + binder->result_count; i++) {
        Py_XDECREF(binder->parameters[i].known_format);
    }
    Py_DECREF(binder->description);
    free_instance(self);
}

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)binder_new},
    {Py_tp_dealloc, (void *)binder_dealloc},
    {0, NULL},
};
static PyType_Spec spec = {
    .name = "cpugate._native.Binder",
    .basicsize = sizeof(Binder),
    .itemsize = sizeof(Parameter),
    .flags = TYPE_FLAGS,
    .slots = slots,
};

int add_binder(PyObject *module) {
    State *state = PyModule_GetState(module);
    PyObject *errors = PyImport_ImportModule("cpugate.errors");
    if (!errors) {
        return -1;
    }
    state->argument_error = PyObject_GetAttrString(errors, "ArgumentError");
    if (state->argument_error) {
        state->kernel_error = PyObject_GetAttrString(errors, "KernelError");
    }
    Py_DECREF(errors);
    if (!state->kernel_error) {
        return -1;
    }
    state->binder_type = add_type(module, &spec);
    return state->binder_type ? 0 : -1;
}
