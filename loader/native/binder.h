/* A Binder is a schema in the form that the call path reads. A Frame is one call's arguments. */
#ifndef CPUGATE_BINDER_H
#define CPUGATE_BINDER_H

#include "native.h"

/* As in types/schema.py. */
enum {
    MAX_PARAMETERS = 32,
    MAX_RESULTS = 8,
    MAX_DIMENSIONS = 8, /* that a schema names for one array */
    MAX_RANK = 16,      /* with those that `...` stands for */
    MAX_DIMENSION_NAMES = 32,
    /* A Python kernel's results are checked as further parameters, before a void result. */
    MAX_ROWS = MAX_PARAMETERS + MAX_RESULTS + 1
};

/* As in dispatch/binding.py. */
enum {
    VOID_KIND = 'v',
    BOOLEAN_KIND = '?',
    SIGNED_KIND = 'i',
    UNSIGNED_KIND = 'u',
    FLOAT_KIND = 'f',
    BFLOAT_KIND = 'b',
    COMPLEX_KIND = 'c',
    TEXT_KIND = 't',
    HANDLE_KIND = 'h',
    STRUCT_KIND = 's',
    ARRAY_KIND = 'a',
    POINTER_KIND = 'p',
    BITS_KIND = '^',
};

/* In place of the index of a dimension's name. */
enum {
    FIXED_EXTENT = -1,
    CHOSEN_EXTENT = -2, /* by the kernel */
    COMPUTED_EXTENT = -3
};

typedef struct {
    int name;          /* an index into a frame's dimensions, or one of the above */
    int64_t factor;    /* the extent is the named dimension times this */
    PyObject *formula; /* of a computed extent; see `evaluate` in shapes.c */
} Dimension;

/* One parameter, or one result. The objects are borrowed from the binder's `description`. */
typedef struct {
    PyObject *name;
    PyObject *text;          /* its type, for messages */
    PyObject *default_value; /* or NULL */
    /* A Python callable, or NULL. For an argument: converts it before the C checks run.
     * For a result: allocates an array, or converts a struct's bytes. */
    PyObject *helper;
    PyObject *accepts_format; /* for struct elements: raises unless an array has their dtype */
    PyObject *known_format;   /* owned: the last buffer format that it accepted */
    PyObject *handle_name;
    int kind;
    int element_kind;
    Py_ssize_t size;      /* of the scalar, or of an element */
    Py_ssize_t alignment; /* likewise */
    long long minimum;
    unsigned long long maximum; /* for a pointer: how many elements it points to */
    int holds_pointers;         /* its elements, or what it points to, are pointers */
    int written;
    int is_optional;
    int is_strided;
    int has_leading; /* its dimensions begin with `...` */
    int is_result;
    int rivals_array;     /* an overload takes an array at its position */
    int is_flexible;      /* it is `strided`, or has `...` */
    unsigned type_number; /* NumPy's, for its elements; OTHER_NUMBER if NumPy itself has none */
    int chosen;           /* how many of its extents the kernel chooses */
    int rank;             /* without `...`. An integer parameter that sets a dimension has rank 1 */
    Dimension dimensions[MAX_DIMENSIONS];
} Parameter;

typedef struct {
    PyObject_VAR_HEAD State *state;
    PyObject *name;
    PyObject *dimension_names;
    PyObject *description; /* the constructor's arguments, which own all the other objects */
    Py_ssize_t count;
    int result_count;        /* at least 1, since `void` has a row too */
    int has_plain_result;    /* one, which needs no memory */
    int takes_computed;      /* a parameter has a computed extent */
    Parameter parameters[1]; /* `count` of them, then the results */
} Binder;

typedef struct {
    /* What open_frame resets. */
    uint32_t known_dimensions; /* a bit for each name that is set */
    int view_count;
    int held_count;
    int tensor_count;
    uint64_t absent;                 /* a bit for each argument that is None */
    uint64_t bytes;                  /* in all arrays */
    const Parameter *leading_set_by; /* NULL until `...` is known */
    PyObject *maker;                 /* the build that made the handles; NULL if there is none */
    PyObject *exported; /* borrowed: a tensor that was looked at to pick an overload, or NULL */

    PyObject *capsule; /* borrowed: the DLPack of `exported` */
    cpugate_value values[MAX_ROWS];
    /* The value of each named dimension, and the parameter that set it. */
    int64_t dimensions[MAX_DIMENSION_NAMES];
    const Parameter *set_by[MAX_DIMENSION_NAMES];
    int leading_rank;
    int handle_count; /* set only once `maker` is */
    /* What keeps the arguments' memory alive until the call ends. */
    PyObject *held[3 * MAX_ROWS];
    int64_t shapes[MAX_ROWS][2 * MAX_RANK]; /* each with its strides after it */
    Py_buffer views[MAX_ROWS];
    PyObject *handles[MAX_ROWS]; /* borrowed */
    PyObject *tensors[MAX_ROWS]; /* borrowed: those from DLPack that the kernel may write */
} Frame;

/* Elements go by NumPy's type numbers, and by two more. */
enum {
    TYPE_NUMBERS = 24,
    BFLOAT_NUMBER = TYPE_NUMBERS,
    OTHER_NUMBER,
    ELEMENT_NUMBERS
};

/* The schemas of one operator, in the order in which they are tried. */
typedef struct {
    PyObject_HEAD
    PyObject *binders;  /* a tuple */
    uint64_t differing; /* a bit for each position at which their types differ */
    /* The first of those where one takes an array; and by the elements of an array there, the
     * overloads that may take it. */
    Py_ssize_t deciding;
    struct {
        Py_ssize_t first, count;
    } candidates[ELEMENT_NUMBERS];
} Overloads;

/* One call of a native kernel. */
typedef struct {
    cpugate_call call; /* first, so that `allocate` can find the rest */
    Binder *binder;
    PyObject *key;           /* of the build */
    PyObject *maker;         /* its path */
    PyThreadState *released; /* while the kernel runs without the GIL */
    unsigned long thread;
    int has_raised;                /* `allocate` has set an exception */
    int has_left_thread;           /* `allocate` was called on another thread */
    PyObject *memory[MAX_RESULTS]; /* of each result that needs some, or NULL */
    cpugate_value results[MAX_RESULTS];
    Frame frame;
} Invocation;

#define TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)

/* A new reference to a type that belongs to `module`, or NULL. */
static inline PyObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyObject *type = PyType_FromModuleAndSpec(module, spec, NULL);
    if (type && PyModule_AddType(module, (PyTypeObject *)type)) {
        Py_CLEAR(type);
    }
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
    frame->view_count = 0;
    frame->held_count = 0;
    frame->tensor_count = 0;
    frame->absent = 0;
    frame->leading_set_by = NULL;
    frame->maker = NULL;
    frame->exported = NULL;
}

static inline void close_frame(Frame *frame) {
    for (int i = frame->view_count - 1; i >= 0; i--) {
        PyBuffer_Release(&frame->views[i]);
    }
    for (int i = frame->held_count - 1; i >= 0; i--) {
        Py_DECREF(frame->held[i]);
    }
}

/* Takes over the reference, and drops it when the frame is closed. */
static inline void hold(Frame *frame, PyObject *object) {
    frame->held[frame->held_count] = object;
    frame->held_count++;
}

/* A broadcast array can claim any size, so the sum is unsigned, and may wrap. */
static inline void count_bytes(Frame *frame, int64_t bytes) {
    frame->bytes += (uint64_t)bytes;
}

static inline int64_t *shape_in(Frame *frame, const Binder *binder, const Parameter *parameter) {
    return frame->shapes[parameter - binder->parameters];
}

static inline Binder *binder_at(const Overloads *overloads, Py_ssize_t index) {
    return (Binder *)PyTuple_GET_ITEM(overloads->binders, index);
}

static inline int is_same_text(PyObject *one, PyObject *other) {
    return one == other || PyUnicode_Compare(one, other) == 0;
}

static inline int is_plain_value(PyObject *object) {
    return object == Py_None || PyFloat_CheckExact(object) || PyLong_Check(object) ||
           PyUnicode_Check(object);
}

static inline int is_dimension_known(const Frame *frame, int name) {
    return (frame->known_dimensions >> name) & 1;
}

/* `alignment` is a power of two. */
static inline int is_aligned(const void *address, Py_ssize_t alignment) {
    return ((uintptr_t)address & (uintptr_t)(alignment - 1)) == 0;
}

static inline void set_dimension(Frame *frame, const Parameter *parameter, int name,
                                 int64_t extent) {
    frame->known_dimensions |= 1u << name;
    frame->dimensions[name] = extent;
    frame->set_by[name] = parameter;
}

/* All of these return 0, or -1 with an exception set. */

/* binder.c */
/* Puts positional arguments, keywords and defaults in the schema's order, as borrowed objects. */
int arrange(const Binder *binder, PyObject *const *args, Py_ssize_t positional, PyObject *keywords,
            PyObject **arranged);
int bind_arguments(Binder *binder, Frame *frame, PyObject *const *args, size_t nargsf,
                   PyObject *keywords);
/* These two always raise an ArgumentError that names the operator and the parameter. */
int refuse(const Binder *binder, const Parameter *parameter, const char *format, ...);
int refuse_with_cause(const Binder *binder, const Parameter *parameter);

/* shapes.c */
PyObject *shape_as_tuple(const int64_t *shape, int rank); /* or NULL */
/* Checks an array's extents, which must lie in the parameter's place in the frame. */
int check_shape(const Binder *binder, const Parameter *parameter, Frame *frame, int rank);
/* Checks the parameters' computed extents, once all are bound. */
int check_computed_extents(const Binder *binder, Frame *frame);
/* Works out a result's extents, in its place in the frame. Returns its rank, or -1. */
int shape_result(const Binder *binder, const Parameter *result, Frame *frame,
                 const int64_t *chosen);
/* Sets the dimension's name from `extent`, or checks `extent` against what is known. */
int check_dimension(const Binder *binder, const Parameter *parameter, Frame *frame, int axis,
                    int64_t extent);

/* Fast path of check_dimension: a name with no factor, which is unset or already has this extent.
 */
static inline int agree_on_dimension(const Binder *binder, const Parameter *parameter, Frame *frame,
                                     int axis, int64_t extent) {
    int name = parameter->dimensions[axis].name;
    if (name >= 0 && parameter->dimensions[axis].factor == 1) {
        if (!is_dimension_known(frame, name)) {
            set_dimension(frame, parameter, name, extent);
            return 0;
        }
        if (frame->dimensions[name] == extent) {
            return 0;
        }
    }
    return check_dimension(binder, parameter, frame, axis, extent);
}

/* scalars.c */
int bind_scalar(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                cpugate_value *value);
PyObject *box_scalar(const Parameter *result, const cpugate_value *value);

/* handles.c */
int bind_handle(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                cpugate_handle *handle);
/* Takes over the object, and clears `handle`, unless it fails. */
PyObject *box_handle(const Invocation *invocation, const Parameter *result, cpugate_handle *handle);

/* overloads.c: opens the frame, and binds the first overload that takes the arguments. Returns its
 * index; or -1, with the frame closed. */
Py_ssize_t bind_overload(const Overloads *overloads, Frame *frame, PyObject *const *args,
                         size_t nargsf, PyObject *keywords);

/* results.c, for any result that is not plain. Once begun, they must be ended. */
int begin_results(Invocation *invocation);
PyObject *box_results(Invocation *invocation);
void end_results(Invocation *invocation);

/* arrays.c */
int bind_array(const Binder *binder, Parameter *parameter, Frame *frame, PyObject *object,
               cpugate_array *array);

/* OTHER_NUMBER if it is no known array; only an interrupt is raised. Stores a tensor's capsule. */
int element_of_array(const State *state, PyObject *object, PyObject **capsule);

/* ndarray.c: bind_ndarray takes an exact ndarray that passes every check. For any other it returns
 * NOT_BOUND, and the caller falls back on the buffer protocol, which reports any error. */
enum {
    NOT_BOUND = 1
};
int bind_ndarray(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                 cpugate_array *array);
void recognise_ndarray(State *state, PyTypeObject *type);
int type_number_for(int element_kind, Py_ssize_t size);
int may_take_element(const Parameter *parameter, int number);
/* Of an exact ndarray: its elements' number, and whether they and its layout suit a parameter. */
int element_of_ndarray(PyObject *ndarray);
int may_take_ndarray(const Parameter *parameter, PyObject *ndarray);
/* Describes an array of ml_dtypes' bfloat16, which the buffer protocol refuses. For any other
 * object it returns NOT_BOUND. */
int view_bfloat16(const State *state, PyObject *object, Py_buffer *view);
/* An array of zeros. NumPy must be recognised, and the result must have a type number. */
PyObject *new_ndarray(const Binder *binder, const Parameter *result, Frame *frame, int rank,
                      cpugate_array *array);
/* Refuses a NumPy masked array in which any element is masked. */
int require_unmasked(PyObject *object);

/* dlpack.c: describes a tensor as a buffer, whose `shape` and `strides` lie in `room`. */
int view_dlpack(const Binder *binder, const Parameter *parameter, Frame *frame, PyObject *object,
                Py_buffer *view, Py_ssize_t room[2 * MAX_RANK]);
/* The elements of a tensor, as in a buffer. NULL if it does not give them. */
const char *peek_at_tensor(const State *state, PyObject *object, PyObject **capsule,
                           Py_ssize_t *itemsize);
/* Tells the owners of the frame's tensors that they were written. */
int note_writes(const Frame *frame);

/* No standard has a format for bfloat16. This is NumPy's letter for that of ml_dtypes. */
#define BFLOAT_FORMAT "E"

#endif
