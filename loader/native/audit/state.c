/* One path's registers and memory, and what is left of two paths where they meet. */
#include "evaluator.h"

#define EVERY_BYTE(source) ((u16)(0x5555 * (source)))

static State *unused_state(Evaluator *e) {
    State *s = e->free_states;
    if (s) return e->free_states = s->next_free, s;
    PUSH(e->program, e->states, NULL);
    return e->states.items[e->states.count - 1] = allocate(e->program, 1, sizeof *s);
}

State *new_state(Evaluator *e) {
    State *s = memset(unused_state(e), 0, offsetof(State, words));
    memset(s->regains, 0xFF, sizeof s->regains);
    for (int at = 0; at < REGISTER_COUNT; at++) s->registers[at] = unknown(FROM_MEMORY);
    return s;
}

State *copy_state(Evaluator *e, const State *s) {
    return memcpy(unused_state(e), s, offsetof(State, words) + s->count * sizeof(Word));
}

void release(Evaluator *e, State *s) {
    if (s) s->next_free = e->free_states, e->free_states = s;
}

Value read_word(const Word *w, int offset, int size) {
    u64 mask = low_bits(8 * size);
    Value v = {w->bits >> 8 * offset & mask,
               w->known >> 8 * offset | ~mask,
               w->origin,
               w->space,
               0,
               w->hint,
               false};
    v.is_answer = w->answers >> offset & low_bits(size);
    if (size < 8 && v.space != NUMBER) v.space = NUMBER, v.bits = 0, v.known = ~mask;
    if (size < 8) v.origin = 0;
    for (int at = 0; at < size && !is_known(v); at++)
        if (~v.known >> 8 * at & 0xFF)
            v.source = (u8)most(v.source, w->sources >> 2 * (offset + at) & 3);
    return v;
}

void write_word(Word *w, int offset, int size, Value v) {
    u64 mask = low_bits(8 * size) << 8 * offset;
    u8 bytes = (u8)(low_bits(size) << offset);
    u16 pairs = (u16)(low_bits(2 * size) << 2 * offset);
    if (size < 8 && v.space != NUMBER) v = unknown(FROM_MEMORY);
    if (size < 8 && w->space != NUMBER) w->bits = w->known = 0;
    w->bits = (w->bits & ~mask) | (v.bits << 8 * offset & mask);
    w->known = (w->known & ~mask) | (v.known << 8 * offset & mask);
    w->space = v.space, w->origin = size == 8 ? v.origin : 0, w->hint = v.hint & (u8)~IS_STALE;
    w->sources = (u16)((w->sources & ~pairs) | (EVERY_BYTE(v.source) & pairs));
    w->answers = (u8)((w->answers & ~bytes) | (v.is_answer ? bytes : 0));
    w->written |= bytes;
}

static bool same_words(const Word *a, const Word *b) {
    return a->bits == b->bits && a->known == b->known && a->origin == b->origin &&
           a->sources == b->sources && a->space == b->space && a->written == b->written &&
           a->answers == b->answers;
}

static bool same_values(const Value *a, const Value *b) { return !memcmp(a, b, sizeof *a); }

/* Says whether `into` changed. */
bool join_words(Evaluator *e, Word *into, const Word *other, int source, bool widen) {
    if (same_words(into, other)) return false;
    Word before = *into;
    bool is_whole = into->space | other->space | into->origin | other->origin;
    for (int at = 0; at < 8; at += is_whole ? 8 : 4) {
        /* Variables are mostly of four bytes, but flags of one may lie side by side. */
        int answers = (before.answers | other->answers) >> at & 15, size = is_whole  ? 8
                                                                           : answers ? 1
                                                                                     : 4;
        for (int byte = at; byte < at + (is_whole ? 8 : 4); byte += size)
            write_word(into, byte, size,
                       join_values(e, read_word(&before, byte, size), read_word(other, byte, size),
                                   source, widen));
    }
    into->written = before.written | other->written;
    return !same_words(into, &before);
}

static Word absent_word(Evaluator *e, u64 key) {
    if (space_of(key) == IMAGE) return global_word(e, key & low_bits(60));
    return (Word){.key = key, .sources = EVERY_BYTE(FROM_MEMORY)};
}

/* A path that did not store an answer is taken to have found it stored: that is how a lazy
 * initialiser looks. It does not hold of a store that a check may have decided. */
static void assume_initialised(const Evaluator *e, Word *lacks, const Word *has, int level) {
    if (space_of(has->key) != IMAGE || level < (e->phase == AT_LOAD ? INDIRECT : REACHED)) return;
    u8 bytes = has->written & has->answers & (u8)~lacks->written;
    if (bytes == 0xFF) *lacks = *has;
    for (int at = 0; at < 8 && bytes != 0xFF; at++)
        if (bytes >> at & 1) write_word(lacks, at, 1, read_word(has, at, 1));
}

static bool is_blank(const Word *w) {
    return space_of(w->key) != IMAGE && !(w->known | w->origin | w->space | w->answers) &&
           w->sources == EVERY_BYTE(FROM_MEMORY);
}

static void lose_word(Evaluator *e, State *s, const Word *w) {
    if (space_of(w->key) == IMAGE) {
        commit_word(e, w, false);
        return;
    }
    Value v = read_word(w, 0, 8);
    e->has_leaked |= tells_of_cpu(v);
    if (v.space == IMAGE || v.origin) escape(e, s, v, level_past(e->vague));
}

static bool join_memory(Evaluator *e, State *into, const State *other, int source, bool widen) {
    Word joined[2 * MAX_WORDS];
    u32 count = 0;
    bool changed = false;
    for (u32 i = 0, j = 0; i < into->count || j < other->count;) {
        u64 own = i < into->count ? into->words[i].key : UINT64_MAX,
            key = j < other->count ? other->words[j].key : UINT64_MAX;
        Word theirs = key <= own ? other->words[j++] : absent_word(e, own);
        Word before = own <= key ? into->words[i++] : absent_word(e, key), *word = &joined[count];
        *word = before;
        if (!same_words(word, &theirs)) {
            assume_initialised(e, word, &theirs, other->level),
                assume_initialised(e, &theirs, &before, into->level);
            join_words(e, word, &theirs, source, widen);
            changed |= !same_words(word, &before) && !(is_blank(word) && is_blank(&before)) &&
                       (own <= key || into->count < MAX_WORDS);
        }
        count += !is_blank(word);
    }
    while (count > MAX_WORDS) lose_word(e, into, &joined[--count]);
    memcpy(into->words, joined, (into->count = count) * sizeof(Word));
    return changed;
}

/* Says whether `into` changed. With `widen`, it does so only a few times. */
bool join_states(Evaluator *e, State *into, const State *other, bool widen) {
    int source = source_at(least(into->level, other->level));
    e->steps += (into->count + other->count) / 4;
    bool changed = join_memory(e, into, other, source, widen);
    for (int at = 0; at < REGISTER_COUNT; at++) {
        if (at == 16 && !e->program->is_arm) at = FLAGS;
        if (at == T0) at = FLAGS;
        Value *own = &into->registers[at];
        if (same_values(own, &other->registers[at])) continue;
        Value joined = join_values(e, *own, other->registers[at], source, widen);
        /* Paths disagree on the stack pointer after `alloca`, or after a call that never returns.
         */
        if (at == e->stack_register) continue;
        joined.hint = own->hint & joined.hint;
        changed |= !same_values(own, &joined);
        *own = joined;
    }
    changed |= other->level > into->level || other->is_informed > into->is_informed ||
               other->has_checked > into->has_checked;
    if (other->level > into->level)
        into->level = other->level, memcpy(into->regains, other->regains, sizeof into->regains);
    into->is_informed |= other->is_informed, into->has_checked |= other->has_checked;
    into->catches_sigill |= other->catches_sigill, into->has_setjmp |= other->has_setjmp;
    if (into->forks != other->forks) into->forks = ++e->forks;
    return changed;
}

static u32 position(const State *s, u64 key) {
    u32 low = 0, high = s->count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (s->words[middle].key < key) low = middle + 1;
        else high = middle;
    }
    return low;
}

Word *find_word(State *s, u64 key) {
    u32 at = position(s, key);
    return at < s->count && s->words[at].key == key ? &s->words[at] : NULL;
}

void drop_words(State *s, u64 from_key, u64 to_key) {
    u32 from = position(s, from_key), to = from;
    while (to < s->count && s->words[to].key < to_key) to++;
    memmove(s->words + from, s->words + to, (s->count - to) * sizeof(Word));
    s->count -= to - from;
}

/* Forget the words that say least, so that a large array does not crowd out a flag. */
static void make_room(Evaluator *e, State *s) {
    for (int worth = 0; s->count > MAX_WORDS * 3 / 4; worth++) {
        u32 kept = 0, excess = s->count - MAX_WORDS * 3 / 4;
        for (u32 at = 0; at < s->count; at++) {
            const Word *w = &s->words[at];
            int own = w->answers ? 3 : w->space || w->origin ? 2 : w->known != ~(u64)0;
            if (own > worth || !excess) s->words[kept++] = *w;
            else lose_word(e, s, w), excess--;
        }
        s->count = kept;
    }
}

Word *word_to_write(Evaluator *e, State *s, u64 key) {
    u32 at = position(s, key);
    if (at < s->count && s->words[at].key == key) return &s->words[at];
    if (s->count == MAX_WORDS) make_room(e, s), at = position(s, key);
    memmove(s->words + at + 1, s->words + at, (s->count++ - at) * sizeof(Word));
    s->words[at] = absent_word(e, key);
    return &s->words[at];
}
