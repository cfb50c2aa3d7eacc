/* One path's registers and memory, and how surely the path is taken. */
#ifndef CPUGATE_DOMAIN_STATE_H
#define CPUGATE_DOMAIN_STATE_H

#include "domain/level.h"
#include "domain/word.h"
#include "flow/graph.h"

typedef struct State {
    struct State *next_free;
    u32 fork;                     /* gets a new number at each branch that is not decided */
    u32 regained_at[LEVEL_COUNT]; /* the block at which the path gets each higher level back */
    u32 word_count;
    u8 level;
    u8 causes[LEVEL_COUNT];      /* of what has lowered the path to each level */
    bool is_past_check;          /* the path has passed a check of the CPU */
    bool is_past_own_check;      /* it has done so in this function */
    bool serves_check;           /* this function was called to act on a check's result */
    bool may_have_started_check; /* it has let code that may ask run unfollowed */
    bool catches_sigill;
    bool has_setjmp;
    Value registers[REGISTER_COUNT];
    /* By key: the stack, the vectors, and what the path has written elsewhere. A word of the image
     * that is not here has its global value, and any other is unknown. */
    Word words[MAX_WORDS];
} State;

/* States are large and short-lived, so they are used again. */
typedef struct {
    Allocator *allocator;
    ARRAY(State *) all;
    State *first_free;
    size_t in_use;
} StatePool;

/* Nothing is known in it. */
State *new_state(StatePool *pool);
State *copy_state(StatePool *pool, const State *state);
/* `state` may be NULL. */
void release_state(StatePool *pool, State *state);
void free_state_pool(StatePool *pool);

/* Lowers a path's level, until it gets to the block `until`, which may be NO_BLOCK. */
void lower_level(State *state, int level, Cause cause, u32 until);
void regain_level(State *state, u32 block);
/* Block numbers hold within one function. */
void forget_regains(State *state);

static inline Way way_of(const State *state) {
    return (Way){state->level, state->causes[state->level]};
}

/* The index of the first word whose key is not less than `key`. */
u32 word_position(const State *state, u64 key);
/* NULL if the state lacks the word. */
Word *find_word(State *state, u64 key);
/* There must be room for it. */
Word *insert_word(State *state, u32 position, Word word);

/* A range of keys, less `stop`. */
typedef struct {
    u64 start;
    u64 stop;
} KeyRange;

static inline bool in_key_range(KeyRange range, u64 key) {
    return key >= range.start && key < range.stop;
}

void drop_words(State *state, KeyRange range);
/* Drops the plain numbers only. Answers and addresses are rarely in an array's way. */
void drop_numbers(State *state, KeyRange range);

/* Indices into a state's words, less `stop`. */
typedef struct {
    u32 first;
    u32 stop;
} WordRange;

WordRange words_within(const State *state, KeyRange keys);
WordRange words_in(const State *state, Space space);

bool holds_answers(const State *state, Space space);

#endif
