/* The module cpugate.audit._engine, which _engine.pyi describes. */
#include "python/constants.h"
#include "python/elf_tables.h"
#include "python/results.h"
#include "python/rows.h"
#include "python/tables.h"

#include "models/questions.h"
#include "policy/page_size.h"
#include "policy/roots.h"
#include "policy/survey.h"
#include "program/sweep.h"

typedef struct {
    PyObject_HEAD
    Allocator allocator;
    Program program;
    PyObject *contents; /* keeps the segments' bytes alive */
    PyObject *describe;
    bool is_ready;
} Code;

/* After a jump to `on_failure`. Unless Python has raised something, memory has run out. */
static PyObject *raise_failure(void) {
    return PyErr_Occurred() ? NULL : PyErr_NoMemory();
}

static bool describe_form(void *context, u32 key, const u8 *bytes, int length, Form *form) {
    const Code *self = context;
    PyObject *result = PyObject_CallFunction(self->describe, "Iy#", key, bytes, (Py_ssize_t)length);
    if (!result) {
        return false;
    }
    unsigned long long low = 0;
    unsigned long long high = 0;
    bool is_read = PyArg_ParseTuple(result, "KKIIII", &low, &high, &form->reads, &form->writes,
                                    &form->implicit_writes, &form->memory_size);
    form->traits = (Traits){{low, high}};
    Py_DECREF(result);
    return is_read;
}

static int read_program(Code *self, const ProgramTables *tables) {
    jmp_buf on_failure;
    self->allocator.on_failure = &on_failure;
    if (setjmp(on_failure)) {
        raise_failure();
        return -1;
    }
    read_program_tables(&self->program, tables);
    sweep(&self->program);
    self->is_ready = true;
    return 0;
}

static int Code_init(Code *self, PyObject *arguments, PyObject *keywords) {
    static char *NAMES[] = {"architecture", "is_windows",    "is_fixed", "base",
                            "segments",     "contents",      "code",     "functions",
                            "pointers",     "imports",       "entries",  "boundaries",
                            "encodings",    "prerequisites", "describe", NULL};
    if (self->contents) {
        PyErr_SetString(PyExc_TypeError, "it is made once");
        return -1;
    }
    const char *architecture_name;
    int is_windows;
    int is_fixed;
    unsigned long long base;
    ProgramTables tables;
    PyObject *describe;
    if (!PyArg_ParseTupleAndKeywords(
            arguments, keywords, "sppKy#O!y#y#y#y#y#y#y#y#O", NAMES, &architecture_name,
            &is_windows, &is_fixed, &base, TABLE_FIELDS(tables.segments), &PyTuple_Type,
            &tables.contents, TABLE_FIELDS(tables.code), TABLE_FIELDS(tables.functions),
            TABLE_FIELDS(tables.pointers), TABLE_FIELDS(tables.imports),
            TABLE_FIELDS(tables.entries), TABLE_FIELDS(tables.boundaries),
            TABLE_FIELDS(tables.encodings), TABLE_FIELDS(tables.prerequisites), &describe)) {
        return -1;
    }
    const Architecture *architecture = architecture_named(architecture_name);
    if (!architecture) {
        PyErr_Format(PyExc_ValueError, "there is no lifter for %s", architecture_name);
        return -1;
    }
    self->contents = Py_NewRef(tables.contents);
    self->describe = Py_NewRef(describe);

    Program *program = &self->program;
    program->allocator = &self->allocator;
    program->architecture = architecture;
    program->convention =
        is_windows ? architecture->windows_convention : architecture->unix_convention;
    program->is_windows = is_windows;
    program->is_fixed = is_fixed;
    program->base = base;
    program->lift_context.allocator = &self->allocator;
    program->lift_context.x86_forms.describe = describe_form;
    program->lift_context.x86_forms.describe_context = self;
    return read_program(self, &tables);
}

static void Code_dealloc(Code *self) {
    free_program(&self->program);
    Py_XDECREF(self->contents);
    Py_XDECREF(self->describe);
    Py_TYPE(self)->tp_free((PyObject *)self);
}

static bool check_ready(const Code *self) {
    if (!self->is_ready) {
        PyErr_SetString(PyExc_ValueError, "the program is in use, or has failed");
    }
    return self->is_ready;
}

static PyObject *Code_functions(Code *self, PyObject *Py_UNUSED(arguments)) {
    return check_ready(self) ? function_tables(&self->program) : NULL;
}

static PyObject *Code_is_referred_to(Code *self, PyObject *number) {
    u64 address = PyLong_AsUnsignedLongLongMask(number);
    if (PyErr_Occurred() || !check_ready(self)) {
        return NULL;
    }
    u32 node = node_at(&self->program, address);
    return PyBool_FromLong(node != NO_NODE && is_referred_to(&self->program, node));
}

static PyObject *Code_functions_taken(Code *self, PyObject *number) {
    u64 address = PyLong_AsUnsignedLongLongMask(number);
    if (PyErr_Occurred() || !check_ready(self)) {
        return NULL;
    }
    return functions_taken_by(&self->program, address);
}

static void append_instructions(Program *program, u64 start, u64 size, PyObject *list) {
    u64 address = start;
    while (address - start < size && code_left(program, address)) {
        Instruction instruction;
        lift_at(program, address, &instruction);
        PyObject *row = Py_BuildValue("KKK", (unsigned long long)address,
                                      (unsigned long long)instruction.traits.words[0],
                                      (unsigned long long)instruction.traits.words[1]);
        if (!append_new(list, row)) {
            fail(program->allocator);
        }
        address += instruction.length;
    }
}

static PyObject *Code_instructions(Code *self, PyObject *arguments) {
    unsigned long long start;
    unsigned long long size;
    if (!check_ready(self) || !PyArg_ParseTuple(arguments, "KK", &start, &size)) {
        return NULL;
    }
    PyObject *list = PyList_New(0);
    if (!list) {
        return NULL;
    }
    jmp_buf on_failure;
    self->allocator.on_failure = &on_failure;
    if (setjmp(on_failure)) {
        Py_DECREF(list);
        return raise_failure();
    }
    append_instructions(&self->program, start, size, list);
    return list;
}

/* Parses its arguments, and evaluates with a solver that is yet to be initialised. */
typedef PyObject *(*Task)(Program *program, Solver *solver, PyObject *arguments);

static PyObject *with_solver(Code *self, Task task, PyObject *arguments) {
    if (!check_ready(self)) {
        return NULL;
    }
    Solver *solver = calloc(1, sizeof *solver);
    if (!solver) {
        return PyErr_NoMemory();
    }
    jmp_buf on_failure;
    self->allocator.on_failure = &on_failure;
    self->is_ready = false; /* and it stays so after a failure, which leaves marks behind */
    if (setjmp(on_failure)) {
        free_solver(solver);
        free(solver);
        return raise_failure();
    }
    PyObject *results = task(&self->program, solver, arguments);
    self->is_ready = true;
    free_solver(solver);
    free(solver);
    return results;
}

static PyObject *evaluate(Program *program, Solver *solver, PyObject *arguments) {
    Table roots;
    Table answers;
    Table fields;
    Table guarded;
    unsigned long long lacking_low;
    unsigned long long lacking_high;
    int has_hidden_checks;
    int others_may_ask;
    unsigned long long thorough_steps;
    unsigned long long step_limit;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#KKppKK", TABLE_FIELDS(roots), TABLE_FIELDS(answers),
                          TABLE_FIELDS(fields), TABLE_FIELDS(guarded), &lacking_low, &lacking_high,
                          &has_hidden_checks, &others_may_ask, &thorough_steps, &step_limit)) {
        return NULL;
    }
    init_solver(solver, program, (Traits){{lacking_low, lacking_high}});
    solver->budget.thorough_steps = thorough_steps;
    solver->budget.limit = step_limit;
    solver->checks.has_hidden_checks = has_hidden_checks;
    solver->checks.others_may_ask = others_may_ask;
    read_solver_tables(solver, roots, answers, fields, guarded);
    evaluate_roots(solver);
    return evaluation_results(solver);
}

static PyObject *survey(Program *program, Solver *solver, PyObject *arguments) {
    Table roots;
    Table answers;
    if (!PyArg_ParseTuple(arguments, "y#y#", TABLE_FIELDS(roots), TABLE_FIELDS(answers))) {
        return NULL;
    }
    init_solver(solver, program, NO_TRAITS);
    read_survey_tables(solver, roots, answers);
    survey_answers(solver);
    return survey_results(solver);
}

static PyObject *page_limit(Program *program, Solver *solver, PyObject *arguments) {
    Table roots;
    Table complaints;
    if (!PyArg_ParseTuple(arguments, "y#y#", TABLE_FIELDS(roots), TABLE_FIELDS(complaints))) {
        return NULL;
    }
    init_solver(solver, program, NO_TRAITS);
    solver->budget.thorough_steps = THOROUGH_STEPS;
    solver->budget.limit = STEPS;
    read_page_size_tables(solver, roots, complaints);
    PageLimit limit = find_page_limit(solver);
    return Py_BuildValue("KK", (unsigned long long)limit.largest_page,
                         (unsigned long long)limit.function);
}

static PyObject *Code_evaluate(Code *self, PyObject *arguments) {
    return with_solver(self, evaluate, arguments);
}

static PyObject *Code_survey(Code *self, PyObject *arguments) {
    return with_solver(self, survey, arguments);
}

static PyObject *Code_page_limit(Code *self, PyObject *arguments) {
    return with_solver(self, page_limit, arguments);
}

static PyMethodDef CODE_METHODS[] = {
    {"functions", (PyCFunction)Code_functions, METH_NOARGS, NULL},
    {"is_referred_to", (PyCFunction)Code_is_referred_to, METH_O, NULL},
    {"functions_taken", (PyCFunction)Code_functions_taken, METH_O, NULL},
    {"instructions", (PyCFunction)Code_instructions, METH_VARARGS, NULL},
    {"evaluate", (PyCFunction)Code_evaluate, METH_VARARGS, NULL},
    {"survey", (PyCFunction)Code_survey, METH_VARARGS, NULL},
    {"page_limit", (PyCFunction)Code_page_limit, METH_VARARGS, NULL},
    {0},
};

static PyTypeObject CodeType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "cpugate.audit._engine.Code",
    .tp_basicsize = sizeof(Code),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)Code_init,
    .tp_dealloc = (destructor)Code_dealloc,
    .tp_methods = CODE_METHODS,
};

static PyObject *engine_question_of_name(PyObject *Py_UNUSED(module), PyObject *name) {
    char *bytes;
    Py_ssize_t length;
    if (PyBytes_AsStringAndSize(name, &bytes, &length) < 0) {
        return NULL;
    }
    return PyLong_FromUnsignedLongLong(question_of_name(bytes, (size_t)length));
}

static PyMethodDef FUNCTIONS[] = {
    {"question_of_name", engine_question_of_name, METH_O, NULL},
    {"indices_within", indices_within, METH_VARARGS, NULL},
    {"elf_pointers", elf_pointers, METH_VARARGS, NULL},
    {"elf_functions", elf_functions, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef DEFINITION = {
    PyModuleDef_HEAD_INIT,
    .m_name = "cpugate.audit._engine",
    .m_size = -1,
    .m_methods = FUNCTIONS,
};

PyMODINIT_FUNC PyInit__engine(void) {
    PyObject *module = PyModule_Create(&DEFINITION);
    if (module && (PyModule_AddType(module, &CodeType) < 0 || add_constants(module) < 0)) {
        Py_CLEAR(module);
    }
    return module;
}
