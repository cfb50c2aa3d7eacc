/* Numbers, from Python and back. */
#include "binder.h"

static void store_integer(cpugate_value *value, Py_ssize_t size, uint64_t bits) {
    if (size == 1) {
        value->u8 = (uint8_t)bits;
    } else if (size == 2) {
        value->u16 = (uint16_t)bits;
    } else if (size == 4) {
        value->u32 = (uint32_t)bits;
    } else {
        value->u64 = bits;
    }
}

static int64_t load_signed(const cpugate_value *value, Py_ssize_t size) {
    switch (size) {
    case 1:
        return value->i8;
    case 2:
        return value->i16;
    case 4:
        return value->i32;
    default:
        return value->i64;
    }
}

static uint64_t load_unsigned(const cpugate_value *value, Py_ssize_t size) {
    switch (size) {
    case 1:
        return value->u8;
    case 2:
        return value->u16;
    case 4:
        return value->u32;
    default:
        return value->u64;
    }
}

static double load_float(const cpugate_value *value, Py_ssize_t size) {
    switch (size) {
    case 2:
        return PyFloat_Unpack2((const char *)value, PY_LITTLE_ENDIAN);
    case 4:
        return value->f32;
    default:
        return value->f64;
    }
}

/* For an integer that a `long long` can't hold. Only a u64 can take one. */
static int bind_wide_integer(const Binder *binder, const Parameter *parameter, PyObject *integer,
                             cpugate_value *value) {
    unsigned long long number = PyLong_AsUnsignedLongLong(integer);
    if (PyErr_Occurred() || number > parameter->maximum) {
        PyErr_Clear();
        return refuse(binder, parameter, "it is out of the range %lld to %llu", parameter->minimum,
                      parameter->maximum);
    }
    value->u64 = number;
    return 0;
}

static int bind_integer(const Binder *binder, const Parameter *parameter, Frame *frame,
                        PyObject *object, cpugate_value *value) {
    int is_int = PyLong_Check(object);
    if (!is_int && require_unmasked(object)) {
        return refuse_with_cause(binder, parameter);
    }
    PyObject *integer = is_int ? Py_NewRef(object) : PyNumber_Index(object);
    if (!integer) {
        return refuse_with_cause(binder, parameter);
    }
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (overflow) {
        int status = bind_wide_integer(binder, parameter, integer, value);
        Py_DECREF(integer);
        return status;
    }
    Py_DECREF(integer);
    int is_in_range = number < 0 ? number >= parameter->minimum
                                 : (unsigned long long)number <= parameter->maximum;
    if (!is_in_range) {
        return refuse(binder, parameter, "%lld is out of the range %lld to %llu", number,
                      parameter->minimum, parameter->maximum);
    }
    store_integer(value, parameter->size, (uint64_t)number);
    int sets_dimension = parameter->rank > 0;
    return sets_dimension ? agree_on_dimension(binder, parameter, frame, 0, number) : 0;
}

/* Detects NumPy's complex and string scalars, which convert to float although Python's do not. */
static int is_not_real(PyObject *object) {
    Py_buffer view;
    if (PyComplex_Check(object) || PyUnicode_Check(object) || PyBytes_Check(object)) {
        return 1;
    }
    if (!PyObject_CheckBuffer(object)) {
        return 0;
    }
    if (PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO)) {
        PyErr_Clear();
        return 0;
    }
    int found = view.format && strpbrk(view.format, "Zsw"); /* complex, bytes, text */
    PyBuffer_Release(&view);
    return found;
}

/* Converts as float() does, but rejects a value that would change by more than rounding. */
static int read_real(PyObject *object, double *number) {
    int is_builtin = PyFloat_Check(object) || PyLong_Check(object);
    if (!is_builtin && is_not_real(object)) {
        PyErr_Format(PyExc_TypeError, "must be real number, not %s", Py_TYPE(object)->tp_name);
        return -1;
    }
    if (!is_builtin && require_unmasked(object)) {
        return -1;
    }
    *number = PyFloat_AsDouble(object);
    if (*number == -1.0 && PyErr_Occurred()) {
        return -1;
    }
    if (is_builtin || !isinf(*number)) {
        return 0;
    }
    /* A long double or a Decimal that is too large becomes infinity without an error. */
    PyObject *infinity = PyFloat_FromDouble(*number);
    if (!infinity) {
        return -1;
    }
    int is_infinite = PyObject_RichCompareBool(object, infinity, Py_EQ);
    Py_DECREF(infinity);
    if (is_infinite < 0) {
        return -1;
    }
    if (!is_infinite) {
        PyErr_SetString(PyExc_OverflowError, "it is too large for a float");
        return -1;
    }
    return 0;
}

static int bind_float(const Binder *binder, const Parameter *parameter, PyObject *object,
                      cpugate_value *value) {
    double number = 0;
    if (PyFloat_CheckExact(object)) {
        number = PyFloat_AS_DOUBLE(object);
    } else if (read_real(object, &number)) {
        return refuse_with_cause(binder, parameter);
    }
    int failed = 0; /* packing refuses a number that is too large for the type */
    if (parameter->size == 8) {
        value->f64 = number;
    } else if (parameter->size == 4) {
        failed = PyFloat_Pack4(number, (char *)value, PY_LITTLE_ENDIAN);
    } else {
        failed = PyFloat_Pack2(number, (char *)value, PY_LITTLE_ENDIAN);
    }
    return failed ? refuse_with_cause(binder, parameter) : 0;
}

static int read_bfloat(PyObject *object, uint16_t *bits) {
    double number = 0;
    float single;
    if (read_real(object, &number) || PyFloat_Pack4(number, (char *)&single, PY_LITTLE_ENDIAN)) {
        return -1;
    }
    *bits = cpugate_float_to_bf16(single);
    if (isinf(cpugate_bf16_to_float(*bits)) && !isinf(single)) {
        PyErr_SetString(PyExc_OverflowError, "it is too large for a bf16");
        return -1;
    }
    return 0;
}

/* Each part is held to the rules of a real number. */
static int read_complex(PyObject *object, double parts[2]) {
    static const char *const names[] = {"real", "imag"};
    if (PyComplex_CheckExact(object)) {
        parts[0] = PyComplex_RealAsDouble(object);
        parts[1] = PyComplex_ImagAsDouble(object);
        return 0;
    }
    if (require_unmasked(object)) {
        return -1;
    }
    if (!PyObject_HasAttrString(object, "imag")) {
        parts[1] = 0;
        return read_real(object, &parts[0]);
    }
    for (int i = 0; i < 2; i++) {
        PyObject *part = PyObject_GetAttrString(object, names[i]);
        int failed = !part || read_real(part, &parts[i]);
        Py_XDECREF(part);
        if (failed) {
            return -1;
        }
    }
    return 0;
}

static int bind_complex(const Binder *binder, const Parameter *parameter, PyObject *object,
                        cpugate_value *value) {
    double parts[2];
    if (read_complex(object, parts)) {
        return refuse_with_cause(binder, parameter);
    }
    for (int i = 0; i < 2; i++) {
        if (parameter->size == sizeof value->c128) {
            value->c128[i] = parts[i];
        } else if (PyFloat_Pack4(parts[i], (char *)&value->c64[i], PY_LITTLE_ENDIAN)) {
            return refuse_with_cause(binder, parameter);
        }
    }
    return 0;
}

/* A tensor of one element converts to a number, so its length would decide between overloads. */
static int require_no_dimensions(PyObject *object) {
    if (is_plain_value(object) || !PyObject_HasAttrString(object, "ndim")) {
        return 0;
    }
    PyObject *rank = PyObject_GetAttrString(object, "ndim");
    int has_dimensions = rank ? PyObject_IsTrue(rank) : -1;
    Py_XDECREF(rank);
    if (has_dimensions > 0) {
        PyErr_SetString(PyExc_TypeError, "expected a number, got an array");
    }
    return has_dimensions ? -1 : 0;
}

int bind_scalar(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                cpugate_value *value) {
    if (parameter->rivals_array && require_no_dimensions(object)) {
        return refuse_with_cause(binder, parameter);
    }
    if (parameter->kind == FLOAT_KIND) {
        return bind_float(binder, parameter, object, value);
    }
    if (parameter->kind == BFLOAT_KIND) {
        return read_bfloat(object, &value->bf16) ? refuse_with_cause(binder, parameter) : 0;
    }
    if (parameter->kind == COMPLEX_KIND) {
        return bind_complex(binder, parameter, object, value);
    }
    /* Unlike Python's bool, numpy.bool is not an integer type. */
    if (parameter->kind == BOOLEAN_KIND && !strncmp(Py_TYPE(object)->tp_name, "numpy.bool", 10)) {
        object = PyObject_IsTrue(object) ? Py_True : Py_False;
    }
    return bind_integer(binder, parameter, frame, object, value);
}

PyObject *box_scalar(const Parameter *result, const cpugate_value *value) {
    switch (result->kind) {
    case FLOAT_KIND:
        return PyFloat_FromDouble(load_float(value, result->size));
    case BFLOAT_KIND:
        return PyFloat_FromDouble(cpugate_bf16_to_float(value->bf16));
    case COMPLEX_KIND:
        if (result->size == sizeof value->c128) {
            return PyComplex_FromDoubles(value->c128[0], value->c128[1]);
        }
        return PyComplex_FromDoubles(value->c64[0], value->c64[1]);
    case SIGNED_KIND:
        return PyLong_FromLongLong(load_signed(value, result->size));
    case UNSIGNED_KIND:
        return PyLong_FromUnsignedLongLong(load_unsigned(value, result->size));
    case BOOLEAN_KIND:
        return PyBool_FromLong(value->u1);
    case POINTER_KIND:
        return value->pointer ? PyLong_FromVoidPtr(value->pointer) : Py_NewRef(Py_None);
    case BITS_KIND:
        return Py_BuildValue("Nn", PyLong_FromVoidPtr(value->bits.address),
                             (Py_ssize_t)value->bits.bit);
    default:
        Py_RETURN_NONE;
    }
}

/* The same rules, for the members of a struct, which Python converts. */
static PyObject *real_number(PyObject *Py_UNUSED(module), PyObject *object) {
    double number;
    return read_real(object, &number) ? NULL : PyFloat_FromDouble(number);
}

static PyObject *complex_number(PyObject *Py_UNUSED(module), PyObject *object) {
    double parts[2];
    return read_complex(object, parts) ? NULL : PyComplex_FromDoubles(parts[0], parts[1]);
}

static PyObject *round_to_bfloat16(PyObject *Py_UNUSED(module), PyObject *object) {
    uint16_t bits;
    return read_bfloat(object, &bits) ? NULL : PyFloat_FromDouble(cpugate_bf16_to_float(bits));
}

static PyObject *unmasked(PyObject *Py_UNUSED(module), PyObject *object) {
    return require_unmasked(object) ? NULL : Py_NewRef(object);
}

static PyMethodDef functions[] = {
    {"real_number", real_number, METH_O, NULL},
    {"complex_number", complex_number, METH_O, NULL},
    {"round_to_bfloat16", round_to_bfloat16, METH_O, NULL},
    {"unmasked", unmasked, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

int add_scalars(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
