/* Code that reads instructions as data, and so would see a mark. */
#include "finder.h"

/* Code that hashes a whole file takes the addresses of its start and its end this close together.
 */
enum {
    BOUNDS_DISTANCE = 128
};

static bool reads_one_constant(Finder *finder, Read read, Decoded *instruction) {
    if (read.reference.holder != NONE || read.kind != READS_ITSELF) {
        return false;
    }
    decode_at(finder, read.reader, instruction);
    const X86Instruction *fields = &instruction->fields;
    return fields->is_rip_relative || (fields->base == NONE && fields->index == NONE);
}

/* A compiler may load a constant from within another instruction, as V8's does. */
void spare_constants(Finder *finder) {
    for (size_t index = 0; index < finder->reads.count; index++) {
        Read *read = &finder->reads.items[index];
        Decoded instruction;
        if (!reads_one_constant(finder, *read, &instruction)) {
            continue;
        }
        const X86Instruction *fields = &instruction.fields;
        int size =
            fields->map == MAP_ONE_BYTE ? fields->width : VECTOR_BYTES << fields->vector_length;
        for (int offset = 0; offset < size; offset++) {
            u8 *state = state_at(finder, read->reference.to + offset);
            if (state && (*state & HOLDS_SITE)) {
                *state &= ~HOLDS_SITE;
                finder->doubtful_bytes++;
            }
        }
        read->reader = 0; /* so that it needs no watching */
    }
}

bool reads_code(const Finder *finder, Read read) {
    if (!read.reader) {
        return false;
    }
    if (read.kind == READS_TABLE_OF_CODE) {
        return true;
    }
    const u8 *state = state_at(finder, read.reference.to);
    if (state) {
        return *state & IN_INSTRUCTION;
    }
    /* It is the file's start, where most readers want only the ELF header. */
    for (size_t index = 0; index < finder->ends_of_code.count; index++) {
        u64 end = finder->ends_of_code.items[index];
        u64 start = read.reference.from;
        if ((end > start ? end - start : start - end) <= BOUNDS_DISTANCE) {
            return true;
        }
    }
    return false;
}

u64 function_around(const Finder *finder, u64 address) {
    const Section *section = section_at(finder, address);
    u64 start = address - section->address;
    while (start && !(section->states[start] & STARTS_FUNCTION)) {
        start--;
    }
    return section->address + start;
}
