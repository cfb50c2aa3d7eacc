#include "python/rows.h"

#include "python/results.h"

static PyObject *indices_in(Table column, const Ranges *ranges) {
    PyObject *indices = PyList_New(0);
    u64 number;
    for (size_t index = 0; indices && take_row(&column, &number, sizeof number); index++) {
        if (range_at(ranges, number) && !append_new(indices, PyLong_FromSize_t(index))) {
            Py_CLEAR(indices);
        }
    }
    return indices;
}

PyObject *indices_within(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Table column;
    Table rows;
    if (!PyArg_ParseTuple(arguments, "y#y#", TABLE_FIELDS(column), TABLE_FIELDS(rows))) {
        return NULL;
    }
    /* A copy, since nothing says that a table's bytes are aligned. */
    Ranges ranges = {.count = (size_t)rows.size / sizeof(Range)};
    ranges.items = PyMem_Malloc((size_t)rows.size);
    if (!ranges.items) {
        return PyErr_NoMemory();
    }
    memcpy(ranges.items, rows.bytes, (size_t)rows.size);
    PyObject *indices = indices_in(column, &ranges);
    PyMem_Free(ranges.items);
    return indices;
}
