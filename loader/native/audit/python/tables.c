#include "python/tables.h"

#include "models/imports.h"
#include "models/questions.h"
#include "policy/fields.h"

#define MAX_SPAN ((u64)1 << MAX_SPAN_BITS)

/* No system maps a file higher, and a word's key has no room for much more. */
enum {
    ADDRESS_BITS = 56
};

static NO_RETURN void refuse(Program *program, const char *reason) {
    PyErr_SetString(PyExc_ValueError, reason);
    fail(program->allocator);
}

static void add_segment(Program *program, Segment segment) {
    if (segment.address < program->base + program->span || segment.file_size > segment.size) {
        refuse(program, "its segments overlap");
    }
    u64 offset = segment.address - program->base;
    if (offset >= MAX_SPAN || segment.size >= MAX_SPAN - offset) {
        refuse(program, "it spans more than 4 GiB");
    }
    program->span = offset + segment.size;
    PUSH(program->allocator, program->segments, segment);
}

static void read_segments(Program *program, Table table, PyObject *contents) {
    struct {
        u64 address;
        u64 size;
        u64 is_writable;
    } row;
    if ((size_t)PyTuple_GET_SIZE(contents) != (size_t)table.size / sizeof row) {
        refuse(program, "each segment needs its bytes");
    }
    for (Py_ssize_t index = 0; take_row(&table, &row, sizeof row); index++) {
        PyObject *bytes = PyTuple_GET_ITEM(contents, index);
        if (!PyBytes_Check(bytes)) {
            refuse(program, "each segment needs its bytes");
        }
        Segment segment = {
            .address = row.address,
            .size = row.size,
            .file_size = (u64)PyBytes_GET_SIZE(bytes),
            .bytes = (const u8 *)PyBytes_AS_STRING(bytes),
            .is_writable = row.is_writable != 0,
        };
        add_segment(program, segment);
    }
    if (!program->span || program->base >> ADDRESS_BITS) {
        refuse(program, "it has no segment at a usable address");
    }
}

static void read_code(Program *program, Table table) {
    Range part;
    u64 last_stop = 0;
    while (take_row(&table, &part, sizeof part)) {
        const Segment *segment = segment_at(program, part.start);
        bool is_in_order = part.start >= last_stop && part.stop > part.start;
        if (!segment || !is_in_order || part.stop - segment->address > segment->file_size) {
            refuse(program, "its code lies outside its segments");
        }
        PUSH(program->allocator, program->code, part);
        last_stop = part.stop;
    }
}

/* A function ends where the code does, or where the next one starts, whatever size it claims. */
static void read_functions(Program *program, Table table) {
    Ranges *listed = &program->listed;
    FunctionRow row;
    while (take_row(&table, &row, sizeof row)) {
        Range *previous = listed->count ? &LAST(*listed) : NULL;
        if (previous && row.start < previous->start) {
            refuse(program, "its table of functions is out of order");
        }
        u64 size = min_u64(row.size, code_left(program, row.start));
        if (!size) {
            continue;
        }
        if (previous && previous->start == row.start) {
            listed->count--;
        } else if (previous) {
            previous->stop = min_u64(previous->stop, row.start);
        }
        PUSH(program->allocator, *listed, (Range){row.start, row.start + size});
    }
}

static void read_imports(Program *program, Table table) {
    u8 model;
    while (take_row(&table, &model, sizeof model)) {
        if (model >= IMPORT_MODEL_COUNT) {
            refuse(program, "an import has no model");
        }
        PUSH(program->allocator, program->imports, import_with_model(model));
    }
}

static int compare_pointers(const void *left, const void *right) {
    return compare_u64(((const Pointer *)left)->slot, ((const Pointer *)right)->slot);
}

static void read_pointers(Program *program, Table table) {
    PointerRow row;
    while (take_row(&table, &row, sizeof row)) {
        Pointer pointer = {
            .slot = row.slot,
            .target = row.target,
            .kind = (u8)(row.kind & POINTER_KIND_MASK),
            .is_linkage = (row.kind & POINTER_IS_LINKAGE) != 0,
        };
        bool has_target = pointer.kind == POINTS_TO_IMPORT ? row.target < program->imports.count
                                                           : in_image(program, row.target);
        if (has_target && segment_at(program, row.slot)) {
            PUSH(program->allocator, program->pointers, pointer);
        }
        if (has_target && pointer.kind == POINTS_TO_IMPORT && !pointer.is_linkage) {
            program->imports.items[row.target].is_pointed_into = true;
        }
    }
    PUSH(program->allocator, program->pointers, (Pointer){.slot = UINT64_MAX});
    qsort(program->pointers.items, program->pointers.count, sizeof(Pointer), compare_pointers);
}

static void read_addresses(Program *program, Table table, Addresses *addresses) {
    u64 address;
    while (take_row(&table, &address, sizeof address)) {
        if (in_image(program, address)) {
            PUSH(program->allocator, *addresses, address);
        }
    }
}

static void read_encodings(Program *program, Table table) {
    struct {
        u64 mask;
        u64 value;
        Traits traits;
    } row;
    while (take_row(&table, &row, sizeof row)) {
        Encoding encoding = {(u32)row.mask, (u32)row.value, row.traits};
        add_encoding(program->allocator, &program->lift_context.arm_encodings, encoding);
    }
}

static void read_prerequisites(Program *program, Table table) {
    Traits *row = program->prerequisites;
    while (row < program->prerequisites + TRAIT_COUNT && take_row(&table, row, sizeof *row)) {
        row++;
    }
}

void read_program_tables(Program *program, const ProgramTables *tables) {
    read_segments(program, tables->segments, tables->contents);
    read_code(program, tables->code);
    read_functions(program, tables->functions);
    read_imports(program, tables->imports);
    read_pointers(program, tables->pointers);
    read_addresses(program, tables->entries, &program->entries);
    read_addresses(program, tables->boundaries, &program->boundaries);
    read_encodings(program, tables->encodings);
    read_prerequisites(program, tables->prerequisites);
    if (program->is_fixed) {
        program->lift_context.fixed_base = program->base;
        program->lift_context.fixed_size = program->span;
    }
}

static void read_roots(Solver *solver, Table roots) {
    Root root;
    while (take_row(&roots, &root, sizeof root)) {
        PUSH(solver->allocator, solver->roots, root);
    }
}

void read_page_size_tables(Solver *solver, Table roots, Table complaints) {
    read_roots(solver, roots);
    u64 address;
    while (take_row(&complaints, &address, sizeof address)) {
        u32 node = node_at(solver->program, address);
        if (node != NO_NODE) {
            solver->nodes[node].checking.is_complaint = true;
        }
    }
}

void read_survey_tables(Solver *solver, Table roots, Table answers) {
    read_roots(solver, roots);
    struct {
        u64 kind;
        u64 question;
        Answer answer;
    } row;
    while (take_row(&answers, &row, sizeof row)) {
        add_answer(solver, row.kind, row.question, row.answer);
    }
}

static void read_fields(Solver *solver, Table fields) {
    struct {
        u64 offset;
        Answer answer;
        u64 is_flag;
    } row;
    while (take_row(&fields, &row, sizeof row)) {
        FieldByte byte = {
            .bits = (u8)row.answer.bits,
            .known = (u8)row.answer.known,
            .is_flag = row.is_flag != 0,
        };
        add_field_byte(solver, (u32)row.offset, byte);
    }
}

void read_solver_tables(Solver *solver, Table roots, Table answers, Table fields, Table guarded) {
    read_survey_tables(solver, roots, answers);
    read_fields(solver, fields);
    u64 address;
    while (take_row(&guarded, &address, sizeof address)) {
        u32 node = node_at(solver->program, address);
        if (node != NO_NODE) {
            solver->nodes[node].checking.has_known_guard = true;
        }
    }
}
