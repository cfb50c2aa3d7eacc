/* Follow control flow from an address, and note which addresses the code names on the way. */
#include "finder.h"

enum {
    OPCODE_MOV_LOAD = 0x8B,
    OPCODE_LEA = 0x8D,
    OPCODE_MOV_IMMEDIATE = 0xB8,
    OPCODE_MOV_STORE_IMMEDIATE = 0xC7,
    LOCK_PREFIX = 0xF0
};
/* The linker's `etext` lies this close behind the last instruction. */
enum {
    END_OF_CODE_SLACK = 16
};

static void note_address(Finder *finder, const Decoded *instruction, u64 address, int holder) {
    const Section *last = &LAST(finder->sections);
    if (address - finder->table_of_code < finder->table_of_code_size) {
        Reference reference = {instruction->address, address, holder};
        PUSH(&finder->allocator, finder->reads,
             (Read){reference, reference.from, READS_TABLE_OF_CODE, NONE});
    } else if (address - (last->address + last->size) < END_OF_CODE_SLACK) {
        PUSH(&finder->allocator, finder->ends_of_code, instruction->address);
    } else if (address == finder->base || section_at(finder, address)) {
        PUSH(&finder->allocator, finder->references,
             (Reference){instruction->address, address, holder});
    }
}

static void note_references(Finder *finder, const Decoded *instruction) {
    const X86Instruction *fields = &instruction->fields;
    int opcode = fields->map == MAP_ONE_BYTE ? fields->opcode : 0;
    bool is_absolute = finder->is_fixed && fields->is_memory && fields->displacement > 0;
    if (fields->is_rip_relative || is_absolute) {
        u64 address = fields->displacement;
        if (fields->is_rip_relative) {
            address += instruction->next;
        }
        u64 loaded = opcode == OPCODE_MOV_LOAD ? slot_value(finder, instruction) : 0;
        if (opcode == OPCODE_LEA) {
            note_address(finder, instruction, address, fields->reg);
        } else if (loaded > READING_IMPORT) {
            note_address(finder, instruction, loaded, fields->reg);
        } else if (instruction->form & ACCESSES_MEMORY) {
            note_address(finder, instruction, address, NONE);
        }
    } else if (finder->is_fixed && (opcode & ~7) == OPCODE_MOV_IMMEDIATE) {
        note_address(finder, instruction, fields->immediate,
                     extend_register(fields, opcode, REX_B));
    } else if (finder->is_fixed && opcode == OPCODE_MOV_STORE_IMMEDIATE && !fields->is_memory) {
        note_address(finder, instruction, fields->immediate, fields->rm);
    }
}

/* glibc jumps over a LOCK prefix while a process has only one thread. */
static bool skips_lock_prefix(const Finder *finder, u64 address) {
    const Section *section = section_at(finder, address - 1);
    return section && section->bytes[address - 1 - section->address] == LOCK_PREFIX;
}

static bool is_free(const u8 *states, int length) {
    for (int offset = 0; offset < length; offset++) {
        if (states[offset] & (IN_INSTRUCTION | STARTS_DATA)) {
            return false;
        }
    }
    return true;
}

/* A call may never return, and then what follows it need not be code. */
static bool may_go_on_after_call(const Finder *finder, const Decoded *call) {
    const u8 *next = state_at(finder, call->next);
    return next && (*next & IN_KNOWN_FUNCTION) && !(*next & STARTS_FUNCTION);
}

/* Takes instructions until control leaves. Says whether all of that looked like code. */
static bool explore_run(Finder *finder, u64 address, bool is_trial) {
    for (;;) {
        u8 *states = state_at(finder, address);
        if (!states) {
            return false;
        }
        if (*states & STARTS_INSTRUCTION) {
            return true;
        }
        if (*states & IN_INSTRUCTION) {
            return skips_lock_prefix(finder, address);
        }
        Decoded instruction;
        if (!decode_at(finder, address, &instruction)) {
            return false;
        }
        if (!is_free(states, instruction.fields.length)) {
            return false;
        }
        if (is_trial && (instruction.form & IS_UNLIKELY)) {
            return false;
        }

        if (is_trial) {
            PUSH(&finder->allocator, finder->explored, address);
        }
        for (int offset = 0; offset < instruction.fields.length; offset++) {
            states[offset] |= IN_INSTRUCTION;
        }
        *states |= STARTS_INSTRUCTION;
        if (instruction.form & IS_SITE) {
            *states |= HOLDS_SITE;
        }
        note_references(finder, &instruction);

        int flow = instruction.form & FLOW_BITS;
        if (flow == JUMPS || flow == BRANCHES) {
            PUSH(&finder->allocator, finder->pending, direct_target(&instruction));
        }
        if (flow == CALLS) {
            const u8 *callee = state_at(finder, direct_target(&instruction));
            if (is_trial && !callee) {
                return false;
            }
            PUSH(&finder->allocator, finder->callees, direct_target(&instruction));
        }
        if (flow == JUMPS || flow == JUMPS_INDIRECTLY || flow == STOPS) {
            return true;
        }
        bool is_call = flow == CALLS || flow == CALLS_INDIRECTLY;
        if (is_call && !may_go_on_after_call(finder, &instruction)) {
            return true;
        }
        address = instruction.next;
    }
}

static bool explore_from(Finder *finder, u64 address, bool is_trial) {
    finder->pending.count = 0;
    PUSH(&finder->allocator, finder->pending, address);
    while (finder->pending.count) {
        finder->pending.count--;
        u64 start = finder->pending.items[finder->pending.count];
        if (!explore_run(finder, start, is_trial) && is_trial) {
            return false;
        }
    }
    return true;
}

static void explore_callees(Finder *finder) {
    while (finder->callees.count) {
        finder->callees.count--;
        u64 address = finder->callees.items[finder->callees.count];
        u8 *state = state_at(finder, address);
        if (state) {
            *state |= STARTS_FUNCTION;
            explore_from(finder, address, false);
        }
    }
}

void explore_function(Finder *finder, u64 address) {
    PUSH(&finder->allocator, finder->callees, address);
    explore_callees(finder);
}

static void undo_trial(Finder *finder) {
    for (size_t index = 0; index < finder->explored.count; index++) {
        Decoded instruction;
        decode_at(finder, finder->explored.items[index], &instruction);
        u8 *states = state_at(finder, instruction.address);
        for (int offset = 0; offset < instruction.fields.length; offset++) {
            states[offset] &= ~(STARTS_INSTRUCTION | IN_INSTRUCTION | HOLDS_SITE);
        }
    }
    finder->callees.count = 0;
}

static bool trial_has_site(const Finder *finder) {
    for (size_t index = 0; index < finder->explored.count; index++) {
        if (*state_at(finder, finder->explored.items[index]) & HOLDS_SITE) {
            return true;
        }
    }
    return false;
}

/* Explores what may not be code. Nothing is kept unless the result is CODE. */
Trial try_exploring(Finder *finder, u64 address, size_t least_instructions) {
    size_t earlier_references = finder->references.count;
    finder->explored.count = 0;
    Trial result = explore_from(finder, address, true) ? CODE : NOT_CODE;
    if (result == CODE && finder->explored.count < least_instructions) {
        result = trial_has_site(finder) ? SHORT_CODE_WITH_SITE : SHORT_CODE;
    }
    if (result != CODE) {
        undo_trial(finder);
        finder->references.count = earlier_references;
    }
    explore_callees(finder);
    return result;
}

/* The code at a program's entry passes on the address of `main`, within this many bytes. */
enum {
    ENTRY_CODE_BYTES = 64
};

/* For an address whose use can't be seen. Compilers put no constants among the code, and they
 * give all functions of a unit an unwind table and a symbol, or none. */
static bool may_be_compiled_function(const Finder *finder, Reference reference) {
    if (reference.from - finder->entry < ENTRY_CODE_BYTES) {
        return true;
    }
    if (finder->names_all_functions) {
        return false;
    }
    return !(*state_at(finder, reference.from) & IN_KNOWN_FUNCTION);
}

/* Finds out, for each new reference, whether it is to data or to a function. */
void settle_references(Finder *finder) {
    while (finder->settled_references < finder->references.count) {
        Reference reference = finder->references.items[finder->settled_references];
        finder->settled_references++;
        Read read = {reference, reference.from, READS_ITSELF, NONE};
        Use use = use_of(finder, &read);
        if (use == USE_READS) {
            PUSH(&finder->allocator, finder->reads, read);
        }
        u8 *state = state_at(finder, reference.to);
        if (!state || (*state & IN_INSTRUCTION)) {
            continue;
        }
        if (use == USE_READS) {
            *state |= STARTS_DATA;
        } else if (use == USE_RUNS || may_be_compiled_function(finder, reference)) {
            *state |= MAY_START_FUNCTION;
        } else {
            *state |= MAY_START_DATA;
        }
    }
}
