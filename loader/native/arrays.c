/* Checks an array against its parameter, and passes its memory to the call without a copy. */
#include "binder.h"

static int kind_of_letter(char letter) {
    switch (letter) {
    case 'e': case 'f': case 'd': return FLOAT_KIND;
    case 'b': case 'h': case 'i': case 'l': case 'q': case 'n': return SIGNED_KIND;
    case 'B': case 'H': case 'I': case 'L': case 'Q': case 'N': case 'c': case 'P': return UNSIGNED_KIND;
    case '?': return BOOLEAN_KIND;
    default: return VOID_KIND;
    }
}

/* A Python helper compares the dtypes. The last accepted buffer format is cached, to skip that call. */
static int check_struct(const Binder *binder, Parameter *parameter, PyObject *object, const char *format,
                        Py_ssize_t itemsize) {
    int is_known;
    Py_BEGIN_CRITICAL_SECTION((PyObject *)binder);
    is_known = parameter->known_format && !strcmp(format, PyBytes_AS_STRING(parameter->known_format));
    Py_END_CRITICAL_SECTION();
    if (is_known && itemsize == parameter->size) return 0;
    PyObject *answer = PyObject_CallOneArg(parameter->accepts_format, object);
    if (!answer) return refuse_with_cause(binder, parameter);
    Py_DECREF(answer);
    if (itemsize != parameter->size) return refuse(binder, parameter, "its elements have %zd bytes", itemsize);
    PyObject *accepted = PyBytes_FromString(format);
    if (!accepted) return -1;
    Py_BEGIN_CRITICAL_SECTION((PyObject *)binder);
    Py_XSETREF(parameter->known_format, accepted);
    Py_END_CRITICAL_SECTION();
    return 0;
}

static int check_element(const Binder *binder, Parameter *parameter, PyObject *object, const Py_buffer *view) {
    const char *format = view->format ? view->format : "B", *letter = format;
    if (parameter->element_kind == STRUCT_KIND)
        return check_struct(binder, parameter, object, format, view->itemsize);
    int swapped = PY_LITTLE_ENDIAN ? *letter == '>' || *letter == '!' : *letter == '<';
    if (swapped || *letter == '@' || *letter == '=' || *letter == '<' || *letter == '>' || *letter == '!')
        letter++;
    int kind = *letter && !letter[1] ? kind_of_letter(*letter) : VOID_KIND;
    if (kind == VOID_KIND) return refuse(binder, parameter, "its elements have the format '%s'", format);
    /* A pointer to bits takes words of any width. */
    if (parameter->kind == BITS_KIND ? kind != SIGNED_KIND && kind != UNSIGNED_KIND
                                     : kind != parameter->element_kind || view->itemsize != parameter->size)
        return kind == BOOLEAN_KIND ? refuse(binder, parameter, "its elements are u1")
                                    : refuse(binder, parameter, "its elements are %c%zd", kind, 8 * view->itemsize);
    if (swapped && view->itemsize > 1) return refuse(binder, parameter, "its byte order is not this machine's");
    return 0;
}

static int check_shape(const Binder *binder, const Parameter *parameter, Frame *frame, const Py_buffer *view,
                       int64_t *shape) {
    if (view->ndim != parameter->rank)
        return refuse(binder, parameter, "it has %d dimension%s, not %d", view->ndim,
                      view->ndim == 1 ? "" : "s", parameter->rank);
    for (int axis = 0; axis < view->ndim; axis++) {
        shape[axis] = view->shape[axis];
        if (agree_on_dimension(binder, parameter, frame, axis, shape[axis])) return -1;
    }
    return 0;
}

static int check_memory(const Binder *binder, const Parameter *parameter, const Py_buffer *view, int64_t *length) {
    if (parameter->written && view->readonly) return refuse(binder, parameter, "it is read-only");
    int contiguous = 1;
    *length = 1;
    for (int axis = view->ndim - 1; axis >= 0; axis--) {
        if (view->strides && view->shape[axis] > 1 && view->strides[axis] != *length * view->itemsize)
            contiguous = 0;
        *length *= view->shape[axis];
    }
    if (!*length) return 0;
    if (!contiguous)
        return refuse(binder, parameter,
                      "its strides are not contiguous in C order; numpy.ascontiguousarray makes such a copy");
    Py_ssize_t alignment = parameter->kind == BITS_KIND ? view->itemsize : parameter->alignment;
    if ((uintptr_t)view->buf & (uintptr_t)(alignment - 1))
        return refuse(binder, parameter, "its data is not aligned to %zd bytes", alignment);
    return 0;
}

int bind_array(const Binder *binder, Parameter *parameter, Frame *frame, PyObject *object, cpugate_array *array) {
    Py_buffer *view = &frame->views[frame->view_count];
    Py_ssize_t room[2 * MAX_RANK];
    PyBufferProcs *buffer = Py_TYPE(object)->tp_as_buffer;
    if (buffer && buffer->bf_getbuffer) {
        recognise_ndarray(binder->state, Py_TYPE(object));
        if (require_unmasked(object) || buffer->bf_getbuffer(object, view, PyBUF_RECORDS_RO))
            return refuse_with_cause(binder, parameter);
        frame->view_count++;
    } else if (view_dlpack(binder, parameter, frame, object, view, room)) {
        return -1;
    }
    int64_t *shape = frame->shapes[parameter - binder->parameters];
    if (check_element(binder, parameter, object, view) ||
        (parameter->kind == ARRAY_KIND && check_shape(binder, parameter, frame, view, shape)) ||
        check_memory(binder, parameter, view, &array->length))
        return -1;
    array->data = view->buf;
    array->shape = shape;
    frame->bytes += (Py_ssize_t)array->length * view->itemsize;
    return 0;
}
