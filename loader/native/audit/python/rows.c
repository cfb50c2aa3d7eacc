#include "python/rows.h"

#include "python/results.h"

static bool is_within_any(Table ranges, u64 number) {
    size_t low = 0;
    size_t high = (size_t)ranges.size / sizeof(Range);
    while (low < high) {
        size_t middle = (low + high) / 2;
        Range range;
        memcpy(&range, ranges.bytes + middle * sizeof range, sizeof range);
        if (in_range(range, number)) {
            return true;
        }
        if (number < range.start) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return false;
}

PyObject *indices_within(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Table column;
    Table ranges;
    if (!PyArg_ParseTuple(arguments, "y#y#", TABLE_FIELDS(column), TABLE_FIELDS(ranges))) {
        return NULL;
    }
    PyObject *indices = PyList_New(0);
    for (size_t index = 0; indices && index < (size_t)column.size / sizeof(u64); index++) {
        u64 number;
        memcpy(&number, column.bytes + index * sizeof number, sizeof number);
        if (is_within_any(ranges, number) && !append_new(indices, PyLong_FromSize_t(index))) {
            Py_CLEAR(indices);
        }
    }
    return indices;
}
