#include "solver/objects.h"

#include "policy/fields.h"
#include "policy/relevance.h"
#include "solver/globals.h"

/* Appends the flags that the path has stored in an allocation. Their keys are their offsets. */
static void append_flags(Solver *solver, const State *state, Value pointer) {
    u64 first_key = key_of(SPACE_HEAP, pointer.bits - offset_in_object(pointer.bits));
    KeyRange allocation = {first_key, first_key + ((u64)1 << OFFSET_BITS)};
    for (u32 index = word_position(state, first_key);
         index < state->word_count && in_key_range(allocation, state->words[index].key); index++) {
        const Word *word = &state->words[index];
        u64 offset = offset_in_object(word->key);
        int bytes = word->answers & flag_bytes_of_word(solver, (u32)offset);
        if (!bytes || may_hold_address(word)) {
            continue;
        }
        Word flags = {.sources = source_in_every_byte(FROM_MEMORY)};
        copy_bytes(&flags, word, bytes);
        flags.key = offset;
        PUSH(solver->allocator, solver->objects.words, flags);
    }
}

static bool hold_same_flags(const Objects *objects, KeptObject left, KeptObject right) {
    if (left.word_count != right.word_count) {
        return false;
    }
    for (u32 index = 0; index < left.word_count; index++) {
        const Word *own = &objects->words.items[left.first_word + index];
        const Word *other = &objects->words.items[right.first_word + index];
        if (own->key != other->key || !same_words(own, other)) {
            return false;
        }
    }
    return true;
}

/* Gives what the variable at `slot` is to hold in place of `pointer`. */
static Value keep_object(Solver *solver, const State *state, u64 slot, Value pointer) {
    Objects *objects = &solver->objects;
    KeptObject object = {.slot = slot, .first_word = (u32)objects->words.count};
    append_flags(solver, state, pointer);
    object.word_count = (u32)objects->words.count - object.first_word;
    if (!object.word_count) {
        return unknown(FROM_MEMORY);
    }
    u64 offset = offset_in_object(pointer.bits);
    const u32 *earlier = map_find(&objects->index_of_slot, slot);
    if (earlier) {
        bool is_alike = hold_same_flags(objects, objects->kept.items[*earlier], object);
        objects->words.count = object.first_word;
        return is_alike ? address_in_kept_object(*earlier, offset) : unknown(FROM_MEMORY);
    }
    u32 index = (u32)objects->kept.count;
    PUSH(solver->allocator, objects->kept, object);
    map_set(solver->allocator, &objects->index_of_slot, slot, index);
    /* Whatever reads the variable may test a flag, or change one. */
    spread_from_variable(solver, node_at(solver->program, slot));
    return address_in_kept_object(index, offset);
}

Word with_kept_object(Solver *solver, const State *state, Word variable) {
    Value pointer = read_word(&variable);
    bool is_new_object = pointer.space == SPACE_HEAP && !is_in_kept_object(pointer);
    if (is_new_object && variable.written == ALL_BYTES) {
        write_word(&variable, keep_object(solver, state, address_of_key(variable.key), pointer));
    }
    return variable;
}

/* NULL unless the address is in one. Arithmetic may have led anywhere. */
static const KeptObject *kept_object_at(const Solver *solver, Value address) {
    if (!is_in_kept_object(address)) {
        return NULL;
    }
    u64 index = (address.bits - FIRST_KEPT_ADDRESS) >> OFFSET_BITS;
    return index < solver->objects.kept.count ? &solver->objects.kept.items[index] : NULL;
}

const Word *kept_word(const Solver *solver, Value address) {
    const KeptObject *object = kept_object_at(solver, address);
    for (u32 index = 0; object && index < object->word_count; index++) {
        const Word *word = &solver->objects.words.items[object->first_word + index];
        if (word->key == (offset_in_object(address.bits) & ~(u64)7)) {
            return word;
        }
    }
    return NULL;
}

void note_store_to_object(Solver *solver, Value address, int size, Value value) {
    const Word *word = kept_word(solver, address);
    int offset = address.bits & 7;
    if (!word || !bit_field(word->answers, offset, size)) {
        return;
    }
    Value kept = read_bytes(word, offset, size);
    value = truncated(&solver->domain, value, size);
    if (is_number(kept) && is_number(value) && kept.bits == value.bits) {
        return;
    }
    give_up_object(solver, address);
}

void give_up_object(Solver *solver, Value address) {
    const KeptObject *object = kept_object_at(solver, address);
    if (object) {
        Word variable = {.key = key_of(SPACE_IMAGE, object->slot)};
        write_word(&variable, unknown(FROM_MEMORY));
        store_global_later(solver, &variable);
    }
}
