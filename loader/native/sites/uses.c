/* What code does with an address in the code: run it, or read it as a table or to hash it.
 *
 * The address is followed through registers and the stack, along both ways of each branch, and
 * into the functions that get it as an argument.
 */
#include "finder.h"

enum {
    MAX_INSTRUCTIONS = 400, /* for one reference */
    MAX_PATHS = 24,
    MAX_CALLEES = 3,
    MAX_STACK_SLOTS = 4,
};
enum {
    ARGUMENTS = 1 << RDI | 1 << RSI | 1 << RDX | 1 << RCX | 1 << R8 | 1 << R9,
    CALLER_SAVED = ARGUMENTS | 1 << RAX | 1 << R10 | 1 << R11,
};

/* Where the address is, at one point of one path. */
typedef struct {
    u64 address;
    u32 registers;
    int depth;
    int slot_count;
    i64 slots[MAX_STACK_SLOTS];
} Path;

typedef struct {
    Path paths[MAX_PATHS];
    int path_count;
    int steps;
    bool is_run;
} Search;

static bool holds(const Path *path, int number) {
    return number != NONE && has_bit(path->registers, number);
}

static void set_register(Path *path, int number, bool has_address) {
    path->registers &= ~(1u << number);
    if (has_address) {
        path->registers |= 1u << number;
    }
}

static bool is_stack_slot(const X86Instruction *fields) {
    bool is_on_stack = fields->base == RSP || fields->base == RBP;
    return fields->is_memory && !fields->is_rip_relative && is_on_stack && fields->index == NONE;
}

/* Equal for the same displacement from the same register. */
static i64 slot_key(const X86Instruction *fields) {
    return 2 * fields->displacement + (fields->base == RSP);
}

static int find_slot(const Path *path, const X86Instruction *fields) {
    for (int index = 0; is_stack_slot(fields) && index < path->slot_count; index++) {
        if (path->slots[index] == slot_key(fields)) {
            return index;
        }
    }
    return -1;
}

/* ModRM's second operand: a register, or memory. */
static bool rm_holds(const Path *path, const X86Instruction *fields) {
    return fields->is_memory ? find_slot(path, fields) >= 0 : holds(path, fields->rm);
}

static void set_rm(Path *path, const X86Instruction *fields, bool has_address) {
    if (!fields->is_memory) {
        set_register(path, fields->rm, has_address);
        return;
    }
    int index = find_slot(path, fields);
    if (index >= 0 && !has_address) {
        path->slot_count--;
        path->slots[index] = path->slots[path->slot_count];
    } else if (index < 0 && has_address && is_stack_slot(fields) &&
               path->slot_count < MAX_STACK_SLOTS) {
        path->slots[path->slot_count] = slot_key(fields);
        path->slot_count++;
    }
}

static bool addresses_through(const Path *path, const X86Instruction *fields) {
    if (!fields->is_memory || fields->is_rip_relative) {
        return false;
    }
    return holds(path, fields->base) || (holds(path, fields->index) && fields->scale == 0);
}

/* For the instructions that copy an address or step it. Says whether this is one. */
static bool follow_copy(Path *path, const X86Instruction *fields) {
    enum {
        EXTENSION_ADD = 0,
        EXTENSION_INC = 0,
        EXTENSION_TEST = 0,
        EXTENSION_AND = 4,
        EXTENSION_SUB = 5
    };
    int extension = fields->reg & 7;
    switch (fields->opcode) {
    case 0x89: /* mov r/m, reg */
        set_rm(path, fields, holds(path, fields->reg));
        return true;
    case 0x8B: /* mov reg, r/m */
        set_register(path, fields->reg, rm_holds(path, fields));
        return true;
    case 0x8D: /* lea */
        if (is_stack_slot(fields)) {
            path->slot_count = 0; /* other code may now store there */
        }
        set_register(path, fields->reg, addresses_through(path, fields));
        return true;
    case 0x01: /* add r/m, reg */
        set_rm(path, fields, holds(path, fields->reg) || rm_holds(path, fields));
        return true;
    case 0x03: /* add reg, r/m */
        set_register(path, fields->reg, holds(path, fields->reg) || rm_holds(path, fields));
        return true;
    case 0x81:
    case 0x83: /* arithmetic with a constant */
        if (extension == EXTENSION_AND && fields->immediate == 1) {
            *path = (Path){0}; /* see below */
        }
        return extension == EXTENSION_ADD || extension == EXTENSION_SUB ||
               extension == EXTENSION_AND;
    case 0xFF:
        return extension == EXTENSION_INC;
    case 0xF6: /* C++ reads through a pointer to a member function only if its low bit is set */
        if (extension == EXTENSION_TEST && fields->immediate == 1) {
            *path = (Path){0};
        }
        return extension == EXTENSION_TEST;
    case 0xA8: /* the same, for AL */
        if (fields->immediate == 1) {
            *path = (Path){0};
        }
        return true;
    default:
        return false;
    }
}

static void follow_data(Path *path, const Decoded *instruction) {
    const X86Instruction *fields = &instruction->fields;
    if (fields->map == MAP_ONE_BYTE && follow_copy(path, fields)) {
        return;
    }
    if (instruction->form & WRITES_REG) {
        set_register(path, fields->reg, false);
    }
    if ((instruction->form & WRITES_RM) && is_stack_slot(fields) && fields->map != MAP_ONE_BYTE) {
        path->slot_count = 0; /* a vector may cover several */
    } else if (instruction->form & WRITES_RM) {
        set_rm(path, fields, false);
    }
    if (instruction->form & WRITES_RAX) {
        set_register(path, RAX, false);
    }
    if (instruction->form & WRITES_OPCODE_REG) {
        set_register(path, extend_register(fields, fields->opcode, REX_B), false);
    }
}

static void add_path(Search *search, Path path, u64 address) {
    for (int index = 0; index < search->path_count; index++) {
        const Path *earlier = &search->paths[index];
        if (earlier->address == address && earlier->registers == path.registers) {
            return;
        }
    }
    if (search->path_count == MAX_PATHS) {
        return;
    }
    path.address = address;
    search->paths[search->path_count] = path;
    search->path_count++;
}

static void enter_callee(Search *search, const Path *caller, u64 address) {
    Path callee = {.registers = caller->registers & ARGUMENTS, .depth = caller->depth + 1};
    if (callee.registers && callee.depth <= MAX_CALLEES) {
        add_path(search, callee, address);
    }
}

/* Says whether the path reads through the address. */
static bool follow_path(Finder *finder, Search *search, Path path, Read *read) {
    Decoded instruction;
    for (; search->steps < MAX_INSTRUCTIONS; search->steps++) {
        if (!path.registers && !path.slot_count) {
            return false;
        }
        if (!decode_at(finder, path.address, &instruction)) {
            return false;
        }
        const X86Instruction *fields = &instruction.fields;
        read->reader = instruction.address;
        if ((instruction.form & ACCESSES_MEMORY) && addresses_through(&path, fields)) {
            return true;
        }
        path.address = instruction.next;

        int flow = instruction.form & FLOW_BITS;
        if (flow == GOES_ON) {
            follow_data(&path, &instruction);
        }
        if (flow == JUMPS || flow == BRANCHES) {
            add_path(search, path, direct_target(&instruction));
        }
        if (flow == CALLS) {
            enter_callee(search, &path, direct_target(&instruction));
        }
        if (flow == CALLS_INDIRECTLY || flow == JUMPS_INDIRECTLY) {
            if (rm_holds(&path, fields)) {
                search->is_run = true;
            }
            u64 callee = slot_value(finder, &instruction);
            bool is_passed = holds(&path, RDI) || holds(&path, RSI);
            if (callee == READING_IMPORT && is_passed) {
                read->kind = READS_BY_IMPORT;
                read->argument = holds(&path, RDI) ? RDI : RSI;
                return true;
            }

            if (callee > READING_IMPORT) {
                enter_callee(search, &path, callee);
            }
        }
        if (flow == JUMPS || flow == JUMPS_INDIRECTLY || flow == STOPS) {
            return false;
        }
        if (flow == CALLS || flow == CALLS_INDIRECTLY) {
            path.registers &= ~CALLER_SAVED;
            /* The call did not return, and this is another function. */
            const u8 *next = state_at(finder, path.address);
            if (!next || (*next & STARTS_FUNCTION)) {
                return false;
            }
        }
        if (flow == GOES_ON && (instruction.form & IS_PADDING)) {
            const u8 *next = state_at(finder, path.address);
            if (!next || (*next & STARTS_FUNCTION)) {
                return false;
            }
        }
    }
    return false;
}

Use use_of(Finder *finder, Read *read) {
    Reference reference = read->reference;
    if (reference.holder == NONE) {
        return USE_READS;
    }
    Decoded source;
    decode_at(finder, reference.from, &source);
    Search search = {.path_count = 0};
    add_path(&search, (Path){.registers = 1u << reference.holder}, source.next);
    for (int index = 0; index < search.path_count; index++) {
        if (follow_path(finder, &search, search.paths[index], read)) {
            return USE_READS;
        }
    }
    return search.is_run ? USE_RUNS : USE_UNSEEN;
}
