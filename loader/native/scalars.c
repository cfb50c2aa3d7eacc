/* Numbers, from Python and back. */
#include "binder.h"

static void store_integer(cpugate_value *value, Py_ssize_t size, uint64_t bits) {
    if (size == 1) value->u8 = (uint8_t)bits;
    else if (size == 2) value->u16 = (uint16_t)bits;
    else if (size == 4) value->u32 = (uint32_t)bits;
    else value->u64 = bits;
}

static int bind_integer(const Binder *binder, const Parameter *parameter, Frame *frame,
                        PyObject *object, cpugate_value *value) {
    PyObject *integer = PyLong_Check(object) || !require_unmasked(object) ? PyNumber_Index(object) : NULL;
    if (!integer) return refuse_with_cause(binder, parameter);
    int overflow;
    long long small = PyLong_AsLongLongAndOverflow(integer, &overflow);
    unsigned long long bits = overflow > 0 ? PyLong_AsUnsignedLongLong(integer) : (unsigned long long)small;
    Py_DECREF(integer);
    int negative = !overflow && small < 0;
    if (overflow < 0 || (overflow && PyErr_Occurred()) ||
        (negative ? small < parameter->minimum : bits > parameter->maximum)) {
        PyErr_Clear();
        return overflow ? refuse(binder, parameter, "it is out of the range %lld to %llu",
                                 parameter->minimum, parameter->maximum)
                        : refuse(binder, parameter, "%lld is out of the range %lld to %llu", small,
                                 parameter->minimum, parameter->maximum);
    }
    store_integer(value, parameter->size, bits);
    return parameter->rank ? agree_on_dimension(binder, parameter, frame, 0, small) : 0;
}

/* Detects NumPy's complex and string scalars, which convert to float although Python's do not. */
static int is_not_real(PyObject *object) {
    Py_buffer view;
    if (PyComplex_Check(object) || PyUnicode_Check(object) || PyBytes_Check(object)) return 1;
    if (!PyObject_CheckBuffer(object)) return 0;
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
    if (!is_builtin && require_unmasked(object)) return -1;
    *number = PyFloat_AsDouble(object);
    if (*number == -1.0 && PyErr_Occurred()) return -1;
    if (is_builtin || !isinf(*number)) return 0;
    /* A long double or a Decimal that is too large becomes infinity without an error. */
    PyObject *infinity = PyFloat_FromDouble(*number);
    int is_infinite = infinity ? PyObject_RichCompareBool(object, infinity, Py_EQ) : -1;
    Py_XDECREF(infinity);
    if (!is_infinite) PyErr_SetString(PyExc_OverflowError, "it is too large for a float");
    return is_infinite > 0 ? 0 : -1;
}

static int bind_float(const Binder *binder, const Parameter *parameter, PyObject *object,
                      cpugate_value *value) {
    double number = 0;
    int failed = read_real(object, &number);
    if (failed || parameter->size == 8) value->f64 = number;
    else if (parameter->size == 4) failed = PyFloat_Pack4(number, (char *)value, PY_LITTLE_ENDIAN);
    else failed = PyFloat_Pack2(number, (char *)value, PY_LITTLE_ENDIAN);
    return failed ? refuse_with_cause(binder, parameter) : 0;
}

int bind_scalar(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                cpugate_value *value) {
    if (parameter->kind == FLOAT_KIND) return bind_float(binder, parameter, object, value);
    /* Unlike Python's bool, numpy.bool is not an integer type. */
    if (parameter->kind == BOOLEAN_KIND && !strncmp(Py_TYPE(object)->tp_name, "numpy.bool", 10))
        object = PyObject_IsTrue(object) ? Py_True : Py_False;
    return bind_integer(binder, parameter, frame, object, value);
}

PyObject *box_scalar(const Parameter *result, const cpugate_value *value) {
    Py_ssize_t size = result->size;
    switch (result->kind) {
    case FLOAT_KIND:
        if (size == 2) return PyFloat_FromDouble(PyFloat_Unpack2((const char *)value, PY_LITTLE_ENDIAN));
        return PyFloat_FromDouble(size == 4 ? value->f32 : value->f64);
    case SIGNED_KIND:
        return PyLong_FromLongLong(size == 1 ? value->i8 : size == 2 ? value->i16
                                   : size == 4 ? value->i32 : value->i64);
    case UNSIGNED_KIND:
        return PyLong_FromUnsignedLongLong(size == 1 ? value->u8 : size == 2 ? value->u16
                                           : size == 4 ? value->u32 : value->u64);
    case BOOLEAN_KIND:
        return PyBool_FromLong(value->u1);
    case POINTER_KIND:
        return value->pointer ? PyLong_FromVoidPtr(value->pointer) : Py_NewRef(Py_None);
    case BITS_KIND:
        return Py_BuildValue("Nn", PyLong_FromVoidPtr(value->bits.address), (Py_ssize_t)value->bits.bit);
    default:
        Py_RETURN_NONE;
    }
}

/* The same rules, for the members of a struct, which Python converts. */
static PyObject *real_number(PyObject *Py_UNUSED(module), PyObject *object) {
    double number;
    return read_real(object, &number) ? NULL : PyFloat_FromDouble(number);
}

static PyObject *unmasked(PyObject *Py_UNUSED(module), PyObject *object) {
    return require_unmasked(object) ? NULL : Py_NewRef(object);
}

static PyMethodDef functions[] = {
    {"real_number", real_number, METH_O, NULL}, {"unmasked", unmasked, METH_O, NULL}, {NULL, NULL, 0, NULL},
};

int add_scalars(PyObject *module) { return PyModule_AddFunctions(module, functions); }
