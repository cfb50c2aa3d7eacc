/* cpugate.running.native._finder. See _finder.pyi. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "finder.h"

/* An array of 64-bit numbers. */
typedef struct {
    const char *bytes;
    Py_ssize_t size;
} Numbers;

typedef struct {
    PyObject *sections;
    Numbers known_functions;
    Numbers entries;
    Numbers objects;
    Numbers slots;
} Tables;

static size_t count_of(Numbers numbers) {
    return (size_t)numbers.size / sizeof(u64);
}

static u64 number_at(Numbers numbers, size_t index) {
    u64 value;
    memcpy(&value, numbers.bytes + sizeof value * index, sizeof value);
    return value;
}

static bool describe(void *function, const u8 *bytes, int length, u32 *form) {
    PyObject *result = PyObject_CallFunction(function, "y#", bytes, (Py_ssize_t)length);
    if (result) {
        *form = (u32)PyLong_AsUnsignedLong(result);
    }
    Py_XDECREF(result);
    return !PyErr_Occurred();
}

static void read_sections(Finder *finder, PyObject *sections) {
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(sections); index++) {
        unsigned long long address;
        unsigned long long offset;
        const char *bytes;
        Py_ssize_t size;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(sections, index), "KKy#", &address, &offset, &bytes,
                              &size)) {
            fail(&finder->allocator);
        }
        PUSH(&finder->allocator, finder->sections,
             (Section){address, offset, size, (const u8 *)bytes, NULL});
        LAST(finder->sections).states = allocate(&finder->allocator, size + 1, 1);
    }
}

static void add_state(Finder *finder, u64 address, u8 state) {
    u8 *known = state_at(finder, address);
    if (known) {
        *known |= state;
    }
}

static void read_known_functions(Finder *finder, Numbers rows) {
    u64 covered = 0; /* so that overlapping rows take no quadratic time */
    for (size_t index = 0; index + 1 < count_of(rows); index += 2) {
        u64 start = number_at(rows, index);
        const Section *section = section_at(finder, start);
        if (!section) {
            continue;
        }
        u64 left = section->address + section->size - start;
        u64 size = number_at(rows, index + 1);
        u64 end = start + (size < left ? size : left);
        for (u64 address = start > covered ? start : covered; address < end; address++) {
            section->states[address - section->address] |= IN_KNOWN_FUNCTION;
        }
        if (end > covered) {
            covered = end;
        }
        add_state(finder, start, STARTS_FUNCTION);
    }
}

static void read_slots(Finder *finder, Numbers rows) {
    for (size_t index = 0; index + 1 < count_of(rows); index += 2) {
        u64 target = number_at(rows, index + 1);
        if (target == READING_IMPORT) {
            map_set(&finder->allocator, &finder->slots, number_at(rows, index), READING_IMPORT);
        } else if (section_at(finder, target)) {
            map_set(&finder->allocator, &finder->slots, number_at(rows, index),
                    (u32)(target - finder->base));
            /* In a file that is not relocated, any number in the data looks like a pointer. */
            if (!finder->is_fixed) {
                /* Within a function it is a label. Elsewhere, see may_be_compiled_function. */
                bool is_label = *state_at(finder, target) & IN_KNOWN_FUNCTION;
                bool would_be_known = finder->names_all_functions || finder->has_unwind_tables;
                add_state(finder, target,
                          would_be_known && !is_label ? MAY_START_DATA : MAY_START_FUNCTION);
            }
        }
    }
}

static void explore_all(Finder *finder, const Tables *tables) {
    read_sections(finder, tables->sections);
    read_known_functions(finder, tables->known_functions);
    read_slots(finder, tables->slots);
    for (size_t index = 0; index < count_of(tables->objects); index++) {
        add_state(finder, number_at(tables->objects, index), STARTS_DATA);
    }
    for (size_t index = 0; index < count_of(tables->entries); index++) {
        explore_function(finder, number_at(tables->entries, index));
    }
    for (size_t index = 0; index + 1 < count_of(tables->known_functions); index += 2) {
        explore_function(finder, number_at(tables->known_functions, index));
    }
    settle_references(finder);
    explore_gaps(finder);
    spare_constants(finder);
}

static u64 offset_of(const Finder *finder, u64 address) {
    const Section *section = section_at(finder, address);
    return section->offset + (address - section->address);
}

/* A row for each read of code, with the fields of `CodeRead` in sites.py. */
static PyObject *code_reads(Finder *finder) {
    PyObject *rows = PySet_New(NULL);
    for (size_t index = 0; rows && index < finder->reads.count; index++) {
        Read read = finder->reads.items[index];
        if (!reads_code(finder, read)) {
            continue;
        }
        Decoded reader;
        decode_at(finder, read.reader, &reader);
        X86Instruction operand = reader.fields;
        if (read.kind == READS_BY_IMPORT) {
            operand = (X86Instruction){.base = read.argument, .index = NONE};
        }
        unsigned long long function =
            offset_of(finder, function_around(finder, read.reference.from));
        int base_register = operand.base == NONE ? -1 : operand.base;
        int index_register = operand.index == NONE ? -1 : operand.index;
        PyObject *row = Py_BuildValue(
            "KKiiiLi", function, (unsigned long long)offset_of(finder, read.reader), base_register,
            index_register, 1 << operand.scale, (long long)operand.displacement, (int)read.kind);
        if (!row || PySet_Add(rows, row) < 0) {
            Py_CLEAR(rows);
        }
        Py_XDECREF(row);
    }
    return rows;
}

/* The file offsets of the bytes with this state, as 32-bit numbers; or else those bytes. */
static PyObject *collect(const Finder *finder, u8 state, bool wants_offsets) {
    size_t count = 0;
    for (size_t index = 0; index < finder->sections.count; index++) {
        const Section *section = &finder->sections.items[index];
        for (u64 at = 0; at < section->size; at++) {
            count += (section->states[at] & state) != 0;
        }
    }
    size_t item_size = wants_offsets ? sizeof(u32) : 1;
    PyObject *result = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * item_size));
    if (!result) {
        return NULL;
    }
    char *next = PyBytes_AS_STRING(result);
    for (size_t index = 0; index < finder->sections.count; index++) {
        const Section *section = &finder->sections.items[index];
        for (u64 at = 0; at < section->size; at++) {
            if (!(section->states[at] & state)) {
                continue;
            }
            u32 offset = (u32)(section->offset + at);
            memcpy(next, wants_offsets ? (const void *)&offset : &section->bytes[at], item_size);
            next += item_size;
        }
    }
    return result;
}

static void free_finder(Finder *finder) {
    for (size_t index = 0; index < finder->sections.count; index++) {
        free(finder->sections.items[index].states);
    }
    free(finder->sections.items);
    free(finder->pending.items);
    free(finder->explored.items);
    free(finder->references.items);
    free(finder->callees.items);
    free(finder->reads.items);
    free(finder->ends_of_code.items);
    map_free(&finder->forms);
    map_free(&finder->slots);
    free(finder);
}

/* False if memory ran out, or Python raised. */
static bool explore_or_fail(Finder *finder, const Tables *tables) {
    jmp_buf on_failure;
    finder->allocator.on_failure = &on_failure;
    if (setjmp(on_failure)) {
        return false;
    }
    explore_all(finder, tables);
    return true;
}

static PyObject *find(PyObject *module, PyObject *arguments, PyObject *keywords) {
    (void)module;
    static char *names[] = {"sections",
                            "known_functions",
                            "entries",
                            "objects",
                            "slots",
                            "base",
                            "entry",
                            "is_fixed",
                            "names_all_functions",
                            "has_unwind_tables",
                            "table_of_code",
                            "describe",
                            NULL};
    Tables tables;
    unsigned long long base;
    unsigned long long entry;
    int is_fixed;
    int names_all_functions;
    int has_unwind_tables;
    unsigned long long table_of_code;
    unsigned long long table_of_code_size;
    PyObject *describer;
    if (!PyArg_ParseTupleAndKeywords(
            arguments, keywords, "O!y#y#y#y#KKppp(KK)O", names, &PyTuple_Type, &tables.sections,
            &tables.known_functions.bytes, &tables.known_functions.size, &tables.entries.bytes,
            &tables.entries.size, &tables.objects.bytes, &tables.objects.size, &tables.slots.bytes,
            &tables.slots.size, &base, &entry, &is_fixed, &names_all_functions, &has_unwind_tables,
            &table_of_code, &table_of_code_size, &describer)) {
        return NULL;
    }
    Finder *finder = malloc(sizeof *finder);
    if (!finder) {
        return PyErr_NoMemory();
    }
    *finder = (Finder){.describe = describe,
                       .describe_context = describer,
                       .base = base,
                       .entry = entry,
                       .is_fixed = is_fixed,
                       .names_all_functions = names_all_functions,
                       .has_unwind_tables = has_unwind_tables,
                       .table_of_code = table_of_code,
                       .table_of_code_size = table_of_code_size};
    PyObject *result = NULL;
    if (explore_or_fail(finder, &tables)) {
        result = Py_BuildValue("NNNNK", collect(finder, HOLDS_SITE, true),
                               collect(finder, HOLDS_SITE, false),
                               collect(finder, STARTS_FUNCTION, true), code_reads(finder),
                               (unsigned long long)finder->doubtful_bytes);
    } else if (!PyErr_Occurred()) {
        PyErr_NoMemory();
    }
    free_finder(finder);
    return result;
}

static PyObject *replace_bytes(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer window;
    Py_buffer offsets;
    unsigned long long start;
    const char *old;
    const char *new;
    Py_ssize_t old_count;
    Py_ssize_t new_count;
    if (!PyArg_ParseTuple(arguments, "w*Ky*y#y#", &window, &start, &offsets, &old, &old_count, &new,
                          &new_count)) {
        return NULL;
    }
    Py_ssize_t count = offsets.len / (Py_ssize_t)sizeof(u32);
    char *bytes = window.buf;
    for (Py_ssize_t index = 0; index < count && index < old_count && index < new_count; index++) {
        u32 offset;
        memcpy(&offset, (const char *)offsets.buf + index * sizeof offset, sizeof offset);
        u64 at = offset - start;
        if (at < (u64)window.len && bytes[at] == old[index]) {
            bytes[at] = new[index];
        }
    }
    PyBuffer_Release(&window);
    PyBuffer_Release(&offsets);
    Py_RETURN_NONE;
}

static int add_constants(PyObject *module) {
#define CONSTANT(name)                                                                             \
    {                                                                                              \
        #name, name                                                                                \
    }
    static const struct {
        const char *name;
        long value;
    } constants[] = {
        CONSTANT(GOES_ON),
        CONSTANT(CALLS),
        CONSTANT(JUMPS),
        CONSTANT(BRANCHES),
        CONSTANT(CALLS_INDIRECTLY),
        CONSTANT(JUMPS_INDIRECTLY),
        CONSTANT(STOPS),
        CONSTANT(IS_INVALID),
        CONSTANT(IS_UNLIKELY),
        CONSTANT(IS_PADDING),
        CONSTANT(IS_SITE),
        CONSTANT(ACCESSES_MEMORY),
        CONSTANT(WRITES_REG),
        CONSTANT(WRITES_RM),
        CONSTANT(WRITES_OPCODE_REG),
        CONSTANT(WRITES_RAX),
        CONSTANT(READING_IMPORT),
        CONSTANT(READS_ITSELF),
        CONSTANT(READS_BY_IMPORT),
        CONSTANT(READS_TABLE_OF_CODE),
    };
    for (size_t index = 0; index < sizeof constants / sizeof *constants; index++) {
        if (PyModule_AddIntConstant(module, constants[index].name, constants[index].value) < 0) {
            return -1;
        }
    }
    return 0;
}

static PyMethodDef functions[] = {
    {"find", (PyCFunction)(void (*)(void))find, METH_VARARGS | METH_KEYWORDS, NULL},
    {"replace_bytes", replace_bytes, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
static PyModuleDef_Slot slots[] = {{Py_mod_exec, (void *)add_constants}, {0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cpugate.running.native._finder",
                                 .m_methods = functions, .m_slots = slots};

PyMODINIT_FUNC PyInit__finder(void) {
    return PyModuleDef_Init(&definition);
}
