/* Eight aligned bytes of memory, which may hold one address or several small numbers. */
#ifndef CPUGATE_DOMAIN_WORD_H
#define CPUGATE_DOMAIN_WORD_H

#include "domain/points_to.h"

enum {
    ALL_BYTES = 0xFF,
    KEY_ADDRESS_BITS = 60
};

/* Apart from the key, `written` and `past_call`, the fields are those of a Value. */
typedef struct {
    u64 key; /* where the word is: see key_of */
    u64 bits;
    u64 known;
    PointsTo points_to;
    u16 sources; /* two bits for each byte */
    u8 space;
    u8 hints;
    u8 written;   /* a bit for each byte that was stored to */
    u8 answers;   /* a bit for each byte */
    u8 past_call; /* a bit for each byte that was stored to before a call which was not followed */
} Word;

/* Keys sort by space, and then by address. */
static inline u64 key_of(Space space, u64 address) {
    return ((u64)space << KEY_ADDRESS_BITS) | (address & low_bits(KEY_ADDRESS_BITS) & ~(u64)7);
}

static inline Space space_of_key(u64 key) {
    return (Space)(key >> KEY_ADDRESS_BITS);
}

static inline u64 address_of_key(u64 key) {
    return key & low_bits(KEY_ADDRESS_BITS);
}

static inline u16 source_in_every_byte(int source) {
    return (u16)(0x5555 * source);
}

static inline bool may_hold_address(const Word *word) {
    return word->space != SPACE_NUMBER || word->points_to;
}

static inline bool same_words(const Word *left, const Word *right) {
    return left->bits == right->bits && left->known == right->known &&
           left->points_to == right->points_to && left->sources == right->sources &&
           left->space == right->space && left->written == right->written &&
           left->answers == right->answers && left->past_call == right->past_call;
}

/* The bytes must lie within the word. */
Value read_bytes(const Word *word, int offset, int size);
void write_bytes(Word *word, int offset, int size, Value value);

static inline Value read_word(const Word *word) {
    return read_bytes(word, 0, 8);
}

static inline void write_word(Word *word, Value value) {
    write_bytes(word, 0, 8, value);
}

/* `selected` has a bit for each byte to copy. */
void copy_bytes(Word *into, const Word *from, int selected);

/* Like join_values. */
void join_words(Domain *domain, Word *into, const Word *other, int choice, bool widen);

#endif
