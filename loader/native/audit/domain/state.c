#include "domain/state.h"

static State *take_state(StatePool *pool) {
    pool->in_use++;
    State *state = pool->first_free;
    if (state) {
        pool->first_free = state->next_free;
        return state;
    }
    PUSH(pool->allocator, pool->all, NULL); /* first, so that a failure here loses no state */
    LAST(pool->all) = allocate(pool->allocator, 1, sizeof(State));
    return LAST(pool->all);
}

State *new_state(StatePool *pool) {
    State *state = take_state(pool);
    memset(state, 0, offsetof(State, words));
    forget_regains(state);
    for (int reg = 0; reg < REGISTER_COUNT; reg++) {
        state->registers[reg] = unknown(FROM_MEMORY);
    }
    return state;
}

State *copy_state(StatePool *pool, const State *state) {
    State *copy = take_state(pool);
    memcpy(copy, state, offsetof(State, words) + state->word_count * sizeof(Word));
    return copy;
}

void release_state(StatePool *pool, State *state) {
    if (state) {
        pool->in_use--;
        state->next_free = pool->first_free;
        pool->first_free = state;
    }
}

void free_state_pool(StatePool *pool) {
    for (size_t index = 0; index < pool->all.count; index++) {
        free(pool->all.items[index]);
    }
    free(pool->all.items);
}

void lower_level(State *state, int level, Cause cause, u32 until) {
    while (state->level > level) {
        state->regained_at[state->level] = until;
        state->level--;
        state->causes[state->level] = (u8)cause;
    }
}

void regain_level(State *state, u32 block) {
    for (int level = LEVEL_CERTAIN; level > state->level; level--) {
        if (state->regained_at[level] == block) {
            state->level = (u8)level;
        }
    }
}

void forget_regains(State *state) {
    for (int level = 0; level < LEVEL_COUNT; level++) {
        state->regained_at[level] = NO_BLOCK;
    }
}

u32 word_position(const State *state, u64 key) {
    u32 low = 0;
    u32 high = state->word_count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (state->words[middle].key < key) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

Word *find_word(State *state, u64 key) {
    u32 position = word_position(state, key);
    bool is_present = position < state->word_count && state->words[position].key == key;
    return is_present ? &state->words[position] : NULL;
}

Word *insert_word(State *state, u32 position, Word word) {
    Word *place = &state->words[position];
    memmove(place + 1, place, (state->word_count - position) * sizeof(Word));
    *place = word;
    state->word_count++;
    return place;
}

void drop_words(State *state, KeyRange range) {
    u32 first = word_position(state, range.start);
    u32 stop = first;
    while (stop < state->word_count && state->words[stop].key < range.stop) {
        stop++;
    }
    memmove(state->words + first, state->words + stop, (state->word_count - stop) * sizeof(Word));
    state->word_count -= stop - first;
}

void drop_numbers(State *state, KeyRange range) {
    u32 kept = word_position(state, range.start);
    for (u32 index = kept; index < state->word_count; index++) {
        const Word *word = &state->words[index];
        bool is_plain_number = word->known && !word->answers && !may_hold_address(word);
        if (is_plain_number && in_key_range(range, word->key)) {
            continue;
        }
        if (kept != index) {
            state->words[kept] = *word;
        }
        kept++;
    }
    state->word_count = kept;
}

WordRange words_within(const State *state, KeyRange keys) {
    return (WordRange){word_position(state, keys.start), word_position(state, keys.stop)};
}

WordRange words_in(const State *state, Space space) {
    return words_within(state, (KeyRange){key_of(space, 0), key_of((Space)(space + 1), 0)});
}

bool holds_answers(const State *state, Space space) {
    for (u32 index = 0; index < state->word_count; index++) {
        const Word *word = &state->words[index];
        if (word->answers && space_of_key(word->key) == space) {
            return true;
        }
    }
    return false;
}
