#include "solver/join.h"

#include "policy/caches.h"
#include "policy/checks.h"
#include "policy/leaks.h"
#include "solver/escape.h"
#include "solver/globals.h"

#define NO_KEY UINT64_MAX

/* What a state that lacks a word holds there. */
static Word absent_word(Solver *solver, u64 key) {
    if (space_of_key(key) == SPACE_IMAGE) {
        return global_word(solver, address_of_key(key));
    }
    return (Word){.key = key, .sources = source_in_every_byte(FROM_MEMORY)};
}

/* Whether a word says no more than its absence would. */
static bool is_blank(const Word *word) {
    return space_of_key(word->key) != SPACE_IMAGE && !word->known && !word->answers &&
           !may_hold_address(word) && word->sources == source_in_every_byte(FROM_MEMORY);
}

/* Accounts for a word that the state is about to forget. */
static void evict(Solver *solver, State *state, const Word *word) {
    if (space_of_key(word->key) == SPACE_IMAGE) {
        if (word->answers && is_taken_for_initialiser(solver, state->level)) {
            store_global_now(solver, word);
        } else {
            store_global_later(solver, word);
        }
        return;
    }
    Value value = read_word(word);
    if (tells_of_cpu(value)) {
        note_leak(solver);
    }
    if (may_point_into_image(value)) {
        escape(solver, state, value, untracked_level(solver));
    }
}

static u64 key_at(const State *state, u32 index) {
    return index < state->word_count ? state->words[index].key : NO_KEY;
}

/* Says whether `word` now tells something else than before. */
static bool join_word(Solver *solver, Word *word, int own_level, Word theirs, int their_level,
                      int choice, bool widen) {
    Word before = *word;
    assume_initialised(solver, word, &theirs, their_level);
    assume_initialised(solver, &theirs, &before, own_level);
    join_words(&solver->domain, word, &theirs, choice, widen);
    bool stays_blank = is_blank(word) && is_blank(&before);
    return !stays_blank && !same_words(word, &before);
}

/* Merges the two sorted lists of words. Says whether `into` changed. */
static bool join_memory(Solver *solver, State *into, const State *other, int choice, bool widen) {
    Word joined[2 * MAX_WORDS];
    u32 count = 0;
    u32 own_index = 0;
    u32 other_index = 0;
    bool has_changed = false;
    while (own_index < into->word_count || other_index < other->word_count) {
        u64 own_key = key_at(into, own_index);
        u64 other_key = key_at(other, other_index);
        u64 key = min_u64(own_key, other_key);
        Word *word = &joined[count];
        if (key == own_key) {
            *word = into->words[own_index];
            own_index++;
        } else {
            *word = absent_word(solver, key);
        }
        Word absent;
        const Word *theirs = &absent;
        if (key == other_key) {
            theirs = &other->words[other_index];
            other_index++;
        } else {
            absent = absent_word(solver, key);
        }
        if (!same_words(word, theirs) &&
            join_word(solver, word, into->level, *theirs, other->level, choice, widen)) {
            /* A new word for which there is no room must not keep a loop going. */
            has_changed |= key == own_key || into->word_count < MAX_WORDS;
        }
        if (!is_blank(word)) {
            count++;
        }
    }
    while (count > MAX_WORDS) {
        count--;
        evict(solver, into, &joined[count]);
    }
    memcpy(into->words, joined, count * sizeof(Word));
    into->word_count = count;
    return has_changed;
}

static inline bool join_register(Solver *solver, State *into, const State *other, int reg,
                                 int choice, bool widen) {
    Value *own = &into->registers[reg];
    if (same_values(own, &other->registers[reg])) {
        return false;
    }
    Value joined = join_values(&solver->domain, *own, other->registers[reg], choice, widen);
    /* Paths disagree on the stack pointer after `alloca`, or after a call that never returns. */
    if (reg == solver->architecture->stack_register) {
        return false;
    }
    bool has_changed = !same_values(own, &joined);
    *own = joined;
    return has_changed;
}

static bool join_path_facts(Solver *solver, State *into, const State *other) {
    bool has_changed = (other->is_past_check && !into->is_past_check) ||
                       (other->is_past_own_check && !into->is_past_own_check);
    if (other->level > into->level) {
        into->level = other->level;
        memcpy(into->causes, other->causes, sizeof into->causes);
        memcpy(into->regained_at, other->regained_at, sizeof into->regained_at);
        has_changed = true;
    }
    into->is_past_check |= other->is_past_check;
    into->is_past_own_check |= other->is_past_own_check;
    into->serves_check |= other->serves_check;
    into->may_have_started_check |= other->may_have_started_check;
    into->catches_sigill |= other->catches_sigill;
    into->has_setjmp |= other->has_setjmp;
    if (into->fork != other->fork) {
        note_fork(solver, into);
    }
    return has_changed;
}

bool join_states(Solver *solver, State *into, const State *other, bool widen) {
    int choice = max_int(source_of_choice(solver, into), source_of_choice(solver, other));
    solver->budget.steps += (into->word_count + other->word_count) / JOINED_WORDS_PER_STEP;
    bool has_changed = join_memory(solver, into, other, choice, widen);
    for (int reg = 0; reg < solver->architecture->register_count; reg++) {
        has_changed |= join_register(solver, into, other, reg, choice, widen);
    }
    has_changed |= join_register(solver, into, other, FLAGS, choice, widen);
    has_changed |= join_path_facts(solver, into, other);
    return has_changed;
}

/* The order in which words are evicted, so that a large array does not crowd out a flag. */
typedef enum {
    WORTH_CONSTANT,
    WORTH_UNKNOWN,
    WORTH_SLOT, /* an address in a variable, which is kept with the globals */
    WORTH_ADDRESS,
    WORTH_ANSWER
} Worth;

static Worth worth_of(const Word *word) {
    if (may_hold_address(word) && space_of_key(word->key) == SPACE_IMAGE) {
        return WORTH_SLOT;
    }
    if (word->answers) {
        return WORTH_ANSWER;
    }
    if (may_hold_address(word)) {
        return WORTH_ADDRESS;
    }
    return word->known == ALL_BITS ? WORTH_CONSTANT : WORTH_UNKNOWN;
}

static void make_room(Solver *solver, State *state) {
    for (Worth worth = WORTH_CONSTANT; state->word_count > WORDS_AFTER_EVICTION; worth++) {
        u32 excess = state->word_count - WORDS_AFTER_EVICTION;
        u32 kept = 0;
        for (u32 index = 0; index < state->word_count; index++) {
            const Word *word = &state->words[index];
            if (excess && worth_of(word) <= worth) {
                evict(solver, state, word);
                excess--;
            } else {
                state->words[kept] = *word;
                kept++;
            }
        }
        state->word_count = kept;
    }
}

Word *word_to_write(Solver *solver, State *state, u64 key) {
    u32 position = word_position(state, key);
    if (key_at(state, position) == key) {
        return &state->words[position];
    }
    if (state->word_count == MAX_WORDS) {
        make_room(solver, state);
        position = word_position(state, key);
    }
    return insert_word(state, position, absent_word(solver, key));
}
