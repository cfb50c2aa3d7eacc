/* Borrows a tensor through DLPack. The capsule is held, not consumed: when the frame drops it,
 * its own destructor releases the tensor. */
#include "binder.h"

/* The layouts of DLPack 1.x, from dlpack.h. Before 1.0, a capsule's pointer leads straight to the tensor. */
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
enum { DEVICE_CPU = 1, DEVICE_CUDA_HOST = 3, DEVICE_ROCM_HOST = 11, DEVICE_CUDA_MANAGED = 13 };
enum { FLAG_READ_ONLY = 1, FLAG_COPIED = 2 };

static const struct {
    uint8_t code, bits;
    const char *format;
} formats[] = {
    {0, 8, "b"},  {0, 16, "h"}, {0, 32, "i"}, {0, 64, "q"}, {1, 8, "B"},  {1, 16, "H"},
    {1, 32, "I"}, {1, 64, "Q"}, {2, 16, "e"}, {2, 32, "f"}, {2, 64, "d"}, {6, 8, "?"},
};

static PyObject *export_capsule(PyObject *method) {
    PyObject *keywords = Py_BuildValue("{s(ii)}", "max_version", 1, 0);
    if (!keywords) return NULL;
    PyObject *capsule = PyObject_VectorcallDict(method, NULL, 0, keywords);
    Py_DECREF(keywords);
    if (capsule || !PyErr_ExceptionMatches(PyExc_TypeError)) return capsule;
    PyErr_Clear(); /* a producer from before 1.0 takes no max_version */
    return PyObject_CallNoArgs(method);
}

static int describe(const Binder *binder, const Parameter *parameter, const Tensor *tensor,
                    Py_buffer *view, Py_ssize_t *room) {
    int32_t device = tensor->device_type;
    if (device != DEVICE_CPU && device != DEVICE_CUDA_HOST && device != DEVICE_ROCM_HOST &&
        device != DEVICE_CUDA_MANAGED)
        return refuse(binder, parameter, "it is not in the CPU's memory");
    if (tensor->rank < 0 || tensor->rank > MAX_RANK)
        return refuse(binder, parameter, "it has %d dimensions", tensor->rank);
    view->format = NULL;
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (formats[i].code == tensor->code && formats[i].bits == tensor->bits && tensor->lanes == 1)
            view->format = (char *)formats[i].format;
    if (!view->format)
        return refuse(binder, parameter, "its elements have DLPack's type code %d, with %d bits",
                      tensor->code, tensor->bits * tensor->lanes);
    view->buf = (void *)((uintptr_t)tensor->data + (uintptr_t)tensor->byte_offset);
    view->itemsize = tensor->bits / 8;
    view->ndim = tensor->rank;
    view->shape = room;
    view->strides = tensor->strides ? room + MAX_RANK : NULL;
    for (int axis = 0; axis < tensor->rank; axis++) {
        view->shape[axis] = (Py_ssize_t)tensor->shape[axis];
        if (view->strides) view->strides[axis] = (Py_ssize_t)tensor->strides[axis] * view->itemsize;
    }
    return 0;
}

/* A capsule from before 1.0 can't say that its memory is read-only, so it counts as such unless
 * its owner also gives that same memory as a writable array. Older PyTorch tensors do. */
static int shares_writable_array(PyObject *object, const void *data) {
    Py_buffer view;
    int shares = 0;
    PyObject *array = PyObject_CallMethod(object, "__array__", NULL);
    if (array && !PyObject_GetBuffer(array, &view, PyBUF_RECORDS)) {
        shares = view.buf == data || !view.len;
        PyBuffer_Release(&view);
    }
    Py_XDECREF(array);
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    return shares;
}

int view_dlpack(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                Py_buffer *view, Py_ssize_t room[2 * MAX_RANK]) {
    PyObject *method = PyObject_GetAttrString(object, "__dlpack__");
    if (!method) {
        if (!PyErr_ExceptionMatches(PyExc_AttributeError)) return -1;
        PyErr_Clear();
        return refuse(binder, parameter, "expected an array (a buffer or DLPack), got %s",
                      Py_TYPE(object)->tp_name);
    }
    PyObject *capsule = export_capsule(method);
    Py_DECREF(method);
    if (!capsule) return refuse_with_cause(binder, parameter);
    frame->held[frame->held_count++] = capsule;

    if (PyCapsule_IsValid(capsule, "dltensor")) {
        if (describe(binder, parameter, PyCapsule_GetPointer(capsule, "dltensor"), view, room)) return -1;
        view->readonly = !parameter->written || !shares_writable_array(object, view->buf);
        return PyErr_Occurred() ? -1 : 0;
    }
    const VersionedTensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!versioned) return refuse_with_cause(binder, parameter);
    if (versioned->major != 1) return refuse(binder, parameter, "it speaks DLPack %u", versioned->major);
    view->readonly = (versioned->flags & (FLAG_READ_ONLY | FLAG_COPIED)) != 0;
    return describe(binder, parameter, &versioned->tensor, view, room);
}
