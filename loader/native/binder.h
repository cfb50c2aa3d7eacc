/* A Binder is a schema in the form that the call path reads. A Frame is one call's arguments. */
#ifndef CPUGATE_BINDER_H
#define CPUGATE_BINDER_H

#include "native.h"

/* As in types/schema.py. */
enum { MAX_PARAMETERS = 32, MAX_RANK = 8, MAX_DIMENSION_NAMES = 32 };

/* As in dispatch/binding.py. */
enum {
    VOID_KIND = 'v', BOOLEAN_KIND = '?', SIGNED_KIND = 'i', UNSIGNED_KIND = 'u', FLOAT_KIND = 'f',
    STRUCT_KIND = 's', ARRAY_KIND = 'a', POINTER_KIND = 'p', BITS_KIND = '^',
};

typedef struct {
    int name;       /* an index into a frame's dimensions, or -1 for a fixed extent */
    int64_t factor; /* the extent is the named dimension times this */
} Dimension;

/* One parameter, or the result. The objects are borrowed from the binder's `description`. */
typedef struct {
    PyObject *name, *text, *fallback;
    /* A Python callable, or NULL. For an argument: converts it before the C checks run.
     * For a result: allocates an array, or converts a struct's bytes. */
    PyObject *helper;
    PyObject *accepts_format; /* for struct elements: judges a buffer */
    PyObject *known_format;   /* owned: the last format that it accepted */
    int kind, element_kind;
    Py_ssize_t size, alignment; /* of the scalar, or of an element */
    long long minimum;
    unsigned long long maximum;
    int holds_pointers; /* its elements, or what it points to, are pointers */
    int written, rank; /* an integer parameter that sets a dimension has rank 1 */
    Dimension dimensions[MAX_RANK];
} Parameter;

typedef struct {
    PyObject_VAR_HEAD
    State *state;
    PyObject *name, *dimension_names, *description;
    Py_ssize_t count;
    Parameter parameters[1]; /* `count` of them, then the result */
} Binder;

typedef struct {
    cpugate_value values[MAX_PARAMETERS];
    int64_t shapes[MAX_PARAMETERS + 1][MAX_RANK];
    int64_t dimensions[MAX_DIMENSION_NAMES];
    const Parameter *giver[MAX_DIMENSION_NAMES];
    uint32_t known_dimensions;
    Py_ssize_t bytes; /* in all arrays */
    int view_count, held_count;
    Py_buffer views[MAX_PARAMETERS + 1];
    PyObject *held[3 * (MAX_PARAMETERS + 1)];
} Frame;

#define TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)

/* A new reference to a type that belongs to `module`, or NULL. */
static inline PyObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyObject *type = PyType_FromModuleAndSpec(module, spec, NULL);
    if (type && PyModule_AddType(module, (PyTypeObject *)type)) Py_CLEAR(type);
    return type;
}

static inline void free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    type->tp_free(self);
    Py_DECREF(type);
}

static inline void open_frame(Frame *frame) {
    frame->known_dimensions = 0;
    frame->bytes = 0;
    frame->view_count = frame->held_count = 0;
}

static inline void close_frame(Frame *frame) {
    while (frame->view_count) PyBuffer_Release(&frame->views[--frame->view_count]);
    while (frame->held_count) Py_DECREF(frame->held[--frame->held_count]);
}

static inline void give_dimension(Frame *frame, const Parameter *parameter, int name, int64_t extent) {
    frame->known_dimensions |= 1u << name;
    frame->dimensions[name] = extent;
    frame->giver[name] = parameter;
}

/* All of these return 0, or -1 with an exception set. */

/* binder.c */
int bind_arguments(Binder *binder, Frame *frame, PyObject *const *args, size_t nargsf, PyObject *keywords);
int refuse(const Binder *binder, const Parameter *parameter, const char *format, ...);
int refuse_with_cause(const Binder *binder, const Parameter *parameter);
int check_dimension(const Binder *binder, const Parameter *parameter, Frame *frame, int axis,
                    int64_t extent);

/* Fast path of check_dimension: a name with no factor, which is unset or already has this extent. */
static inline int agree_on_dimension(const Binder *binder, const Parameter *parameter, Frame *frame,
                                     int axis, int64_t extent) {
    int name = parameter->dimensions[axis].name;
    if (name >= 0 && parameter->dimensions[axis].factor == 1) {
        if (!(frame->known_dimensions >> name & 1)) {
            give_dimension(frame, parameter, name, extent);
            return 0;
        }
        if (frame->dimensions[name] == extent) return 0;
    }
    return check_dimension(binder, parameter, frame, axis, extent);
}

/* scalars.c */
int bind_scalar(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                cpugate_value *value);
PyObject *box_scalar(const Parameter *result, const cpugate_value *value);

/* arrays.c */
int bind_array(const Binder *binder, Parameter *parameter, Frame *frame, PyObject *object,
               cpugate_array *array);

/* ndarray.c: bind_ndarray takes an exact ndarray that passes every check. For any other it returns
 * NOT_BOUND, and the caller falls back on the buffer protocol, which reports any error. */
enum { NOT_BOUND = 1 };
int bind_ndarray(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                 cpugate_array *array);
void recognise_ndarray(State *state, PyTypeObject *type);
int require_unmasked(PyObject *object);

/* dlpack.c: describes a tensor as a buffer, whose `shape` and `strides` lie in `room`. */
int view_dlpack(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                Py_buffer *view, Py_ssize_t room[2 * MAX_RANK]);

#endif
