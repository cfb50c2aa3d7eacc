/* Checks an array against its parameter, and passes its memory to the call without a copy. */
#include "binder.h"

/* The letters are those of Python's `struct` module. */
static int kind_of_letter(char letter) {
    switch (letter) {
    case 'e':
    case 'f':
    case 'd':
        return FLOAT_KIND;
    case 'b':
    case 'h':
    case 'i':
    case 'l':
    case 'q':
    case 'n':
        return SIGNED_KIND;
    case 'B':
    case 'H':
    case 'I':
    case 'L':
    case 'Q':
    case 'N':
    case 'c':
    case 'P':
        return UNSIGNED_KIND;
    case 'F':
    case 'D':
        return COMPLEX_KIND;
    case 'E': /* BFLOAT_FORMAT */
        return BFLOAT_KIND;
    case '?':
        return BOOLEAN_KIND;
    default:
        return VOID_KIND;
    }
}

/* `letters` is a buffer's format, without the mark of its byte order. */
static int kind_of_format(const char *letters) {
    if (!strcmp(letters, "Zf") || !strcmp(letters, "Zd")) {
        return COMPLEX_KIND;
    }
    int is_one_letter = letters[0] && !letters[1];
    return is_one_letter ? kind_of_letter(letters[0]) : VOID_KIND;
}

/* A Python helper compares the dtypes. The last accepted buffer format is cached, to skip that
 * call. */
static int check_struct(const Binder *binder, Parameter *parameter, PyObject *object,
                        const char *format, Py_ssize_t itemsize) {
    int is_known;
    Py_BEGIN_CRITICAL_SECTION((PyObject *)binder);
    is_known =
        parameter->known_format && !strcmp(format, PyBytes_AS_STRING(parameter->known_format));
    Py_END_CRITICAL_SECTION();
    if (is_known && itemsize == parameter->size) {
        return 0;
    }
    PyObject *answer = PyObject_CallOneArg(parameter->accepts_format, object);
    if (!answer) {
        return refuse_with_cause(binder, parameter);
    }
    Py_DECREF(answer);
    if (itemsize != parameter->size) {
        return refuse(binder, parameter, "its elements have %zd bytes", itemsize);
    }
    PyObject *accepted = PyBytes_FromString(format);
    if (!accepted) {
        return -1;
    }
    Py_BEGIN_CRITICAL_SECTION((PyObject *)binder);
    Py_XSETREF(parameter->known_format, accepted);
    Py_END_CRITICAL_SECTION();
    return 0;
}

static int is_byte_order_mark(char letter) {
    return letter == '@' || letter == '=' || letter == '<' || letter == '>' || letter == '!';
}

static int is_foreign_byte_order(char mark) {
    if (PY_LITTLE_ENDIAN) {
        return mark == '>' || mark == '!';
    }
    return mark == '<';
}

static int is_wanted_element(const Parameter *parameter, int kind, Py_ssize_t size) {
    /* A pointer to bits takes words of any width. */
    if (parameter->kind == BITS_KIND) {
        return kind == SIGNED_KIND || kind == UNSIGNED_KIND;
    }
    return kind == parameter->element_kind && size == parameter->size;
}

static int check_element(const Binder *binder, Parameter *parameter, PyObject *object,
                         const Py_buffer *view) {
    /* By the buffer protocol, a missing format means unsigned bytes. */
    const char *format = view->format ? view->format : "B";
    if (parameter->element_kind == STRUCT_KIND) {
        return check_struct(binder, parameter, object, format, view->itemsize);
    }
    const char *letters = is_byte_order_mark(format[0]) ? format + 1 : format;
    int kind = kind_of_format(letters);
    if (kind == VOID_KIND) {
        return refuse(binder, parameter, "its elements have the format '%s'", format);
    }
    if (!is_wanted_element(parameter, kind, view->itemsize)) {
        if (kind == BOOLEAN_KIND) {
            return refuse(binder, parameter, "its elements are u1");
        }
        if (kind == BFLOAT_KIND) {
            return refuse(binder, parameter, "its elements are bf16");
        }
        return refuse(binder, parameter, "its elements are %c%zd", kind, 8 * view->itemsize);
    }
    if (is_foreign_byte_order(format[0]) && view->itemsize > 1) {
        return refuse(binder, parameter, "its byte order is not this machine's");
    }
    return 0;
}

static int read_shape(const Binder *binder, const Parameter *parameter, Frame *frame,
                      const Py_buffer *view) {
    int64_t *shape = shape_in(frame, binder, parameter);
    for (int axis = 0; axis < Py_MIN(view->ndim, MAX_RANK); axis++) {
        shape[axis] = view->shape[axis];
    }
    return check_shape(binder, parameter, frame, view->ndim);
}

static int read_strides(const Binder *binder, const Parameter *parameter, const Py_buffer *view,
                        int64_t length, int64_t *strides) {
    int64_t contiguous_stride = 1;
    for (int axis = view->ndim - 1; axis >= 0; axis--) {
        strides[axis] = contiguous_stride;
        contiguous_stride *= view->shape[axis];
        /* No step is ever taken along a shorter dimension, so any stride may stand there. */
        if (!view->strides || view->shape[axis] < 2) {
            continue;
        }
        if (view->strides[axis] % view->itemsize) {
            return refuse(binder, parameter,
                          "its stride of %zd bytes is no multiple of an element's %zd",
                          view->strides[axis], view->itemsize);
        }
        strides[axis] = view->strides[axis] / view->itemsize;
        if (parameter->written && strides[axis] == 0 && length > 0) {
            return refuse(binder, parameter, "it is broadcast, so its elements share memory");
        }
    }
    return 0;
}

/* Also stores the number of elements in `length`. */
static int check_memory(const Binder *binder, const Parameter *parameter, const Py_buffer *view,
                        int64_t *length) {
    if (parameter->written && view->readonly) {
        return refuse(binder, parameter, "it is read-only");
    }
    int contiguous = 1;
    *length = 1;
    for (int axis = view->ndim - 1; axis >= 0; axis--) {
        if (view->strides && view->shape[axis] > 1 &&
            view->strides[axis] != *length * view->itemsize) {
            contiguous = 0;
        }
        *length *= view->shape[axis];
    }
    /* An empty array is never read, so its strides and address don't matter. */
    if (*length == 0) {
        return 0;
    }
    if (!view->buf) {
        return refuse(binder, parameter, "it has a shape, but no memory");
    }
    if (!contiguous && !parameter->is_strided) {
        return refuse(
            binder, parameter,
            "its strides are not contiguous in C order; numpy.ascontiguousarray makes such a copy");
    }
    Py_ssize_t alignment = parameter->kind == BITS_KIND ? view->itemsize : parameter->alignment;
    if (!is_aligned(view->buf, alignment)) {
        return refuse(binder, parameter, "its data is not aligned to %zd bytes", alignment);
    }
    return 0;
}

/* Describes `object` in the frame's next view, and keeps its memory alive. */
static int view_array(const Binder *binder, const Parameter *parameter, Frame *frame,
                      PyObject *object, Py_ssize_t room[2 * MAX_RANK]) {
    Py_buffer *view = &frame->views[frame->view_count];
    PyBufferProcs *buffer = Py_TYPE(object)->tp_as_buffer;
    if (!buffer || !buffer->bf_getbuffer) {
        return view_dlpack(binder, parameter, frame, object, view, room);
    }
    recognise_ndarray(binder->state, Py_TYPE(object));
    if (require_unmasked(object)) {
        return refuse_with_cause(binder, parameter);
    }
    if (view_bfloat16(binder->state, object, view) != NOT_BOUND) {
        hold(frame, Py_NewRef(object));
        return 0;
    }
    if (buffer->bf_getbuffer(object, view, PyBUF_RECORDS_RO)) {
        return refuse_with_cause(binder, parameter);
    }
    frame->view_count++;
    return 0;
}

int bind_array(const Binder *binder, Parameter *parameter, Frame *frame, PyObject *object,
               cpugate_array *array) {
    const Py_buffer *view = &frame->views[frame->view_count];
    Py_ssize_t room[2 * MAX_RANK];
    if (view_array(binder, parameter, frame, object, room)) {
        return -1;
    }
    if (check_element(binder, parameter, object, view)) {
        return -1;
    }
    /* An array that is given for a pointer may have any shape. */
    if (parameter->kind == ARRAY_KIND && read_shape(binder, parameter, frame, view)) {
        return -1;
    }
    if (check_memory(binder, parameter, view, &array->length)) {
        return -1;
    }
    int64_t *shape = shape_in(frame, binder, parameter);
    if (parameter->is_strided &&
        read_strides(binder, parameter, view, array->length, shape + view->ndim)) {
        return -1;
    }
    array->data = view->buf;
    array->shape = shape;
    array->rank = view->ndim;
    count_bytes(frame, array->length * view->itemsize);
    return 0;
}

static int element_of_format(const char *format, Py_ssize_t itemsize) {
    int kind = kind_of_format(is_byte_order_mark(format[0]) ? format + 1 : format);
    if (kind == BFLOAT_KIND) {
        return BFLOAT_NUMBER;
    }
    return type_number_for(kind, itemsize);
}

int element_of_array(const State *state, PyObject *object, PyObject **capsule) {
    Py_buffer view;
    if (!PyObject_CheckBuffer(object)) {
        const char *format = peek_at_tensor(state, object, capsule, &view.itemsize);
        return format ? element_of_format(format, view.itemsize) : OTHER_NUMBER;
    }
    if (view_bfloat16(state, object, &view) != NOT_BOUND) {
        return BFLOAT_NUMBER;
    }
    if (PyObject_GetBuffer(object, &view, PyBUF_RECORDS_RO)) {
        PyErr_Clear(); /* bind_array meets the same error, and reports it */
        return OTHER_NUMBER;
    }
    int number = element_of_format(view.format ? view.format : "B", view.itemsize);
    PyBuffer_Release(&view);
    return number;
}
