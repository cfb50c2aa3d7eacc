/* The bytes that no direct jump or call leads to.
 *
 * They are a switch's cases, the handlers of exceptions, functions without an unwind table, or
 * constants. They count as code if nothing reads them, and if all that they lead to decodes as
 * compilers' code does.
 */
#include "finder.h"

/* No table of constants decodes as so many sound instructions by chance. */
enum {
    CONVINCING_INSTRUCTIONS = 32
};
enum {
    CODE_ALIGNMENT = 16,
    MAX_SHORT_TABLE_BYTES = 256
};
enum {
    HAS_A_MEANING = IN_INSTRUCTION | STARTS_DATA | MAY_START_DATA | MAY_START_FUNCTION
};

/* The offset of the next byte of which something is known. */
static u64 end_of_object(const Section *section, u64 offset) {
    do {
        offset++;
    } while (offset < section->size && !(section->states[offset] & HAS_A_MEANING));
    return offset;
}

static u64 padding_at(Finder *finder, const Section *section, u64 offset) {
    if (section->states[offset] & HAS_A_MEANING) {
        return 0;
    }
    Decoded instruction;
    bool is_decoded = decode_at(finder, section->address + offset, &instruction);
    if (is_decoded && (instruction.form & IS_PADDING)) {
        /* Padding never hides the start of something else. */
        for (u64 length = 1; length < instruction.fields.length; length++) {
            if (section->states[offset + length] & HAS_A_MEANING) {
                return length;
            }
        }
        return instruction.fields.length;
    }
    /* Linkers fill with zeros too. A single zero begins an ADD. */
    u64 zeros = 0;
    while (offset + zeros < section->size && section->bytes[offset + zeros] == 0 &&
           !(section->states[offset + zeros] & HAS_A_MEANING)) {
        zeros++;
    }
    return zeros > 1 ? zeros : 0;
}

/* A routine may follow constants, with nothing to show where it starts but its alignment. Short
 * ones are counted as doubtful only in a short gap, since a long table has some by chance. */
static u64 skip_constants(Finder *finder, Section *section, u64 offset) {
    u64 end = end_of_object(section, offset);
    bool counts_doubts = end - offset < MAX_SHORT_TABLE_BYTES;
    u64 address = section->address + offset;
    for (offset += CODE_ALIGNMENT - address % CODE_ALIGNMENT; offset < end;
         offset += CODE_ALIGNMENT) {
        Trial trial = try_exploring(finder, section->address + offset, CONVINCING_INSTRUCTIONS);
        if (trial == CODE) {
            settle_references(finder);
            return offset;
        }
        if (trial == SHORT_CODE_WITH_SITE && counts_doubts) {
            finder->doubtful_bytes += end - offset;
            counts_doubts = false;
        }
    }
    return end;
}

/* Gives the offset at which to go on. */
static u64 explore_gap(Finder *finder, Section *section, u64 offset) {
    u8 state = section->states[offset];
    if (state & STARTS_DATA) {
        return skip_constants(finder, section, offset);
    }
    bool is_doubtful = (state & MAY_START_DATA) && !(state & MAY_START_FUNCTION);
    size_t least_instructions = is_doubtful ? CONVINCING_INSTRUCTIONS : 0;
    Trial trial = try_exploring(finder, section->address + offset, least_instructions);
    if (trial == NOT_CODE) {
        return skip_constants(finder, section, offset);
    }
    if (trial != CODE) {
        u64 end = end_of_object(section, offset);
        if (trial == SHORT_CODE_WITH_SITE) {
            finder->doubtful_bytes += end - offset;
        }
        return end;
    }
    if ((state & (MAY_START_FUNCTION | MAY_START_DATA)) && !(state & IN_KNOWN_FUNCTION)) {
        section->states[offset] |= STARTS_FUNCTION;
    }
    settle_references(finder);
    return offset + 1;
}

void explore_gaps(Finder *finder) {
    for (size_t index = 0; index < finder->sections.count; index++) {
        Section *section = &finder->sections.items[index];
        u64 offset = 0;
        while (offset < section->size) {
            if (section->states[offset] & IN_INSTRUCTION) {
                offset++;
                continue;
            }
            u64 padding = padding_at(finder, section, offset);
            offset = padding ? offset + padding : explore_gap(finder, section, offset);
        }
    }
}
