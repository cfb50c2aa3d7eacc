#include "python/elf_tables.h"

#include "python/results.h"

/* From the System V ABI, and the LSB's "Exception Frames". */
enum {
    RELA_BYTES = 24,
    SEARCH_ENTRY_BYTES = 8,
    FUNCTION_SIZE_OFFSET = 12, /* in a frame description */
};

static u64 number_at(Table table, size_t offset, int size) {
    return little_endian((const u8 *)table.bytes + offset, size);
}

typedef struct {
    Table kinds;          /* a RelocationKind for each type */
    Table symbol_kinds;   /* a PointerKind for each symbol */
    Table symbol_targets; /* each one's address, or its index among the imports */
} Linking;

/* `row` comes with the addend as its target. False if the file has no such symbol. */
static bool point_to_symbol(const Linking *linking, u64 symbol, PointerRow *row) {
    if (symbol >= (u64)linking->symbol_kinds.size ||
        symbol >= (u64)linking->symbol_targets.size / sizeof(u64)) {
        return false;
    }
    u64 target;
    memcpy(&target, linking->symbol_targets.bytes + symbol * sizeof target, sizeof target);
    u64 kind = number_at(linking->symbol_kinds, symbol, 1);
    row->kind |= kind;
    row->target = kind == POINTS_TO_IMPORT ? target : target + row->target;
    return true;
}

/* Says whether the relocation at this offset makes a pointer. */
static bool read_relocation(const Linking *linking, Table table, size_t offset, PointerRow *row) {
    *row = (PointerRow){number_at(table, offset, 8), number_at(table, offset + 16, 8), POINTS_HERE};
    u64 type = number_at(table, offset + 8, 4);
    u64 symbol = number_at(table, offset + 12, 4);
    if (type >= (u64)linking->kinds.size) {
        return false;
    }
    switch (number_at(linking->kinds, type, 1)) {
    case RELOCATES_TO_ADDEND:
        return true;
    case RELOCATES_BY_RESOLVER:
        row->kind = POINTS_BY_RESOLVER | POINTER_IS_LINKAGE;
        return true;
    case RELOCATES_TO_SYMBOL:
        return point_to_symbol(linking, symbol, row);
    case RELOCATES_FOR_LINKAGE:
        row->kind = POINTER_IS_LINKAGE;
        return point_to_symbol(linking, symbol, row);
    default:
        return false;
    }
}

PyObject *elf_pointers(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Table relocations;
    Linking linking;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#", TABLE_FIELDS(relocations),
                          TABLE_FIELDS(linking.kinds), TABLE_FIELDS(linking.symbol_kinds),
                          TABLE_FIELDS(linking.symbol_targets))) {
        return NULL;
    }
    size_t count = (size_t)relocations.size / RELA_BYTES;
    PyObject *rows = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof(PointerRow)));
    if (!rows) {
        return NULL;
    }
    char *next = PyBytes_AS_STRING(rows);
    for (size_t index = 0; index < count; index++) {
        PointerRow row;
        if (read_relocation(&linking, relocations, index * RELA_BYTES, &row)) {
            memcpy(next, &row, sizeof row);
            next += sizeof row;
        }
    }
    return cut_at(rows, next);
}

/* 0 where it is not known. */
static u64 function_size(Table frames, u64 description) {
    u64 size = (u64)frames.size;
    bool is_within = description < size && description + FUNCTION_SIZE_OFFSET + 4 <= size;
    return is_within ? number_at(frames, description + FUNCTION_SIZE_OFFSET, 4) : 0;
}

PyObject *elf_functions(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Table search_table;
    unsigned long long base;
    Table frames;
    unsigned long long frames_address;
    if (!PyArg_ParseTuple(arguments, "y#Ky#K", TABLE_FIELDS(search_table), &base,
                          TABLE_FIELDS(frames), &frames_address)) {
        return NULL;
    }
    size_t count = (size_t)search_table.size / SEARCH_ENTRY_BYTES;
    PyObject *rows = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof(FunctionRow)));
    for (size_t index = 0; rows && index < count; index++) {
        size_t entry = index * SEARCH_ENTRY_BYTES;
        i64 start = sign_extend(number_at(search_table, entry, 4), 32);
        i64 description = sign_extend(number_at(search_table, entry + 4, 4), 32);
        u64 size = function_size(frames, base + (u64)description - frames_address);
        bool is_below_zero = start < 0 && (u64)-start > base;
        /* In the large code model the fields have 8 bytes, and the size read is the start's sign.
         */
        FunctionRow row = {is_below_zero ? 0 : base + (u64)start, size ? size : UINT32_MAX};
        memcpy(PyBytes_AS_STRING(rows) + index * sizeof row, &row, sizeof row);
    }
    return rows;
}
