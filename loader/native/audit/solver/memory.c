#include "solver/memory.h"

#include "models/imports.h"
#include "policy/checks.h"
#include "policy/classes.h"
#include "policy/fields.h"
#include "policy/leaks.h"
#include "solver/escape.h"
#include "solver/globals.h"
#include "solver/join.h"
#include "solver/objects.h"
#include "solver/unseen_stores.h"

KeyRange rest_of_frame(const Solver *solver, u64 address) {
    u64 stop = address + OUTER_OBJECT_BYTES;
    for (int depth = solver->depth; depth > 0; depth--) {
        if (address < solver->frames[depth].stack_top) {
            stop = solver->frames[depth].stack_top;
            break;
        }
    }
    return (KeyRange){key_of(SPACE_STACK, address), key_of(SPACE_STACK, stop)};
}

/* A page, or a number within a fixed image, is an address in the file once it is used as one. */
static Value as_address(const Program *program, Value value) {
    bool is_fixed_address = program->is_fixed && is_number(value) && in_image(program, value.bits);
    if (value.space == SPACE_PAGE || is_fixed_address) {
        value.space = SPACE_IMAGE;
    }
    return value;
}

/* Whether a state can have a word for the address. */
static bool is_tracked(const Program *program, Value address) {
    if (address.space == SPACE_IMAGE) {
        return in_image(program, address.bits);
    }
    return address.space == SPACE_STACK || address.space == SPACE_HEAP ||
           address.space == SPACE_VECTOR;
}

/* A load from an unknown place in a frame may give whatever the frame holds. */
static void include_frame(Solver *solver, const State *state, u64 address, Value *value) {
    KeyRange frame = rest_of_frame(solver, address);
    for (u32 index = 0; index < state->word_count; index++) {
        const Word *word = &state->words[index];
        if (!in_key_range(frame, word->key)) {
            continue;
        }
        if (word->answers) {
            raise_source(value, FROM_ELSEWHERE);
        }
        PointsTo held = points_to_of(&solver->domain, read_word(word));
        value->points_to = unite(&solver->domain, value->points_to, held);
    }
}

static Value load_untracked(Solver *solver, State *state, Value address, int size) {
    if (address.space == SPACE_IMPORT) {
        return imported_variable(solver, address, size);
    }
    /* The system's own place, such as macOS's page of CPU capabilities. */
    if (is_number(address) && address.bits > UINT32_MAX) {
        return unknown(FROM_ELSEWHERE);
    }
    Value value = unknown(address.source);
    if (!(address.hints & HINT_IN_CONSTANTS)) {
        raise_source(&value, FROM_MEMORY);
    }
    value.points_to = address.points_to;
    NodeSet objects = pointees(&solver->domain, address.points_to);
    for (u32 index = 0; index < objects.count; index++) {
        raise_source(&value, source_of_load_from(solver, objects.nodes[index]));
    }
    if (address.space == SPACE_STACK_AREA) {
        include_frame(solver, state, address.bits, &value);
    }
    return value;
}

static Value load_within_word(Solver *solver, State *state, Value address, int size) {
    int offset = address.bits & 7;
    const Word *word = find_word(state, key_of(address.space, address.bits));
    if (address.space == SPACE_IMAGE && !(word && bit_field(word->written, offset, size))) {
        return load_global(solver, state, address.bits, size);
    }
    if (word && bit_field(word->past_call, offset, size)) {
        return reload_global(solver, state, address.bits, size, read_bytes(word, offset, size));
    }
    if (!word) {
        word = kept_word(solver, address);
    }
    if (word) {
        return read_bytes(word, offset, size);
    }
    return truncated(&solver->domain, unknown(FROM_MEMORY), size);
}

/* How many bytes of its word start at this address. */
static int bytes_left_in_word(Value address) {
    return 8 - (int)(address.bits & 7);
}

Value load(Solver *solver, State *state, Value address, int size) {
    Domain *domain = &solver->domain;
    address = as_address(solver->program, address);
    if (!is_tracked(solver->program, address)) {
        return truncated(domain, load_untracked(solver, state, address, size), size);
    }
    int low_size = bytes_left_in_word(address);
    if (size > low_size) {
        Value low = load(solver, state, address, low_size);
        Value high = load(solver, state, plus_offset(address, (u64)low_size), size - low_size);
        high = calculate(domain, OP_SHL, 8, high, number(8 * (u64)low_size), NULL);
        return calculate(domain, OP_OR, 8, low, high, NULL);
    }
    Value value = load_within_word(solver, state, address, size);
    return address.is_answer ? entry_chosen_by_check(address, value) : value;
}

/* An element that code names by its own address is a node of its own. */
static void clobber_with_fields(Solver *solver, u32 object) {
    if (solver->nodes[object].variable.will_be_clobbered) {
        return;
    }
    u32 stop = end_of_fields(solver->program, object);
    for (u32 node = object; node < stop; node++) {
        clobber(solver, node);
    }
}

static void clobber_pointees(Solver *solver, PointsTo points_to, bool with_answer) {
    NodeSet objects = pointees(&solver->domain, points_to);
    for (u32 index = 0; index < objects.count; index++) {
        clobber_with_fields(solver, objects.nodes[index]);
        expose_in_start_up(solver, objects.nodes[index]);
        if (with_answer) {
            note_answer_in_object(solver, objects.nodes[index]);
        }
    }
}

static void store_untracked(Solver *solver, State *state, Value address, int size, Value value) {
    if (tells_of_cpu(value)) {
        store_answer_in_field(solver, address, size, value);
    }
    if (solver->taken_side) {
        return;
    }
    if (address.space == SPACE_STACK_AREA) {
        drop_numbers(state, rest_of_frame(solver, address.bits));
    } else if (address.space == SPACE_IMPORT) {
        lose_track_of_import(solver, address);
    }
    clobber_pointees(solver, address.points_to, tells_of_cpu(value));
    if (address.points_to) { /* it may replace an element that the path has stored to */
        mark_stores_as_past_call(state);
    }
    note_stored_address(solver, state, address, value);
    escape(solver, state, value, LEVEL_INDIRECT);
}

/* Whether storing the value tells no more than a missing word does. */
static bool says_nothing(Value value, int size) {
    return !(value.known & low_bits(8 * size)) && value.space == SPACE_NUMBER && !value.points_to &&
           value.source == FROM_MEMORY;
}

static void write_within_word(Solver *solver, State *state, Value address, int size, Value value) {
    u64 key = key_of(address.space, address.bits);
    if (address.space != SPACE_IMAGE && says_nothing(value, size)) {
        if (size == 8) {
            drop_words(state, (KeyRange){key, key + 1});
            return;
        }
        if (!find_word(state, key)) {
            return;
        }
    }
    write_bytes(word_to_write(solver, state, key), address.bits & 7, size, value);
}

static void write_tracked(Solver *solver, State *state, Value address, int size, Value value) {
    int low_size = bytes_left_in_word(address);
    if (size <= low_size) {
        write_within_word(solver, state, address, size, value);
        return;
    }
    if (value.space != SPACE_NUMBER ||
        value.points_to) { /* an address can't be kept in two parts */
        escape(solver, state, value, LEVEL_INDIRECT);
        value = unknown(FROM_MEMORY);
    }
    write_within_word(solver, state, address, low_size, value);
    Value high = calculate(&solver->domain, OP_SHR, 8, value, number(8 * (u64)low_size), NULL);
    write_within_word(solver, state, plus_offset(address, (u64)low_size), size - low_size, high);
}

/* A store on the untaken side of a check. That it did not happen is the check's result too. */
static void note_skipped_store(Solver *solver, Value address, int size, Value value) {
    if (address.space == SPACE_VECTOR || !(is_known(value) || value.is_answer)) {
        return;
    }
    Value kept = load(solver, solver->taken_side, address, size);
    kept.is_answer = true;
    bool is_callers =
        address.space == SPACE_STACK && address.bits >= current_frame(solver)->stack_top;
    if (is_callers && !is_known(kept)) { /* an output, whose default has been forgotten */
        raise_source(&kept, FROM_CPU);
    }
    if ((kept.known & low_bits(8 * size)) || address.space == SPACE_HEAP || is_callers) {
        write_tracked(solver, solver->taken_side, address, size, kept);
    }
}

void store(Solver *solver, State *state, Value address, int size, Value value) {
    const Program *program = solver->program;
    value.is_answer |= stores_result_of_check(solver, state, address, value);
    address = as_address(program, address);
    if (!is_tracked(program, address)) {
        store_untracked(solver, state, address, size, value);
        return;
    }
    if (address.space == SPACE_HEAP) {
        note_store_to_object(solver, address, size, value);
        store_untracked(solver, state, address, size, value);
        /* Only answers are kept, since nothing else there is safe from other code's stores. */
        if (!value.is_answer) {
            value = unknown(FROM_MEMORY);
        }
    } else if (address.space == SPACE_IMAGE) {
        u32 node = node_at(program, address.bits);
        if (!node_of(program, node)->is_writable) {
            return;
        }
        if (value.is_answer) {
            note_answer_in_object(solver, node);
        }
        if (value.space == SPACE_STACK) {
            escape(solver, state, value, LEVEL_INDIRECT);
        }
    }
    if (solver->taken_side) {
        note_skipped_store(solver, address, size, value);
    } else {
        write_tracked(solver, state, address, size, value);
    }
}

static void store_in_every_word(Solver *solver, State *state, Value address, u64 size,
                                Value value) {
    for (u64 offset = 0; offset < size; offset += 8) {
        store(solver, state, plus_offset(address, offset), (int)min_u64(size - offset, 8), value);
    }
}

void overwrite(Solver *solver, State *state, Value address, u64 size, int source) {
    if (size <= MAX_COPIED_BYTES) {
        store_in_every_word(solver, state, address, size, unknown(source));
    } else if (is_on_stack(address)) {
        drop_numbers(state, rest_of_frame(solver, address.bits));
    } else {
        lose_track_of(solver, state, address);
        clobber_pointees(solver, points_to_of(&solver->domain, address), source == FROM_CPU);
    }
}

/* UNKNOWN_SIZE also stands for a size that is too large to follow. */
static u64 size_in_bytes(Value count, int unit) {
    if (!is_number(count) || count.bits > MAX_COPIED_BYTES / (u64)unit) {
        return UNKNOWN_SIZE;
    }
    return count.bits * (u64)unit;
}

void fill_memory(Solver *solver, State *state, Value address, Value count, int unit, Value value) {
    u64 size = size_in_bytes(count, unit);
    value = truncated(&solver->domain, value, unit);
    if (size == UNKNOWN_SIZE || !is_number(value) || !is_known(address)) {
        overwrite(solver, state, address, UNKNOWN_SIZE, FROM_MEMORY);
        return;
    }
    for (int filled = unit; filled < 8; filled *= 2) {
        value.bits |= value.bits << (8 * filled);
    }
    store_in_every_word(solver, state, address, size, value);
}

void copy_memory(Solver *solver, State *state, Value to, Value from, Value count, int unit) {
    u64 size = size_in_bytes(count, unit);
    if (size == UNKNOWN_SIZE) {
        overwrite(solver, state, to, UNKNOWN_SIZE, FROM_MEMORY);
        escape(solver, state, from, LEVEL_INDIRECT);
        return;
    }
    for (u64 offset = 0; offset < size; offset += 8) {
        int part_size = (int)min_u64(size - offset, 8);
        Value part = load(solver, state, plus_offset(from, offset), part_size);
        store(solver, state, plus_offset(to, offset), part_size, part);
    }
}

Value compare_memory(Solver *solver, State *state, Value first, Value second, Value count,
                     bool stops_at_nul) {
    Domain *domain = &solver->domain;
    Value undecided = unknown(solver->checks.untracked_source);
    if (!is_number(count)) {
        return undecided;
    }
    Value difference = number(0);
    for (u64 offset = 0; offset < min_u64(count.bits, MAX_STRING_BYTES); offset++) {
        Value left = load(solver, state, plus_offset(first, offset), 1);
        Value right = load(solver, state, plus_offset(second, offset), 1);
        /* A name that a caller gives may choose a kernel, but it is the caller's choice. */
        if (!is_number(left) || !is_number(right)) {
            return unknown_from(domain, unknown_from(domain, left, right), undecided);
        }
        difference.is_answer |= left.is_answer || right.is_answer;
        difference.bits = (left.bits - right.bits) & low_bits(32);
        if (difference.bits || (stops_at_nul && left.bits == 0)) {
            return difference;
        }
    }
    return count.bits < MAX_STRING_BYTES ? difference : undecided;
}
