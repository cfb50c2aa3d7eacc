/* Reads a NumPy array's own fields, which takes a quarter of the buffer protocol's time.
 * NumPy is needed neither to build this nor to run it. */
#include "binder.h"

/* The leading fields of PyArray_Descr and PyArrayObject_fields, from numpy/ndarraytypes.h.
 * They are the same in versions 1 and 2 of NumPy's ABI. */
typedef struct {
    PyObject_HEAD
    PyTypeObject *scalar_type;
    char kind, letter, byte_order, flags;
    int type_number;
} Dtype;

typedef struct {
    PyObject_HEAD
    char *data;
    int rank;
    Py_intptr_t *shape, *strides;
    PyObject *base;
    Dtype *dtype;
    unsigned flags;
} NdArray;

enum { C_CONTIGUOUS = 0x1, WRITEABLE = 0x400 };
/* Set on the results of broadcast_arrays, which the buffer protocol gives as read-only. */
#define WARN_ON_WRITE 0x80000000u

/* By NumPy's type number. Other dtypes are left to the buffer protocol. */
static const struct {
    char kind, size;
} elements[] = {
    {BOOLEAN_KIND, 1},
    {SIGNED_KIND, 1}, {UNSIGNED_KIND, 1},
    {SIGNED_KIND, sizeof(short)}, {UNSIGNED_KIND, sizeof(short)},
    {SIGNED_KIND, sizeof(int)}, {UNSIGNED_KIND, sizeof(int)},
    {SIGNED_KIND, sizeof(long)}, {UNSIGNED_KIND, sizeof(long)},
    {SIGNED_KIND, sizeof(long long)}, {UNSIGNED_KIND, sizeof(long long)},
    {FLOAT_KIND, 4}, {FLOAT_KIND, 8},
    [23] = {FLOAT_KIND, 2},
};

static int is_named_ndarray(const PyTypeObject *type) {
    return !(type->tp_flags & Py_TPFLAGS_HEAPTYPE) && !strcmp(type->tp_name, "numpy.ndarray");
}

/* The major version of the ABI of the NumPy that is imported, or 0. */
static unsigned numpy_abi(void) {
    static const char *const homes[] = {"numpy._core._multiarray_umath", "numpy.core._multiarray_umath"};
    unsigned version = 0;
    for (size_t i = 0; !version && i < sizeof homes / sizeof *homes; i++) {
        PyObject *module = PyMapping_GetItemString(PyImport_GetModuleDict(), homes[i]);
        PyObject *capsule = module ? PyObject_GetAttrString(module, "_ARRAY_API") : NULL;
        void **table = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
        /* The table's first entry is PyArray_GetNDArrayCVersion. */
        if (table) version = ((unsigned (*)(void))(uintptr_t)table[0])() >> 24;
        Py_XDECREF(capsule);
        Py_XDECREF(module);
        PyErr_Clear();
    }
    return version;
}

void recognise_ndarray(State *state, PyTypeObject *type) {
    if (LOAD_POINTER(state->ndarray_seen) || !is_named_ndarray(type)) return;
    unsigned abi = numpy_abi();
    if (abi == 1 || abi == 2) STORE_POINTER(state->ndarray, type);
    STORE_POINTER(state->ndarray_seen, type);
}

int bind_ndarray(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                 cpugate_array *array) {
    const NdArray *source = (const NdArray *)object;
    unsigned number = (unsigned)source->dtype->type_number;
    unsigned wanted = C_CONTIGUOUS | (parameter->written ? WRITEABLE : 0);
    if (parameter->kind != ARRAY_KIND || source->rank != parameter->rank ||
        number >= sizeof elements / sizeof *elements || elements[number].kind != parameter->element_kind ||
        elements[number].size != parameter->size ||
        source->dtype->byte_order == (PY_LITTLE_ENDIAN ? '>' : '<') ||
        (source->flags & (wanted | WARN_ON_WRITE)) != wanted ||
        (uintptr_t)source->data & (uintptr_t)(parameter->alignment - 1))
        return NOT_BOUND;
    int64_t *shape = frame->shapes[parameter - binder->parameters], length = 1;
    for (int axis = 0; axis < source->rank; axis++) {
        length *= shape[axis] = source->shape[axis];
        if (agree_on_dimension(binder, parameter, frame, axis, shape[axis])) return -1;
    }
    *array = (cpugate_array){source->data, shape, length};
    frame->bytes += (Py_ssize_t)length * parameter->size;
    /* As with a buffer, this reference makes ndarray.resize refuse during the call. */
    frame->held[frame->held_count++] = Py_NewRef(object);
    return 0;
}

int require_unmasked(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object)->tp_base;
    while (type && !is_named_ndarray(type)) type = type->tp_base;
    PyObject *mask = type ? PyObject_GetAttrString(object, "_mask") : NULL;
    if (!mask) {
        if (type && !PyErr_ExceptionMatches(PyExc_AttributeError)) return -1;
        PyErr_Clear();
        return 0;
    }
    /* Scan the mask's bytes, since any() does not work on the mask of a structured array. */
    PyObject *bytes = PyObject_CallMethod(mask, "tobytes", NULL);
    Py_DECREF(mask);
    if (!bytes) return -1;
    int is_masked = !PyBytes_Check(bytes) || memchr(PyBytes_AS_STRING(bytes), 1, (size_t)PyBytes_GET_SIZE(bytes));
    Py_DECREF(bytes);
    if (is_masked) PyErr_SetString(PyExc_ValueError, "it has masked elements, and the mask would be lost; use filled()");
    return -is_masked;
}
