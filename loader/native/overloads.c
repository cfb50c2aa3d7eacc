/* Picks the first of an operator's schemas that takes a call's arguments. */
#include "binder.h"

/* A quick look, which spares most calls the cost of an overload's refusal. */
static inline int may_take(const State *state, const Parameter *parameter, PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    if (object == Py_None) {
        return parameter->is_optional || parameter->kind == POINTER_KIND;
    }
    switch (parameter->kind) {
    case ARRAY_KIND:
        if (type == LOAD_POINTER(state->ndarray)) {
            return may_take_ndarray(parameter, object);
        }
        return type != &PyFloat_Type && type != &PyLong_Type && type != &PyUnicode_Type;
    case TEXT_KIND:
        return PyUnicode_Check(object);
    case HANDLE_KIND:
        return (PyObject *)type == state->handle_type;
    case BOOLEAN_KIND:
        return type == &PyBool_Type || !strncmp(type->tp_name, "numpy.bool", 10);
    case SIGNED_KIND:
    case UNSIGNED_KIND:
        return type != &PyFloat_Type && type != &PyComplex_Type && type != &PyUnicode_Type;
    case FLOAT_KIND:
    case BFLOAT_KIND:
        return type != &PyComplex_Type && type != &PyUnicode_Type;
    default:
        return 1;
    }
}

/* The argument for a parameter, or NULL if the call leaves it out. */
static inline PyObject *argument_for(const Binder *binder, Py_ssize_t position,
                                     PyObject *const *args, Py_ssize_t positional,
                                     PyObject *keywords) {
    if (position < positional) {
        return args[position];
    }
    for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); k++) {
        if (is_same_text(PyTuple_GET_ITEM(keywords, k), binder->parameters[position].name)) {
            return args[positional + k];
        }
    }
    return NULL;
}

static inline int may_take_all(const Overloads *overloads, const Binder *binder,
                               PyObject *const *args, Py_ssize_t positional, PyObject *keywords) {
    if (positional > binder->count) {
        return 0;
    }
    for (Py_ssize_t i = 0; i < binder->count; i++) {
        if (!((overloads->differing >> i) & 1)) {
            continue;
        }
        const Parameter *parameter = &binder->parameters[i];
        PyObject *object = argument_for(binder, i, args, positional, keywords);
        if (object ? !may_take(binder->state, parameter, object) : !parameter->default_value) {
            return 0;
        }
    }
    return 1;
}

/* A call's arguments, with the DLPack of the one that decides, which is dear to export twice. */
typedef struct {
    PyObject *const *args;
    size_t nargsf;
    PyObject *keywords;
    PyObject *deciding; /* or NULL */
    PyObject *capsule;  /* or NULL */
} Arguments;

/* Leaves the frame open only if it succeeds. */
static inline int try_overload(Binder *binder, Frame *frame, const Arguments *given) {
    open_frame(frame);
    if (given->capsule) {
        frame->exported = given->deciding;
        frame->capsule = given->capsule;
    }
    if (bind_arguments(binder, frame, given->args, given->nargsf, given->keywords)) {
        close_frame(frame);
        return -1;
    }
    return 0;
}

/* Moves the pending ArgumentError to a new line of `message`. After any other, it is NULL. */
static void append_refusal(const State *state, PyObject **message) {
    if (!PyErr_ExceptionMatches(state->argument_error)) {
        Py_CLEAR(*message);
        return;
    }
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyUnicode_AppendAndDel(message, PyUnicode_FromFormat("\n  %S", error));
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
}

/* Tries every overload in full, since only that says why each refuses. */
static Py_NO_INLINE Py_ssize_t bind_or_explain(const Overloads *overloads, Frame *frame,
                                               const Arguments *given) {
    const Binder *first = binder_at(overloads, 0);
    PyObject *message =
        PyUnicode_FromFormat("no overload of %U takes these arguments", first->name);
    for (Py_ssize_t i = 0; message && i < PyTuple_GET_SIZE(overloads->binders); i++) {
        if (try_overload(binder_at(overloads, i), frame, given) == 0) {
            Py_DECREF(message);
            return i;
        }
        append_refusal(first->state, &message);
    }
    if (message) {
        PyErr_SetObject(first->state->argument_error, message);
        Py_DECREF(message);
    }
    return -1;
}

static inline Py_ssize_t bind_candidate(const Overloads *overloads, Frame *frame,
                                        const Arguments *given, int element) {
    Py_ssize_t positional = PyVectorcall_NARGS(given->nargsf);
    int is_only_one = overloads->candidates[element].count == 1;
    for (Py_ssize_t i = overloads->candidates[element].first;
         i < PyTuple_GET_SIZE(overloads->binders); i++) {
        Binder *binder = binder_at(overloads, i);
        if (!is_only_one &&
            !may_take_all(overloads, binder, given->args, positional, given->keywords)) {
            continue;
        }
        if (try_overload(binder, frame, given) == 0) {
            return i;
        }
        if (!PyErr_ExceptionMatches(binder->state->argument_error)) {
            return -1;
        }
        PyErr_Clear();
    }
    return bind_or_explain(overloads, frame, given);
}

Py_ssize_t bind_overload(const Overloads *overloads, Frame *frame, PyObject *const *args,
                         size_t nargsf, PyObject *keywords) {
    Binder *first = binder_at(overloads, 0);
    Arguments given = {args, nargsf, keywords, NULL, NULL};
    if (PyTuple_GET_SIZE(overloads->binders) == 1) {
        return try_overload(first, frame, &given);
    }
    int element = OTHER_NUMBER;
    if (overloads->deciding < PyVectorcall_NARGS(nargsf)) {
        given.deciding = args[overloads->deciding];
        if (Py_TYPE(given.deciding) == LOAD_POINTER(first->state->ndarray)) {
            element = element_of_ndarray(given.deciding);
        } else if (!is_plain_value(given.deciding)) {
            element = element_of_array(first->state, given.deciding, &given.capsule);
            if (PyErr_Occurred()) {
                return -1;
            }
        }
    }
    Py_ssize_t index = bind_candidate(overloads, frame, &given, element);
    frame->exported = NULL;
    Py_XDECREF(given.capsule);
    return index;
}

/* Overloads.check(*args, **keywords): the index of the overload that takes the arguments, and
 * those in its schema's order. */
static PyObject *overloads_check(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                 PyObject *keywords) {
    const Overloads *overloads = (const Overloads *)self;
    Frame frame;
    Py_ssize_t index = bind_overload(overloads, &frame, args, (size_t)count, keywords);
    if (index < 0) {
        return NULL;
    }
    close_frame(&frame);
    const Binder *binder = binder_at(overloads, index);
    PyObject *arranged[MAX_ROWS];
    if (arrange(binder, args, count, keywords, arranged)) {
        return NULL;
    }
    PyObject *checked = PyTuple_New(binder->count);
    if (!checked) {
        return NULL;
    }
    for (Py_ssize_t i = 0; i < binder->count; i++) {
        PyTuple_SET_ITEM(checked, i, Py_NewRef(arranged[i]));
    }
    return Py_BuildValue("nN", index, checked);
}

static int differ_at(const Overloads *overloads, Py_ssize_t position) {
    const Binder *first = binder_at(overloads, 0);
    for (Py_ssize_t i = 1; i < PyTuple_GET_SIZE(overloads->binders); i++) {
        const Binder *other = binder_at(overloads, i);
        int is_in_first = position < first->count;
        if (is_in_first != (position < other->count)) {
            return 1;
        }
        if (is_in_first &&
            !is_same_text(first->parameters[position].text, other->parameters[position].text)) {
            return 1;
        }
    }
    return 0;
}

static int takes_array_at(const Overloads *overloads, Py_ssize_t position) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(overloads->binders); i++) {
        const Binder *binder = binder_at(overloads, i);
        if (position < binder->count && binder->parameters[position].kind == ARRAY_KIND) {
            return 1;
        }
    }
    return 0;
}

static void mark_rivals_of_array(const Overloads *overloads, Py_ssize_t position) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(overloads->binders); i++) {
        Binder *binder = binder_at(overloads, i);
        if (position < binder->count) {
            binder->parameters[position].rivals_array = 1;
        }
    }
}

static void find_candidates(Overloads *overloads, int element) {
    Py_ssize_t position = overloads->deciding;
    for (Py_ssize_t i = PyTuple_GET_SIZE(overloads->binders) - 1; i >= 0; i--) {
        const Binder *binder = binder_at(overloads, i);
        int has_position = position < binder->count;
        if (element == OTHER_NUMBER ||
            (has_position && may_take_element(&binder->parameters[position], element))) {
            overloads->candidates[element].first = i;
            overloads->candidates[element].count++;
        }
    }
}

static void prepare_choice(Overloads *overloads) {
    overloads->deciding = PY_SSIZE_T_MAX;
    for (Py_ssize_t position = MAX_PARAMETERS - 1; position >= 0; position--) {
        if (!differ_at(overloads, position)) {
            continue;
        }
        overloads->differing |= (uint64_t)1 << position;
        if (takes_array_at(overloads, position)) {
            overloads->deciding = position;
            mark_rivals_of_array(overloads, position);
        }
    }
    for (int element = 0; element < ELEMENT_NUMBERS; element++) {
        find_candidates(overloads, element);
    }
}

/* Overloads(*binders) */
static PyObject *overloads_new(PyTypeObject *type, PyObject *binders,
                               PyObject *Py_UNUSED(keywords)) {
    const State *state = PyType_GetModuleState(type);
    if (PyTuple_GET_SIZE(binders) == 0) {
        return PyErr_Format(PyExc_TypeError, "an operator needs a binder");
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(binders); i++) {
        if ((PyObject *)Py_TYPE(PyTuple_GET_ITEM(binders, i)) != state->binder_type) {
            return PyErr_Format(PyExc_TypeError, "overload %zd is no binder", i);
        }
    }
    Overloads *overloads = (Overloads *)type->tp_alloc(type, 0);
    if (!overloads) {
        return NULL;
    }
    overloads->binders = Py_NewRef(binders);
    prepare_choice(overloads);
    return (PyObject *)overloads;
}

static void overloads_dealloc(PyObject *self) {
    Py_DECREF(((Overloads *)self)->binders);
    free_instance(self);
}

static PyMethodDef methods[] = {
    {"check", (PyCFunction)(void (*)(void))overloads_check, METH_FASTCALL | METH_KEYWORDS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)overloads_new},
    {Py_tp_dealloc, (void *)overloads_dealloc},
    {Py_tp_methods, methods},
    {0, NULL},
};
static PyType_Spec spec = {
    .name = "cpugate._native.Overloads",
    .basicsize = sizeof(Overloads),
    .flags = TYPE_FLAGS,
    .slots = slots,
};

int add_overloads(PyObject *module) {
    State *state = PyModule_GetState(module);
    state->overloads_type = add_type(module, &spec);
    return state->overloads_type ? 0 : -1;
}
