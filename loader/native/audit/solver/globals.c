#include "solver/globals.h"

#include "policy/checks.h"
#include "policy/leaks.h"
#include "policy/relevance.h"
#include "policy/survey.h"
#include "solver/unseen_stores.h"
#include "solver/worklist.h"

static Value value_of_pointer(const Pointer *pointer) {
    switch (pointer->kind) {
    case POINTS_TO_IMPORT:
        return address_in(SPACE_IMPORT, pointer->target << OFFSET_BITS);
    case POINTS_BY_RESOLVER:
        return unknown(FROM_CPU);
    default:
        return address_in(SPACE_IMAGE, pointer->target);
    }
}

/* Eight bytes as the file has them. They may straddle segments, and what none holds is 0. */
static u64 read_image(const Program *program, u64 address) {
    u64 bits = 0;
    const Segment *segment = NULL;
    for (u64 byte = 0; byte < 8; byte++) {
        if (!segment || address + byte - segment->address >= segment->size) {
            segment = segment_at(program, address + byte);
        }
        if (!segment) {
            continue;
        }
        u64 offset = address + byte - segment->address;
        if (offset < segment->file_size) {
            bits |= (u64)segment->bytes[offset] << (8 * byte);
        }
    }
    return bits;
}

Word initial_word(const Program *program, u64 address) {
    Word word = {.key = key_of(SPACE_IMAGE, address), .known = ALL_BITS};
    const Pointer *pointer = pointer_at(program, address);
    if (pointer) {
        write_word(&word, value_of_pointer(pointer));
        word.written = 0;
    } else {
        word.bits = read_image(program, address);
    }
    return word;
}

Word global_word(Solver *solver, u64 address) {
    const u32 *index = map_find(&solver->globals.index_of_address, address);
    return index ? solver->globals.words.items[*index].now : initial_word(solver->program, address);
}

/* An item that comes twice in a row is added once, which is all that saves much. */
static void add_to_list(Solver *solver, u32 *list, u32 item) {
    if (!*list || solver->links.items[*list].item != item) {
        *list = prepend(solver, item, *list);
    }
}

void add_reader(Solver *solver, u32 *readers) {
    add_to_list(solver, readers, solver->globals.reader);
}

Value load_global(Solver *solver, const State *state, u64 address, int size) {
    const Program *program = solver->program;
    u32 node = node_at(program, address);
    if (node == NO_NODE) {
        return unknown(FROM_MEMORY);
    }
    Word word = global_word(solver, address & ~(u64)7);
    Value value = read_bytes(&word, address & 7, size);
    if (!node_of(program, node)->is_writable) {
        return value;
    }

    NodeFacts *facts = &solver->nodes[node];
    add_reader(solver, &facts->variable.readers);
    facts->variable.last_read = solver->last_fork;
    note_surveyed_read(solver, node);
    value.is_answer |= facts->checking.is_probed;
    bool is_clobbered = facts->variable.is_clobbered;
    if (value.is_answer || !(is_clobbered || may_have_changed_meanwhile(solver, node))) {
        return value;
    }
    const Pointer *pointer = size == 8 ? pointer_at(program, address) : NULL;
    if (pointer && pointer->is_linkage) {
        return value;
    }
    if (!is_clobbered) {
        return after_unseen_store(solver, state, value, size);
    }
    value = unknown_from(&solver->domain, value, unknown(solver->checks.untracked_source));
    return truncated(&solver->domain, value, size);
}

Value reload_global(Solver *solver, const State *state, u64 address, int size, Value stored) {
    if (stored.is_answer) {
        return stored;
    }
    Value lasting = load_global(solver, state, address, size);
    if (!may_have_lost_own_store(solver, node_at(solver->program, address))) {
        return stored;
    }
    Domain *domain = &solver->domain;
    Value either = after_unseen_store(solver, state, stored, size);
    either.points_to = unite(domain, either.points_to, points_to_of(domain, lasting));
    return either;
}

void wake_readers(Solver *solver, u32 *readers) {
    for (u32 link = *readers; link; link = solver->links.items[link].next) {
        u32 reader = solver->links.items[link].item;
        if (reader != NO_NODE) {
            request_again(solver, reader);
        }
    }
    *readers = 0;
}

static bool byte_differs(const Word *left, const Word *right, int byte) {
    u64 differing_bits = (left->bits ^ right->bits) | (left->known ^ right->known);
    return bit_field(differing_bits, 8 * byte, 8) || left->points_to != right->points_to ||
           bit_field(left->sources ^ right->sources, 2 * byte, 2) ||
           has_bit(left->answers ^ right->answers, byte);
}

/* Whoever holds the object's address can now get at what the pointer leads to. */
static void note_stored_pointer(Solver *solver, u32 node, u64 slot, PointsTo points_to) {
    u32 offset = (u32)(slot - solver->program->base);
    add_to_list(solver, &solver->nodes[node].variable.pointer_slots, offset);
    inherit_relevance(solver, node, points_to);
    request_again(solver, node);
}

/* Changes a word, and lets each object that has a changed byte of it know. */
static void set_global(Solver *solver, u32 index, Word word) {
    Word before = solver->globals.words.items[index].now;
    word.written = 0;
    word.past_call = 0;
    solver->globals.words.items[index].now = word;
    u64 address = address_of_key(word.key);
    PointsTo points_to = points_to_of(&solver->domain, read_word(&word));
    u32 last_node = NO_NODE;
    for (int byte = 0; byte < 8; byte++) {
        if (!byte_differs(&word, &before, byte)) {
            continue;
        }
        u32 node = node_at(solver->program, address + (u64)byte);
        if (node == NO_NODE || node == last_node) {
            continue;
        }
        last_node = node;
        wake_readers(solver, &solver->nodes[node].variable.readers);
        if (tells_of_cpu(read_bytes(&word, byte, 1))) {
            note_answer_in_global(solver, node);
        }
        if (points_to) {
            note_stored_pointer(solver, node, address, points_to);
        }
    }
}

static u32 index_of_global(Solver *solver, u64 key) {
    Globals *globals = &solver->globals;
    u64 address = address_of_key(key);
    const u32 *found = map_find(&globals->index_of_address, address);
    if (found) {
        return *found;
    }
    u32 index = (u32)globals->words.count;
    Global global = {.now = initial_word(solver->program, address)};
    PUSH(solver->allocator, globals->words, global);
    map_set(solver->allocator, &globals->index_of_address, address, index);
    return index;
}

/* An address on the stack or the heap means nothing once the call has ended. */
static Word without_transient_address(const Word *word) {
    Word lasting = *word;
    if (!outlasts_call(read_word(word))) {
        write_word(&lasting, unknown(FROM_MEMORY));
    }
    return lasting;
}

void store_global_now(Solver *solver, const Word *word) {
    Word stored = without_transient_address(word);
    u32 index = index_of_global(solver, stored.key);
    Word now = solver->globals.words.items[index].now;
    copy_bytes(&now, &stored, stored.written);
    set_global(solver, index, now);
}

void store_global_later(Solver *solver, const Word *word) {
    Word stored = without_transient_address(word);
    u32 index = index_of_global(solver, stored.key);
    Global *global = &solver->globals.words.items[index];
    Word *pending = &global->pending;
    if (!pending->written) {
        *pending = stored;
        PUSH(solver->allocator, solver->globals.pending_words, index);
    }
    /* A byte that only one of the two has written is not joined with the other's old value. */
    int written = pending->written | stored.written;
    copy_bytes(pending, &stored, written & ~pending->written);
    copy_bytes(&stored, pending, written & ~stored.written);
    int choice = solver->checks.untracked_source;
    join_words(&solver->domain, pending, &stored, choice, true);
    pending->written = (u8)written;
    global->source = (u8)max_int(global->source, choice);
}

void publish_stores(Solver *solver, const State *state) {
    u8 usual_source = begin_stores_of_path(solver, state);
    WordRange variables = words_in(state, SPACE_IMAGE);
    for (u32 index = variables.first; index < variables.stop; index++) {
        store_global_later(solver, &state->words[index]);
    }
    end_stores_of_path(solver, usual_source);
}

void clobber(Solver *solver, u32 node) {
    Variable *variable = &solver->nodes[node].variable;
    if (variable->will_be_clobbered || !node_of(solver->program, node)->is_writable) {
        return;
    }
    variable->will_be_clobbered = true;
    PUSH(solver->allocator, solver->globals.pending_clobbers, node);
}

/* A later call finds either the old value or the stored one. */
static void apply_pending_word(Solver *solver, u32 index) {
    Global *global = &solver->globals.words.items[index];
    Word pending = global->pending;
    global->pending.written = 0;
    Word stored = global->now;
    copy_bytes(&stored, &pending, pending.written);
    /* A cached answer, or an object with one, replaces what stood for "not asked yet". */
    Word joined = global->now;
    copy_bytes(&joined, &pending, pending.written & pending.answers & ~joined.answers);
    if (is_in_kept_object(read_word(&stored)) && is_zero(read_word(&joined))) {
        joined = stored;
    }
    join_words(&solver->domain, &joined, &stored, global->source, true);
    set_global(solver, index, joined);
}

bool apply_pending_stores(Solver *solver) {
    Globals *globals = &solver->globals;
    bool has_any = globals->pending_words.count || globals->pending_clobbers.count;
    while (globals->pending_words.count) {
        apply_pending_word(solver, pop_index(&globals->pending_words));
    }
    while (globals->pending_clobbers.count) {
        u32 node = pop_index(&globals->pending_clobbers);
        solver->nodes[node].variable.is_clobbered = true;
        wake_readers(solver, &solver->nodes[node].variable.readers);
    }
    return has_any;
}
