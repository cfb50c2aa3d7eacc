/* The file's code: its bytes, their states, and single instructions. */
#include "finder.h"

Section *section_at(const Finder *finder, u64 address) {
    size_t low = 0;
    size_t high = finder->sections.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        Section *section = &finder->sections.items[middle];
        if (address < section->address) {
            high = middle;
        } else if (address - section->address >= section->size) {
            low = middle + 1;
        } else {
            return section;
        }
    }
    return NULL;
}

u8 *state_at(const Finder *finder, u64 address) {
    Section *section = section_at(finder, address);
    return section ? &section->states[address - section->address] : NULL;
}

static u32 form_of(Finder *finder, u32 key, const u8 *bytes, int length) {
    const u32 *known = map_find(&finder->forms, key);
    if (known) {
        return *known;
    }
    u32 form;
    if (!finder->describe(finder->describe_context, bytes, length, &form)) {
        fail(&finder->allocator);
    }
    map_set(&finder->allocator, &finder->forms, key, form);
    return form;
}

bool decode_at(Finder *finder, u64 address, Decoded *out) {
    const Section *section = section_at(finder, address);
    if (!section) {
        return false;
    }
    const u8 *bytes = section->bytes + (address - section->address);
    u64 left = section->address + section->size - address;
    u8 padded[DECODER_LOOKAHEAD];
    if (left < sizeof padded) {
        memset(padded, 0, sizeof padded);
        memcpy(padded, bytes, left);
        bytes = padded;
    }
    out->fields = (X86Instruction){0};
    u32 key = x86_decode(bytes, &out->fields);
    int length = out->fields.length;
    if (length > LONGEST_INSTRUCTION || (u64)length > left) {
        return false;
    }
    out->form = form_of(finder, key, bytes, length);
    out->address = address;
    out->next = address + length;
    return !(out->form & IS_INVALID);
}

u64 direct_target(const Decoded *instruction) {
    return instruction->next + instruction->fields.immediate;
}

u64 slot_value(const Finder *finder, const Decoded *instruction) {
    if (!instruction->fields.is_rip_relative) {
        return 0;
    }
    const u32 *value =
        map_find(&finder->slots, instruction->next + instruction->fields.displacement);
    if (!value) {
        return 0;
    }
    return *value == READING_IMPORT ? READING_IMPORT : finder->base + *value;
}
