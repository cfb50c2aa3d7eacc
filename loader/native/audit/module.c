/* cpugate.audit._engine: Python's side of the program and the evaluator. See _engine.pyi. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "evaluator.h"

#define MOST_SPAN ((u64)1 << 32)

typedef struct {
    PyObject_HEAD
    Program program;
    PyObject *contents; /* keeps the segments' bytes alive */
    PyObject *describe;
    bool is_ready;
} Code;

/* Tables come as arrays of 64-bit numbers, so many to a row. */
typedef struct {
    const char *bytes;
    Py_ssize_t size;
} Table;
static size_t rows_of(Table table, size_t columns) { return (size_t)table.size / 8 / columns; }

static u64 cell(Table table, size_t index) {
    u64 value;
    memcpy(&value, table.bytes + 8 * index, 8);
    return value;
}

static PyObject *failure(void) { return PyErr_Occurred() ? NULL : PyErr_NoMemory(); }

static bool describe(void *context, u32 key, const u8 *bytes, int size, Form *form) {
    unsigned long long low, high;
    PyObject *result =
        PyObject_CallFunction(((Code *)context)->describe, "Iy#", key, bytes, (Py_ssize_t)size);
    bool is_read =
        result && PyArg_ParseTuple(result, "KKIIII", &low, &high, &form->reads, &form->writes,
                                   &form->also_writes, &form->memory_size);
    if (is_read) form->traits = (Traits){{low, high}};
    Py_XDECREF(result);
    return is_read;
}

static void refuse(Program *p, const char *why) {
    PyErr_SetString(PyExc_ValueError, why);
    longjmp(*p->on_failure, 1);
}

static void read_segments(Code *self, Table table) {
    Program *p = &self->program;
    if ((size_t)PyTuple_GET_SIZE(self->contents) != rows_of(table, 3))
        refuse(p, "each segment needs its bytes");
    for (size_t row = 0; row < rows_of(table, 3); row++) {
        PyObject *bytes = PyTuple_GET_ITEM(self->contents, row);
        if (!PyBytes_Check(bytes)) refuse(p, "each segment needs its bytes");
        Segment s = {cell(table, 3 * row), cell(table, 3 * row + 1), (u64)PyBytes_GET_SIZE(bytes),
                     (const u8 *)PyBytes_AS_STRING(bytes), cell(table, 3 * row + 2) != 0};
        if (s.address < p->base + p->span || s.filled > s.size) refuse(p, "its segments overlap");
        if (s.address - p->base >= MOST_SPAN || s.size >= MOST_SPAN - (s.address - p->base))
            refuse(p, "it spans more than 4 GiB");
        p->span = s.address + s.size - p->base;
        PUSH(p, p->segments, s);
    }
    if (!p->span || p->base >> 56) refuse(p, "it has no segment at a usable address");
}

static void read_tables(Program *p, Table code, Table listed, Table pointers, Table encodings) {
    for (u64 row = 0, last = 0; row < rows_of(code, 2); row++) {
        Range part = {cell(code, 2 * row), cell(code, 2 * row + 1)};
        const Segment *s = segment_at(p, part.start);
        if (!s || part.start < last || part.stop <= part.start ||
            part.stop - s->address > s->filled)
            refuse(p, "its code lies outside its segments");
        PUSH(p, p->code, part), last = part.stop;
    }
    for (u64 row = 0, last = 0; row < rows_of(listed, 2); row++) {
        u64 start = cell(listed, 2 * row), size = cell(listed, 2 * row + 1),
            left = code_left(p, start);
        if (start < last) refuse(p, "its table of functions is out of order");
        if (!size || !left) continue;
        Range *before = p->listed.count ? &p->listed.items[p->listed.count - 1] : NULL;
        if (before && before->stop > start) before->stop = start;
        if (before && before->start == start) p->listed.count--;
        PUSH(p, p->listed, (Range){start, start + (size < left ? size : left)}), last = start;
    }
    for (size_t row = 0; row < rows_of(pointers, 3); row++) {
        u64 kind = cell(pointers, 3 * row + 2);
        Pointer each = {cell(pointers, 3 * row), cell(pointers, 3 * row + 1), (u8)(kind & 3),
                        kind >> 2 & 1};
        bool is_sound = each.kind == POINTS_TO_IMPORT ? each.target < p->imports.count
                                                      : in_image(p, each.target);
        if (is_sound && segment_at(p, each.slot)) PUSH(p, p->pointers, each);
    }
    PUSH(p, p->pointers, (Pointer){.slot = UINT64_MAX});
    for (u32 top = 0; top < 256; top++) {
        for (size_t row = 0; row < rows_of(encodings, 4); row++) {
            Encoding each = {(u32)cell(encodings, 4 * row),
                             (u32)cell(encodings, 4 * row + 1),
                             {{cell(encodings, 4 * row + 2), cell(encodings, 4 * row + 3)}}};
            if ((top & each.mask >> 24) == each.value >> 24) PUSH(p, p->encodings, each);
        }
        p->first_encoding[top + 1] = (u32)p->encodings.count;
    }
}

static int by_slot(const void *a, const void *b) {
    u64 first = ((const Pointer *)a)->slot, second = ((const Pointer *)b)->slot;
    return (first > second) - (first < second);
}

static void Code_dealloc(Code *self) {
    free_program(&self->program);
    Py_XDECREF(self->contents);
    Py_XDECREF(self->describe);
    Py_TYPE(self)->tp_free((PyObject *)self);
}

#define TABLE(name) &(name).bytes, &(name).size

static int Code_init(Code *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"base",     "segments", "contents",   "code",       "functions",
                            "pointers", "imports",  "entries",    "boundaries", "encodings",
                            "describe", "is_arm",   "is_windows", "is_fixed",   NULL};
    Table segments, code, listed, pointers, imports, entries, boundaries, encodings;
    PyObject *contents, *callback;
    unsigned long long base;
    int is_arm, is_windows, is_fixed;
    if (self->contents) return PyErr_SetString(PyExc_TypeError, "it is made once"), -1;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "Ky#O!y#y#y#y#y#y#y#Oppp", names, &base,
                                     TABLE(segments), &PyTuple_Type, &contents, TABLE(code),
                                     TABLE(listed), TABLE(pointers), TABLE(imports), TABLE(entries),
                                     TABLE(boundaries), TABLE(encodings), &callback, &is_arm,
                                     &is_windows, &is_fixed))
        return -1;
    self->contents = Py_NewRef(contents), self->describe = Py_NewRef(callback);
    jmp_buf on_failure;
    Program *p = &self->program;
    *p = (Program){.on_failure = &on_failure,
                   .is_arm = is_arm,
                   .is_windows = is_windows,
                   .is_fixed = is_fixed,
                   .base = base,
                   .describe = describe,
                   .describe_context = self};
    if (setjmp(on_failure)) return failure(), -1;
    read_segments(self, segments);
    for (Py_ssize_t at = 0; at < imports.size; at++)
        PUSH(p, p->imports, (u8)imports.bytes[at] % IMPORT_KINDS);
    for (size_t at = 0; at < rows_of(entries, 1); at++)
        if (in_image(p, cell(entries, at))) PUSH(p, p->entries, cell(entries, at));
    for (size_t at = 0; at < rows_of(boundaries, 1); at++)
        PUSH(p, p->boundaries, cell(boundaries, at));
    read_tables(p, code, listed, pointers, encodings);
    qsort(p->pointers.items, p->pointers.count, sizeof(Pointer), by_slot);
    sweep(p);
    self->is_ready = true;
    return 0;
}

static Program *ready(Code *self) {
    if (!self->is_ready) PyErr_SetString(PyExc_ValueError, "the program is in use, or has failed");
    return self->is_ready ? &self->program : NULL;
}

static bool append(PyObject *list, PyObject *item) {
    bool is_added = item && !PyList_Append(list, item);
    Py_XDECREF(item);
    return is_added;
}

static PyObject *Code_functions(Code *self, PyObject *unused) {
    (void)unused;
    const Program *p = ready(self);
    PyObject *rows = p ? PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(p->nodes.count * 24)) : NULL;
    if (!rows) return NULL;
    Py_ssize_t size = 0;
    for (u32 node = 0; node + 1 < p->nodes.count; node++) {
        if (!is_function(p, node)) continue;
        u64 row[] = {node_start(p, node), node_size(p, node), p->nodes.items[node].traits};
        memcpy(PyBytes_AS_STRING(rows) + size, row, sizeof row), size += (Py_ssize_t)sizeof row;
    }
    PyObject *result =
        Py_BuildValue("y#y#", PyBytes_AS_STRING(rows), size, (const char *)p->trait_sets.items,
                      (Py_ssize_t)(p->trait_sets.count * sizeof(Traits)));
    Py_DECREF(rows);
    return result;
}

/* Compilers move a function's unlikely paths elsewhere, and those jump back into its middle. */
static bool is_cold_part(const Program *p, u32 source, u32 node) {
    if ((source & 7) != EDGE_JUMP || p->nodes.items[node].is_jumped_to) return false;
    /* Without an unwind table, the part may have been taken for the end of another function. */
    for (u32 at = p->first_edge.items[node]; at < p->first_edge.items[node + 1]; at++)
        if (p->edges.items[at] == source) return true;
    return !p->nodes.items[source >> EDGE_BITS].is_entered;
}

static PyObject *Code_is_referred_to(Code *self, PyObject *number) {
    const Program *p = ready(self);
    u64 address = p ? PyLong_AsUnsignedLongLongMask(number) : 0;
    if (PyErr_Occurred()) return NULL;
    u32 node = node_at(p, address);
    if (node == NO_NODE) Py_RETURN_FALSE;
    for (u32 at = p->first_source[node]; at < p->first_source[node + 1]; at++)
        if (!is_cold_part(p, p->sources[at], node)) Py_RETURN_TRUE;
    Py_RETURN_FALSE;
}

static PyObject *Code_functions_taken(Code *self, PyObject *number) {
    const Program *p = ready(self);
    u64 address = p ? PyLong_AsUnsignedLongLongMask(number) : 0;
    PyObject *found = PyErr_Occurred() ? NULL : PyList_New(0);
    u32 node = found ? node_at(p, address) : NO_NODE;
    for (u32 at = node == NO_NODE ? 0 : p->first_edge.items[node];
         node != NO_NODE && at < p->first_edge.items[node + 1]; at++) {
        u32 edge = p->edges.items[at], other = edge >> EDGE_BITS;
        if (((edge & 7) == EDGE_ADDRESS || (edge & 7) == EDGE_JUMP) && is_function(p, other) &&
            !append(found, PyLong_FromUnsignedLongLong(node_start(p, other))))
            return Py_DECREF(found), NULL;
    }
    return found;
}

static PyObject *Code_instructions(Code *self, PyObject *arguments) {
    unsigned long long start, size;
    Program *p = ready(self);
    PyObject *found = p && PyArg_ParseTuple(arguments, "KK", &start, &size) ? PyList_New(0) : NULL;
    if (!found) return NULL;
    jmp_buf on_failure;
    p->on_failure = &on_failure;
    if (setjmp(on_failure)) return Py_DECREF(found), failure();
    Instruction in;
    for (u64 at = start; at - start < size && code_left(p, at); at += in.length) {
        decode(p, at, &in);
        if (!append(found, Py_BuildValue("KKK", (unsigned long long)at,
                                         (unsigned long long)in.traits.words[0],
                                         (unsigned long long)in.traits.words[1])))
            return Py_DECREF(found), NULL;
    }
    return found;
}

static PyObject *witness_rows(const Evaluator *e) {
    PyObject *rows = PyList_New(0);
    for (int index = 0; rows && index < TRAIT_COUNT * PHASE_COUNT * LEVEL_COUNT; index++) {
        int trait = index / LEVEL_COUNT / PHASE_COUNT, phase = index / LEVEL_COUNT % PHASE_COUNT,
            level = index % LEVEL_COUNT;
        const Witness *w = &e->witnesses[trait][phase][level];
        if (!w->address) continue;
        PyObject *calls = PyList_New(0);
        for (u32 at = w->trail; calls && at; at = e->links.items[at].next)
            if (!append(calls, PyLong_FromUnsignedLongLong(
                                   node_start(e->program, e->links.items[at].item))))
                Py_CLEAR(calls);
        if (!calls || !append(rows, Py_BuildValue("iiiKNN", trait, phase, level,
                                                  (unsigned long long)w->address, calls,
                                                  PyBool_FromLong(w->is_informed))))
            Py_CLEAR(rows);
    }
    return rows;
}

static PyObject *findings(const Evaluator *e) {
    enum { IS_LIVE = 8, SAYS_NO = 16 };
    const Program *p = e->program;
    Py_ssize_t count = 0;
    for (u32 node = 0; node + 1 < p->nodes.count; node++) count += is_function(p, node);
    PyObject *levels = PyBytes_FromStringAndSize(NULL, count);
    if (!levels) return NULL;
    char *level = PyBytes_AS_STRING(levels);
    for (u32 node = 0; node + 1 < p->nodes.count; node++)
        if (is_function(p, node))
            *level++ = (char)(e->nodes[node].use_level | e->nodes[node].is_live * IS_LIVE |
                              e->nodes[node].says_no * SAYS_NO);
    return Py_BuildValue("NNNNNNK", witness_rows(e), levels, PyBool_FromLong(e->asks),
                         PyBool_FromLong(e->has_leaked), PyBool_FromLong(e->has_seen_a_check),
                         PyBool_FromLong(e->is_exhausted), (unsigned long long)e->steps);
}

static PyObject *Code_evaluate(Code *self, PyObject *arguments) {
    Table roots, answers;
    unsigned long long low, high, thorough_steps, budget;
    int has_hidden_checks;
    Program *p = ready(self);
    if (!p || !PyArg_ParseTuple(arguments, "y#y#KKpKK", TABLE(roots), TABLE(answers), &low, &high,
                                &has_hidden_checks, &thorough_steps, &budget))
        return NULL;
    Evaluator *e = calloc(1, sizeof *e + (size_t)roots.size);
    if (!e) return PyErr_NoMemory();
    jmp_buf on_failure;
    p->on_failure = &on_failure;
    self->is_ready = false; /* a failure leaves marks behind */
    if (setjmp(on_failure)) return free_evaluator(e), failure();
    e->program = p, e->lacking = (Traits){{low, high}}, e->has_hidden_checks = has_hidden_checks;
    e->thorough_steps = thorough_steps, e->budget = budget;
    for (size_t row = 0; row < rows_of(answers, 4); row++) {
        map_add(p, &e->answer_of_question, cell(answers, 4 * row + 1) << 3 | cell(answers, 4 * row),
                (u32)row);
        PUSH(p, e->answers, (Answer){cell(answers, 4 * row + 2), cell(answers, 4 * row + 3)});
    }
    explore(e, memcpy(e + 1, roots.bytes, (size_t)roots.size), rows_of(roots, 2));
    self->is_ready = true;
    PyObject *result = findings(e);
    free_evaluator(e);
    return result;
}

static PyMethodDef methods[] = {
    {"functions", (PyCFunction)Code_functions, METH_NOARGS, NULL},
    {"is_referred_to", (PyCFunction)Code_is_referred_to, METH_O, NULL},
    {"functions_taken", (PyCFunction)Code_functions_taken, METH_O, NULL},
    {"instructions", (PyCFunction)Code_instructions, METH_VARARGS, NULL},
    {"evaluate", (PyCFunction)Code_evaluate, METH_VARARGS, NULL},
    {0},
};

static PyTypeObject CodeType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "cpugate.audit._engine.Code",
    .tp_basicsize = sizeof(Code),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)Code_init,
    .tp_dealloc = (destructor)Code_dealloc,
    .tp_methods = methods,
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cpugate.audit._engine",
                                 .m_size = -1};

PyMODINIT_FUNC PyInit__engine(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &CodeType)) Py_CLEAR(module);
    return module;
}
