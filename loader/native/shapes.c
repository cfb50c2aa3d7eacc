/* Holds arrays to their schema's dimensions, and works out the shapes of results. */
#include "binder.h"

/* Up to here, a double is precise enough to show that an int64_t does not overflow. */
#define LARGEST_TERM 4e18

int check_dimension(const Binder *binder, const Parameter *parameter, Frame *frame, int axis,
                    int64_t extent) {
    int name = parameter->dimensions[axis].name;
    int64_t factor = parameter->dimensions[axis].factor;
    if (name == CHOSEN_EXTENT || name == COMPUTED_EXTENT) {
        return 0; /* a computed one is checked last, since later parameters may give its names */
    }
    int shown_axis = parameter->has_leading ? frame->leading_rank + axis : axis;
    if (name == FIXED_EXTENT) {
        if (extent == factor) {
            return 0;
        }
        return refuse(binder, parameter, "dimension %d is %lld, not %lld", shown_axis,
                      (long long)extent, (long long)factor);
    }
    if (factor != 1) {
        if (extent % factor) {
            return refuse(binder, parameter, "dimension %d is %lld, not a multiple of %lld",
                          shown_axis, (long long)extent, (long long)factor);
        }
        extent /= factor;
    }
    if (!is_dimension_known(frame, name)) {
        set_dimension(frame, parameter, name, extent);
    } else if (frame->dimensions[name] != extent) {
        return refuse(binder, parameter, "%U is %lld here, but %lld in '%U'",
                      PyTuple_GET_ITEM(binder->dimension_names, name), (long long)extent,
                      (long long)frame->dimensions[name], frame->set_by[name]->name);
    }
    return 0;
}

PyObject *shape_as_tuple(const int64_t *shape, int rank) {
    PyObject *tuple = PyTuple_New(rank);
    for (int axis = 0; tuple && axis < rank; axis++) {
        PyObject *extent = PyLong_FromLongLong(shape[axis]);
        if (extent) {
            PyTuple_SET_ITEM(tuple, axis, extent);
        } else {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

/* Sets `...` from the parameter's first `rank` extents, or checks them against what is known. */
static int check_leading(const Binder *binder, const Parameter *parameter, Frame *frame, int rank) {
    if (!frame->leading_set_by) {
        frame->leading_set_by = parameter;
        frame->leading_rank = rank;
        return 0;
    }
    const int64_t *shape = shape_in(frame, binder, parameter);
    const int64_t *known = shape_in(frame, binder, frame->leading_set_by);
    if (rank == frame->leading_rank && !memcmp(shape, known, (size_t)rank * sizeof *shape)) {
        return 0;
    }
    PyObject *here = shape_as_tuple(shape, rank);
    PyObject *there = here ? shape_as_tuple(known, frame->leading_rank) : NULL;
    if (there) {
        refuse(binder, parameter, "... is %R here, but %R in '%U'", here, there,
               frame->leading_set_by->name);
    }
    Py_XDECREF(here);
    Py_XDECREF(there);
    return -1;
}

static int refuse_rank(const Binder *binder, const Parameter *parameter, int rank) {
    if (parameter->has_leading && rank > MAX_RANK) {
        return refuse(binder, parameter, "it has %d dimensions, and the limit is %d", rank,
                      MAX_RANK);
    }
    return refuse(binder, parameter, "it has %d dimension%s, not %d%s", rank, rank == 1 ? "" : "s",
                  parameter->rank, parameter->has_leading ? " or more" : "");
}

int check_shape(const Binder *binder, const Parameter *parameter, Frame *frame, int rank) {
    int leading = rank - parameter->rank;
    int has_rank = parameter->has_leading ? leading >= 0 && rank <= MAX_RANK : leading == 0;
    if (!has_rank) {
        return refuse_rank(binder, parameter, rank);
    }
    if (parameter->has_leading && check_leading(binder, parameter, frame, leading)) {
        return -1;
    }
    const int64_t *named = shape_in(frame, binder, parameter) + leading;
    for (int axis = 0; axis < parameter->rank; axis++) {
        if (agree_on_dimension(binder, parameter, frame, axis, named[axis])) {
            return -1;
        }
    }
    return 0;
}

/* Division rounds down, as Python's // does. Returns why there is no answer, or NULL. */
static const char *apply(Py_UCS4 operation, int64_t left, int64_t right, int64_t *answer) {
    if (operation == '/') {
        if (right == 0) {
            return "divides by zero";
        }
        int is_rounded_up = left % right != 0 && (left < 0) != (right < 0);
        *answer = left / right - is_rounded_up;
        return NULL;
    }
    if (operation == '-') {
        right = -right;
    }
    int is_product = operation == '*';
    double estimate = is_product ? (double)left * (double)right : (double)left + (double)right;
    if (fabs(estimate) > LARGEST_TERM) {
        return "overflows";
    }
    *answer = is_product ? left * right : left + right;
    return NULL;
}

/* A formula is an int, a 1-tuple of a dimension's index, or (operation, formula, formula).
 * Returns why it has no value, or NULL. */
static const char *evaluate(PyObject *formula, const Frame *frame, int64_t *value) {
    if (PyLong_Check(formula)) {
        *value = PyLong_AsLong(formula);
        return NULL;
    }
    PyObject *head = PyTuple_GET_ITEM(formula, 0);
    if (PyTuple_GET_SIZE(formula) == 1) {
        *value = frame->dimensions[PyLong_AsLong(head)];
        return NULL;
    }
    int64_t left, right;
    const char *fault = evaluate(PyTuple_GET_ITEM(formula, 1), frame, &left);
    if (!fault) {
        fault = evaluate(PyTuple_GET_ITEM(formula, 2), frame, &right);
    }
    return fault ? fault : apply(PyUnicode_READ_CHAR(head, 0), left, right, value);
}

/* `axis` counts the schema's dimensions, and `leading` those before them. */
static int compute_extent(const Binder *binder, const Parameter *parameter, const Frame *frame,
                          int leading, int axis, int64_t *extent) {
    const char *fault = evaluate(parameter->dimensions[axis].formula, frame, extent);
    if (fault) {
        return refuse(binder, parameter, "dimension %d %s", leading + axis, fault);
    }
    if (*extent < 0) {
        return refuse(binder, parameter, "dimension %d would be %lld", leading + axis,
                      (long long)*extent);
    }
    return 0;
}

int check_computed_extents(const Binder *binder, Frame *frame) {
    for (Py_ssize_t i = 0; i < binder->count; i++) {
        const Parameter *parameter = &binder->parameters[i];
        if ((frame->absent >> i) & 1) {
            continue;
        }
        int leading = parameter->has_leading ? frame->leading_rank : 0;
        for (int axis = 0; axis < parameter->rank; axis++) {
            if (parameter->dimensions[axis].name != COMPUTED_EXTENT) {
                continue;
            }
            int64_t found = frame->shapes[i][leading + axis];
            int64_t wanted;
            if (compute_extent(binder, parameter, frame, leading, axis, &wanted)) {
                return -1;
            }
            if (found != wanted) {
                return refuse(binder, parameter, "dimension %d is %lld, not %lld", leading + axis,
                              (long long)found, (long long)wanted);
            }
        }
    }
    return 0;
}

int shape_result(const Binder *binder, const Parameter *result, Frame *frame,
                 const int64_t *chosen) {
    int64_t *shape = shape_in(frame, binder, result);
    int leading = result->has_leading ? frame->leading_rank : 0;
    if (leading + result->rank > MAX_RANK) {
        return refuse_rank(binder, result, leading + result->rank);
    }
    for (int axis = 0; axis < leading; axis++) {
        shape[axis] = shape_in(frame, binder, frame->leading_set_by)[axis];
    }
    for (int axis = 0; axis < result->rank; axis++) {
        const Dimension *dimension = &result->dimensions[axis];
        int64_t *extent = &shape[leading + axis];
        if (dimension->name == FIXED_EXTENT) {
            *extent = dimension->factor;
        } else if (dimension->name == CHOSEN_EXTENT) {
            *extent = *chosen;
            chosen++;
        } else if (dimension->name == COMPUTED_EXTENT) {
            if (compute_extent(binder, result, frame, leading, axis, extent)) {
                return -1;
            }
        } else if (apply('*', frame->dimensions[dimension->name], dimension->factor, extent)) {
            PyErr_NoMemory();
            return -1;
        }
    }
    return leading + result->rank;
}
