/* Borrows a tensor through DLPack. The capsule is held, not consumed: when the frame drops it,
 * its own destructor releases the tensor. */
#include "binder.h"

/* The layouts of DLPack 1.x, from dlpack.h. Before 1.0, a capsule's pointer leads straight to the
 * tensor. */
typedef struct {
    void *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* in elements; no strides means C order */
    uint64_t byte_offset;
} Tensor;

typedef struct {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    Tensor tensor;
} VersionedTensor;

/* The devices whose memory the CPU can reach: the same that NumPy accepts. */
enum {
    DEVICE_CPU = 1,
    DEVICE_CUDA_HOST = 3,
    DEVICE_ROCM_HOST = 11,
    DEVICE_CUDA_MANAGED = 13
};
enum {
    FLAG_READ_ONLY = 1,
    FLAG_COPIED = 2
};

/* DLPack's type codes. */
enum {
    CODE_INT = 0,
    CODE_UINT = 1,
    CODE_FLOAT = 2,
    CODE_BFLOAT = 4,
    CODE_COMPLEX = 5,
    CODE_BOOL = 6
};

/* The buffer protocol's format for each of DLPack's element types. */
static const struct {
    uint8_t code, bits;
    const char *format;
} formats[] = {
    {CODE_INT, 8, "b"},
    {CODE_INT, 16, "h"},
    {CODE_INT, 32, "i"},
    {CODE_INT, 64, "q"},
    {CODE_UINT, 8, "B"},
    {CODE_UINT, 16, "H"},
    {CODE_UINT, 32, "I"},
    {CODE_UINT, 64, "Q"},
    {CODE_FLOAT, 16, "e"},
    {CODE_FLOAT, 32, "f"},
    {CODE_FLOAT, 64, "d"},
    {CODE_BOOL, 8, "?"},
    {CODE_BFLOAT, 16, BFLOAT_FORMAT},
    {CODE_COMPLEX, 64, "Zf"},
    {CODE_COMPLEX, 128, "Zd"},
};

static const char *format_of(const Tensor *tensor) {
    if (tensor->lanes != 1) {
        return NULL;
    }
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        if (formats[i].code == tensor->code && formats[i].bits == tensor->bits) {
            return formats[i].format;
        }
    }
    return NULL;
}

static PyObject *export_capsule(const State *state, PyObject *method) {
    PyObject *capsule =
        PyObject_Vectorcall(method, &state->tensors.version, 0, state->tensors.keywords);
    if (capsule || !PyErr_ExceptionMatches(PyExc_TypeError)) {
        return capsule;
    }
    PyErr_Clear(); /* a producer from before 1.0 takes no max_version */
    return PyObject_CallNoArgs(method);
}

static int is_torch_tensor(PyObject *object) {
    for (const PyTypeObject *type = Py_TYPE(object); type; type = type->tp_base) {
        if (!strcmp(type->tp_name, "torch._C.TensorBase") ||
            !strcmp(type->tp_name, "torch._C._TensorBase")) {
            return 1;
        }
    }
    return 0;
}

/* Calls a method that gives a bool or a size. Returns -1 on an error. */
static Py_ssize_t ask(PyObject *object, PyObject *method) {
    PyObject *answer = PyObject_CallMethodNoArgs(object, method);
    Py_ssize_t number = answer ? PyLong_AsSsize_t(answer) : -1;
    Py_XDECREF(answer);
    return number;
}

/* PyTorch also exports tensors whose values are not in their memory. */
static int check_torch_tensor(const Binder *binder, const Parameter *parameter, PyObject *object,
                              Py_buffer *view) {
    const TensorConstants *names = &binder->state->tensors;
    Py_ssize_t is_negated = ask(object, names->is_neg);
    if (is_negated > 0) {
        return refuse(binder, parameter, "it is a lazily negated view; use resolve_neg()");
    }
    Py_ssize_t offset = is_negated < 0 ? -1 : ask(object, names->storage_offset);
    if (offset < 0) {
        return refuse_with_cause(binder, parameter);
    }
    /* A slice of a tensor with no memory, such as a fake one, has its offset for an address. */
    if ((uintptr_t)view->buf == (uintptr_t)offset * (uintptr_t)view->itemsize) {
        view->buf = NULL;
    }
    return 0;
}

/* Fills `view` as the buffer protocol would, so that arrays.c checks both alike. */
static int describe(const Binder *binder, const Parameter *parameter, PyObject *object,
                    const Tensor *tensor, Py_buffer *view, Py_ssize_t *room) {
    int32_t device = tensor->device_type;
    if (device != DEVICE_CPU && device != DEVICE_CUDA_HOST && device != DEVICE_ROCM_HOST &&
        device != DEVICE_CUDA_MANAGED) {
        return refuse(binder, parameter, "it is not in the CPU's memory");
    }
    if (tensor->rank < 0 || tensor->rank > MAX_RANK) {
        return refuse(binder, parameter, "it has %d dimensions", tensor->rank);
    }
    view->format = (char *)format_of(tensor);
    if (!view->format) {
        return refuse(binder, parameter, "its elements have DLPack's type code %d, with %d bits",
                      tensor->code, tensor->bits * tensor->lanes);
    }
    view->buf = (void *)((uintptr_t)tensor->data + (uintptr_t)tensor->byte_offset);
    view->itemsize = tensor->bits / 8;
    view->ndim = tensor->rank;
    view->shape = room;
    view->strides = tensor->strides ? room + MAX_RANK : NULL;
    for (int axis = 0; axis < tensor->rank; axis++) {
        view->shape[axis] = (Py_ssize_t)tensor->shape[axis];
        if (view->strides) {
            view->strides[axis] = (Py_ssize_t)tensor->strides[axis] * view->itemsize;
        }
    }
    return is_torch_tensor(object) ? check_torch_tensor(binder, parameter, object, view) : 0;
}

/* A capsule from before 1.0 can't say that its memory is read-only, so it counts as such unless
 * its owner also gives that same memory as a writable array. Older PyTorch tensors do. */
static int shares_writable_array(PyObject *object, const void *data) {
    Py_buffer view;
    int shares = 0;
    PyObject *array = PyObject_CallMethod(object, "__array__", NULL);
    if (array && PyObject_GetBuffer(array, &view, PyBUF_RECORDS) == 0) {
        shares = view.buf == data || !view.len;
        PyBuffer_Release(&view);
    }
    Py_XDECREF(array);
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) {
        PyErr_Clear();
    }
    return shares;
}

const char *peek_at_tensor(const State *state, PyObject *object, PyObject **capsule,
                           Py_ssize_t *itemsize) {
    PyObject *method = PyObject_GetAttr(object, state->tensors.dlpack);
    *capsule = method ? export_capsule(state, method) : NULL;
    Py_XDECREF(method);
    const Tensor *tensor = NULL;
    if (!*capsule) {
        if (PyErr_ExceptionMatches(PyExc_Exception)) {
            PyErr_Clear(); /* view_dlpack meets the same error, and reports it */
        }
    } else if (PyCapsule_IsValid(*capsule, "dltensor")) {
        tensor = PyCapsule_GetPointer(*capsule, "dltensor");
    } else if (PyCapsule_IsValid(*capsule, "dltensor_versioned")) {
        const VersionedTensor *versioned = PyCapsule_GetPointer(*capsule, "dltensor_versioned");
        tensor = versioned->major == 1 ? &versioned->tensor : NULL;
    }
    if (!tensor) {
        return NULL;
    }
    *itemsize = tensor->bits / 8;
    return format_of(tensor);
}

static PyObject *capsule_of(const Binder *binder, const Parameter *parameter, const Frame *frame,
                            PyObject *object) {
    if (object == frame->exported) {
        return Py_NewRef(frame->capsule);
    }
    PyObject *method = PyObject_GetAttr(object, binder->state->tensors.dlpack);
    if (!method) {
        if (PyErr_ExceptionMatches(PyExc_AttributeError)) {
            PyErr_Clear();
            refuse(binder, parameter, "expected an array (a buffer or DLPack), got %s",
                   Py_TYPE(object)->tp_name);
        }
        return NULL;
    }
    PyObject *capsule = export_capsule(binder->state, method);
    Py_DECREF(method);
    if (!capsule) {
        refuse_with_cause(binder, parameter);
    }
    return capsule;
}

int view_dlpack(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                Py_buffer *view, Py_ssize_t room[2 * MAX_RANK]) {
    PyObject *capsule = capsule_of(binder, parameter, frame, object);
    if (!capsule) {
        return -1;
    }
    hold(frame, capsule);
    if (parameter->written) {
        frame->tensors[frame->tensor_count] = object;
        frame->tensor_count++;
    }

    if (PyCapsule_IsValid(capsule, "dltensor")) {
        const Tensor *tensor = PyCapsule_GetPointer(capsule, "dltensor");
        if (describe(binder, parameter, object, tensor, view, room)) {
            return -1;
        }
        view->readonly = !parameter->written || !shares_writable_array(object, view->buf);
        return PyErr_Occurred() ? -1 : 0;
    }
    const VersionedTensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!versioned) {
        return refuse_with_cause(binder, parameter);
    }
    if (versioned->major != 1) {
        return refuse(binder, parameter, "it speaks DLPack %u", versioned->major);
    }
    view->readonly = (versioned->flags & (FLAG_READ_ONLY | FLAG_COPIED)) != 0;
    return describe(binder, parameter, object, &versioned->tensor, view, room);
}

int note_writes(const Frame *frame) {
    PyObject *module = PyImport_ImportModule("cpugate.dispatch.tensors");
    if (!module) {
        return -1;
    }
    int status = 0;
    for (int i = 0; status == 0 && i < frame->tensor_count; i++) {
        PyObject *answer = PyObject_CallMethod(module, "note_write", "(O)", frame->tensors[i]);
        status = answer ? 0 : -1;
        Py_XDECREF(answer);
    }
    Py_DECREF(module);
    return status;
}

int add_tensor_constants(PyObject *module) {
    State *state = PyModule_GetState(module);
    TensorConstants *constants = &state->tensors;
    constants->dlpack = PyUnicode_InternFromString("__dlpack__");
    constants->is_neg = PyUnicode_InternFromString("is_neg");
    constants->storage_offset = PyUnicode_InternFromString("storage_offset");
    constants->keywords = Py_BuildValue("(N)", PyUnicode_InternFromString("max_version"));
    constants->version = Py_BuildValue("(ii)", 1, 0);
    return PyErr_Occurred() ? -1 : 0;
}
