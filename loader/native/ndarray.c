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

enum {
    C_CONTIGUOUS = 0x1,
    WRITEABLE = 0x400
};
/* Set on the results of broadcast_arrays, which the buffer protocol gives as read-only. */
#define WARN_ON_WRITE 0x80000000u

/* By NumPy's type number. Other dtypes are left to the buffer protocol. */
static const struct {
    char kind, size;
} elements[TYPE_NUMBERS] = {
    {BOOLEAN_KIND, 1},                  /* NPY_BOOL */
    {SIGNED_KIND, 1},                   /* NPY_BYTE */
    {UNSIGNED_KIND, 1},                 /* NPY_UBYTE */
    {SIGNED_KIND, sizeof(short)},       /* NPY_SHORT */
    {UNSIGNED_KIND, sizeof(short)},     /* NPY_USHORT */
    {SIGNED_KIND, sizeof(int)},         /* NPY_INT */
    {UNSIGNED_KIND, sizeof(int)},       /* NPY_UINT */
    {SIGNED_KIND, sizeof(long)},        /* NPY_LONG */
    {UNSIGNED_KIND, sizeof(long)},      /* NPY_ULONG */
    {SIGNED_KIND, sizeof(long long)},   /* NPY_LONGLONG */
    {UNSIGNED_KIND, sizeof(long long)}, /* NPY_ULONGLONG */
    {FLOAT_KIND, 4},                    /* NPY_FLOAT */
    {FLOAT_KIND, 8},                    /* NPY_DOUBLE */
    [14] = {COMPLEX_KIND, 8},           /* NPY_CFLOAT */
    [15] = {COMPLEX_KIND, 16},          /* NPY_CDOUBLE */
    [23] = {FLOAT_KIND, 2},             /* NPY_HALF */
};

/* Places in NumPy's table of functions, from numpy/__multiarray_api.h. */
enum {
    GET_ABI_VERSION = 0, /* PyArray_GetNDArrayCVersion */
    DESCR_FROM_TYPE = 45,
    ZEROS = 183
};
typedef unsigned (*GetAbiVersion)(void);
typedef Dtype *(*DescrFromType)(int type_number);
typedef PyObject *(*Zeros)(int rank, const Py_intptr_t *shape, Dtype *stolen, int is_fortran);

static int is_named_ndarray(const PyTypeObject *type) {
    return !(type->tp_flags & Py_TPFLAGS_HEAPTYPE) && !strcmp(type->tp_name, "numpy.ndarray");
}

/* The table of functions of the NumPy that is imported, or NULL. */
static void **numpy_api(void) {
    static const char *const homes[] = {"numpy._core._multiarray_umath",
                                        "numpy.core._multiarray_umath"};
    void **table = NULL;
    for (size_t i = 0; !table && i < sizeof homes / sizeof *homes; i++) {
        PyObject *module = PyMapping_GetItemString(PyImport_GetModuleDict(), homes[i]);
        PyObject *capsule = module ? PyObject_GetAttrString(module, "_ARRAY_API") : NULL;
        table = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
        Py_XDECREF(capsule);
        Py_XDECREF(module);
        PyErr_Clear();
    }
    return table;
}

void recognise_ndarray(State *state, PyTypeObject *type) {
    if (LOAD_POINTER(state->ndarray_seen)) {
        return;
    }
    while (type && !is_named_ndarray(type)) {
        type = type->tp_base;
    }
    if (!type) {
        return;
    }
    void **api = numpy_api();
    unsigned abi = api ? ((GetAbiVersion)(uintptr_t)api[GET_ABI_VERSION])() >> 24 : 0;
    if (abi == 1 || abi == 2) {
        STORE_POINTER(state->numpy_api, api);
        STORE_POINTER(state->ndarray, type);
    }
    STORE_POINTER(state->ndarray_seen, type);
}

int type_number_for(int element_kind, Py_ssize_t size) {
    for (int number = 0; number < TYPE_NUMBERS; number++) {
        if (elements[number].kind == element_kind && elements[number].size == size) {
            return number;
        }
    }
    return OTHER_NUMBER;
}

/* A dtype of another package has no fixed number, so it is known by its name. */
static int is_bfloat16(const Dtype *dtype) {
    return dtype->type_number >= TYPE_NUMBERS &&
           !strcmp(dtype->scalar_type->tp_name, "ml_dtypes.bfloat16");
}

static inline int is_byte_swapped(const Dtype *dtype) {
    return dtype->byte_order == (PY_LITTLE_ENDIAN ? '>' : '<');
}

static inline int has_element(const Parameter *parameter, unsigned number) {
    return elements[number].kind == parameter->element_kind &&
           elements[number].size == parameter->size;
}

static inline int has_wanted_elements(const NdArray *source, const Parameter *parameter) {
    unsigned number = (unsigned)source->dtype->type_number;
    if (is_byte_swapped(source->dtype)) {
        return 0;
    }
    if (number >= TYPE_NUMBERS) {
        return parameter->element_kind == BFLOAT_KIND && is_bfloat16(source->dtype);
    }
    return number == parameter->type_number || has_element(parameter, number);
}

int element_of_ndarray(PyObject *ndarray) {
    const Dtype *dtype = ((const NdArray *)ndarray)->dtype;
    if ((unsigned)dtype->type_number < TYPE_NUMBERS) {
        return dtype->type_number;
    }
    return is_bfloat16(dtype) ? BFLOAT_NUMBER : OTHER_NUMBER;
}

int may_take_element(const Parameter *parameter, int number) {
    if (parameter->kind != ARRAY_KIND || parameter->element_kind == STRUCT_KIND ||
        number == OTHER_NUMBER) {
        return 1;
    }
    if (number == BFLOAT_NUMBER) {
        return parameter->element_kind == BFLOAT_KIND;
    }
    return has_element(parameter, (unsigned)number);
}

int may_take_ndarray(const Parameter *parameter, PyObject *ndarray) {
    const NdArray *source = (const NdArray *)ndarray;
    int has_rank =
        parameter->has_leading ? source->rank >= parameter->rank : source->rank == parameter->rank;
    if (!has_rank || !(parameter->is_strided || (source->flags & C_CONTIGUOUS))) {
        return 0;
    }
    return parameter->element_kind == STRUCT_KIND || has_wanted_elements(source, parameter);
}

static inline int has_usable_memory(const NdArray *source, const Parameter *parameter,
                                    unsigned layout) {
    unsigned wanted = parameter->written ? layout | WRITEABLE : layout;
    return (source->flags & (wanted | WARN_ON_WRITE)) == wanted &&
           is_aligned(source->data, parameter->alignment);
}

/* Returns NOT_BOUND for strides that arrays.c may have to refuse. */
static int read_strides(const NdArray *source, const Parameter *parameter, int64_t *strides) {
    /* A number's size is a power of two, and a shift is far quicker than a division. */
    int shift = 0;
    while (((Py_ssize_t)1 << shift) < parameter->size) {
        shift++;
    }
    for (int axis = 0; axis < source->rank; axis++) {
        Py_intptr_t bytes = source->strides[axis];
        if ((bytes & (parameter->size - 1)) || (parameter->written && bytes == 0)) {
            return NOT_BOUND;
        }
        strides[axis] = Py_ARITHMETIC_RIGHT_SHIFT(Py_intptr_t, bytes, shift);
    }
    return 0;
}

static inline void lend(const Parameter *parameter, Frame *frame, PyObject *object,
                        const int64_t *shape, int64_t length, cpugate_array *array) {
    const NdArray *source = (const NdArray *)object;
    *array = (cpugate_array){source->data, shape, length, source->rank};
    count_bytes(frame, length * parameter->size);
    /* As with a buffer, this reference makes ndarray.resize refuse during the call. */
    hold(frame, Py_NewRef(object));
}

/* For a parameter that is `strided`, or has `...`. */
static Py_NO_INLINE int bind_flexibly(const Binder *binder, const Parameter *parameter,
                                      Frame *frame, PyObject *object, cpugate_array *array) {
    const NdArray *source = (const NdArray *)object;
    unsigned layout = parameter->is_strided ? 0 : C_CONTIGUOUS;
    if (source->rank > MAX_RANK || !has_wanted_elements(source, parameter) ||
        !has_usable_memory(source, parameter, layout)) {
        return NOT_BOUND;
    }
    int64_t *shape = shape_in(frame, binder, parameter);
    if (parameter->is_strided && read_strides(source, parameter, shape + source->rank)) {
        return NOT_BOUND;
    }
    int64_t length = 1;
    for (int axis = 0; axis < source->rank; axis++) {
        shape[axis] = source->shape[axis];
        length *= shape[axis];
    }
    if (check_shape(binder, parameter, frame, source->rank)) {
        return -1;
    }
    lend(parameter, frame, object, shape, length, array);
    return 0;
}

int bind_ndarray(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                 cpugate_array *array) {
    const NdArray *source = (const NdArray *)object;
    if (parameter->is_flexible) {
        return bind_flexibly(binder, parameter, frame, object, array);
    }
    if (source->rank != parameter->rank || !has_wanted_elements(source, parameter) ||
        !has_usable_memory(source, parameter, C_CONTIGUOUS)) {
        return NOT_BOUND;
    }
    int64_t *shape = shape_in(frame, binder, parameter);
    int64_t length = 1;
    for (int axis = 0; axis < source->rank; axis++) {
        shape[axis] = source->shape[axis];
        length *= shape[axis];
        if (agree_on_dimension(binder, parameter, frame, axis, shape[axis])) {
            return -1;
        }
    }
    lend(parameter, frame, object, shape, length, array);
    return 0;
}

int view_bfloat16(const State *state, PyObject *object, Py_buffer *view) {
    const NdArray *source = (const NdArray *)object;
    PyTypeObject *ndarray = LOAD_POINTER(state->ndarray);
    if (!ndarray || !PyObject_TypeCheck(object, ndarray) || !is_bfloat16(source->dtype) ||
        is_byte_swapped(source->dtype)) {
        return NOT_BOUND;
    }
    view->buf = source->data;
    view->format = BFLOAT_FORMAT;
    view->itemsize = 2;
    view->readonly = (source->flags & (WRITEABLE | WARN_ON_WRITE)) != WRITEABLE;
    view->ndim = source->rank;
    view->shape = (Py_ssize_t *)source->shape;
    view->strides = (Py_ssize_t *)source->strides;
    return 0;
}

PyObject *new_ndarray(const Binder *binder, const Parameter *result, Frame *frame, int rank,
                      cpugate_array *array) {
    void **api = LOAD_POINTER(binder->state->numpy_api);
    const int64_t *shape = shape_in(frame, binder, result);
    Py_intptr_t extents[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        extents[axis] = (Py_intptr_t)shape[axis];
        if (extents[axis] != shape[axis]) {
            return PyErr_NoMemory();
        }
    }
    Dtype *dtype = ((DescrFromType)(uintptr_t)api[DESCR_FROM_TYPE])((int)result->type_number);
    PyObject *object = dtype ? ((Zeros)(uintptr_t)api[ZEROS])(rank, extents, dtype, 0) : NULL;
    if (!object) {
        return NULL;
    }
    int64_t length = 1; /* NumPy has refused a product that overflows */
    for (int axis = 0; axis < rank; axis++) {
        length *= shape[axis];
    }
    *array = (cpugate_array){((NdArray *)object)->data, shape, length, rank};
    count_bytes(frame, length * result->size);
    return object;
}

static int is_subclass_of_ndarray(const PyTypeObject *type) {
    for (const PyTypeObject *base = type->tp_base; base; base = base->tp_base) {
        if (is_named_ndarray(base)) {
            return 1;
        }
    }
    return 0;
}

int require_unmasked(PyObject *object) {
    if (!is_subclass_of_ndarray(Py_TYPE(object))) {
        return 0;
    }
    PyObject *mask = PyObject_GetAttrString(object, "_mask");
    if (!mask) {
        if (!PyErr_ExceptionMatches(PyExc_AttributeError)) {
            return -1;
        }
        PyErr_Clear();
        return 0;
    }
    /* Scan the mask's bytes, since any() does not work on the mask of a structured array. */
    PyObject *bytes = PyObject_CallMethod(mask, "tobytes", NULL);
    Py_DECREF(mask);
    if (!bytes) {
        return -1;
    }
    int is_masked = !PyBytes_Check(bytes) ||
                    memchr(PyBytes_AS_STRING(bytes), 1, (size_t)PyBytes_GET_SIZE(bytes));
    Py_DECREF(bytes);
    if (is_masked) {
        PyErr_SetString(PyExc_ValueError,
                        "it has masked elements, and the mask would be lost; use filled()");
        return -1;
    }
    return 0;
}
