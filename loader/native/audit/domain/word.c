#include "domain/word.h"

#include "domain/arithmetic.h"

Value read_bytes(const Word *word, int offset, int size) {
    u64 mask = low_bits(8 * size);
    Value value = {
        .bits = (word->bits >> (8 * offset)) & mask,
        .known = (word->known >> (8 * offset)) | ~mask,
        .points_to = size == 8 ? word->points_to : 0,
        .space = word->space,
        .hints = word->hints,
        .is_answer = bit_field(word->answers, offset, size) != 0,
    };
    if (size < 8 && value.space != SPACE_NUMBER) { /* part of an address is an unknown number */
        value.space = SPACE_NUMBER;
        value.bits = 0;
        value.known = ~mask;
    }
    if (is_known(value)) {
        return value;
    }
    int first_source = bit_field(word->sources, 0, 2);
    if (word->sources == source_in_every_byte(first_source)) { /* as nearly always */
        value.source = (u8)first_source;
        return value;
    }
    for (int byte = 0; byte < size; byte++) {
        if (bit_field(~value.known, 8 * byte, 8)) {
            raise_source(&value, bit_field(word->sources, 2 * (offset + byte), 2));
        }
    }
    return value;
}

static u64 with_replaced(u64 old_bits, u64 new_bits, u64 mask) {
    return (old_bits & ~mask) | (new_bits & mask);
}

void write_bytes(Word *word, int offset, int size, Value value) {
    if (size < 8 && value.space != SPACE_NUMBER) {
        value = unknown(FROM_MEMORY);
    }
    if (size < 8 && word->space != SPACE_NUMBER) {
        word->bits = 0;
        word->known = 0;
    }
    u64 bit_mask = low_bits(8 * size) << (8 * offset);
    u64 source_mask = low_bits(2 * size) << (2 * offset);
    u64 byte_mask = low_bits(size) << offset;
    word->bits = with_replaced(word->bits, value.bits << (8 * offset), bit_mask);
    word->known = with_replaced(word->known, value.known << (8 * offset), bit_mask);
    word->points_to = size == 8 ? value.points_to : 0;
    word->sources =
        (u16)with_replaced(word->sources, source_in_every_byte(value.source), source_mask);
    word->space = value.space;
    word->hints = value.hints & (u8)~HINT_STALE;
    word->written |= (u8)byte_mask;
    word->past_call &= (u8)~byte_mask;
    word->answers = (u8)with_replaced(word->answers, value.is_answer ? ALL_BYTES : 0, byte_mask);
}

void copy_bytes(Word *into, const Word *from, int selected) {
    if (selected == ALL_BYTES) {
        *into = *from;
        return;
    }
    for (int byte = 0; byte < 8; byte++) {
        if (has_bit((u64)selected, byte)) {
            write_bytes(into, byte, 1, read_bytes(from, byte, 1));
        }
    }
}

/* The size of the variable that is assumed at an offset. Most have four bytes, but flags of one
 * byte may lie side by side. */
static int variable_size(const Word *left, const Word *right, int offset) {
    if (may_hold_address(left) || may_hold_address(right)) {
        return 8;
    }
    bool half_has_answers = bit_field(left->answers | right->answers, offset & 4, 4);
    return half_has_answers ? 1 : 4;
}

void join_words(Domain *domain, Word *into, const Word *other, int choice, bool widen) {
    if (same_words(into, other)) {
        return;
    }
    Word before = *into;
    int offset = 0;
    while (offset < 8) {
        int size = variable_size(&before, other, offset);
        Value own = read_bytes(&before, offset, size);
        Value theirs = read_bytes(other, offset, size);
        write_bytes(into, offset, size, join_values(domain, own, theirs, choice, widen));
        offset += size;
    }
    into->written = before.written | other->written;
    into->past_call = before.past_call | other->past_call;
}
