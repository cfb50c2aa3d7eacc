#include "solver/escape.h"

#include "models/imports.h"
#include "policy/checks.h"
#include "policy/leaks.h"
#include "solver/memory.h"
#include "solver/objects.h"
#include "solver/unseen_stores.h"
#include "solver/worklist.h"

void lose_track_of(Solver *solver, State *state, Value address) {
    if (address.space == SPACE_IMPORT) {
        lose_track_of_import(solver, address);
    }
    if (address.space != SPACE_HEAP) {
        return;
    }
    give_up_object(solver, address);
    u64 key = key_of(SPACE_HEAP, address.bits);
    const Word *word = find_word(state, key);
    if (word && has_bit(word->answers, address.bits & 7) && !is_start_of_allocation(address)) {
        drop_words(state, (KeyRange){key, key + 1}); /* as by `sscanf(text, "%d", &cpu->fast)` */
    }
}

static void hand_over(Solver *solver, State *state, Value address) {
    note_address_handed_over(solver, state, address);
    u32 function = function_at(solver->program, address);
    if (function != NO_NODE) {
        note_unseen_caller(solver, function); /* it may be a registry's test of the CPU */
    }
}

/* One address on the stack, and all the locals that it leads to. */
typedef struct {
    KeyRange parts[MAX_WORDS + 1]; /* each but the first is named by a word */
    int count;
    bool may_be_used_now;
} EscapedLocals;

static void add_local(const Solver *solver, EscapedLocals *locals, u64 address) {
    for (int index = 0; index < locals->count; index++) {
        if (in_key_range(locals->parts[index], key_of(SPACE_STACK, address))) {
            return;
        }
    }
    if (locals->count <= MAX_WORDS) { /* a damaged file's stack may have empty parts */
        locals->parts[locals->count] = rest_of_frame(solver, address);
        locals->count++;
    }
}

static void escape_held_addresses(Solver *solver, State *state, EscapedLocals *locals,
                                  KeyRange part, int level) {
    note_escaped_locals(solver, state, part);
    WordRange words = words_within(state, part);
    for (u32 index = words.first; index < words.stop; index++) {
        if (!may_hold_address(&state->words[index])) {
            continue;
        }
        Value held = read_word(&state->words[index]);
        if (is_on_stack(held)) { /* as a closure points to what it captures */
            add_local(solver, locals, held.bits);
            continue;
        }
        if (locals->may_be_used_now) {
            hand_over(solver, state, held);
        }
        request_pointees(solver, points_to_of(&solver->domain, held), level);
    }
}

static void escape_local(Solver *solver, State *state, u64 address, int level,
                         bool may_be_used_now) {
    EscapedLocals locals;
    locals.count = 0;
    locals.may_be_used_now = may_be_used_now;
    add_local(solver, &locals, address);
    level = level_of_possible_leftover(state, level);
    for (int done = 0; done < locals.count; done++) {
        escape_held_addresses(solver, state, &locals, locals.parts[done], level);
        drop_numbers(state, locals.parts[done]);
        /* What named any further one may only be a register that a callee has saved. */
        level = min_int(level, untracked_level(solver));
    }
}

void escape(Solver *solver, State *state, Value value, int level) {
    lose_track_of(solver, state, value);
    bool may_be_used_now = level < LEVEL_REACHED; /* a runtime calls what it is given later */
    level = min_int(level, state->level);
    if (is_on_stack(value)) {
        escape_local(solver, state, value.bits, level, may_be_used_now);
    } else if (may_point_into_image(value)) {
        if (may_be_used_now) {
            hand_over(solver, state, value);
        }
        request_target(solver, value, level);
    }
}

void escape_locals_among_stack_arguments(Solver *solver, State *state) {
    u64 first = key_of(SPACE_STACK, stack_pointer(solver, state)->bits);
    for (u64 key = first; key < first + STACK_ARGUMENT_BYTES; key += 8) {
        const Word *word = find_word(state, key);
        if (word && word->space == SPACE_STACK) {
            escape(solver, state, read_word(word), untracked_level(solver));
        }
    }
}
