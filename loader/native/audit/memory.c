/* Loads and stores through any kind of address, and what follows when an address is let go. */
#include "evaluator.h"

enum { MOST_COPIED = 512 };

/* Where the frame that holds a place on the stack ends. */
static u64 end_of_frame(const Evaluator *e, u64 address) {
    for (int depth = e->depth; depth > 0; depth--)
        if (address < e->frames[depth].stack_top) return e->frames[depth].stack_top;
    return address + 256;
}

static bool is_tracked(const Evaluator *e, Value *address) {
    if (address->space == PAGE ||
        (is_number(*address) && e->program->is_fixed && in_image(e->program, address->bits)))
        address->space = IMAGE;
    if (address->space == IMAGE) return in_image(e->program, address->bits);
    return address->space == STACK || address->space == HEAP || address->space == VECTOR;
}

static Value load_untracked(Evaluator *e, State *s, Value address) {
    /* Another library's variable, or a fixed address such as macOS's page of CPU capabilities. */
    if (address.space == IMPORT) {
        int kind = address.bits < e->program->imports.count
                       ? e->program->imports.items[address.bits]
                       : IMPORT_PLAIN;
        return unknown(kind == IMPORT_TELLS     ? FROM_CPU
                       : kind == IMPORT_FOREIGN ? FROM_ELSEWHERE
                                                : FROM_MEMORY);
    }
    if (is_number(address) && address.bits >> 32) return unknown(FROM_ELSEWHERE);
    Value v = unknown(address.hint & IS_IN_CONSTANTS ? address.source
                                                     : most(FROM_MEMORY, address.source));
    v.origin = address.origin;
    FOR_EACH_ORIGIN (node, e, address.origin)
        if (e->nodes[*node].has_answers) v.source = FROM_CPU;
    if (address.space != STACK_AREA) return v;
    u64 stop = key_of(STACK, end_of_frame(e, address.bits));
    for (const Word *w = s->words; w < s->words + s->count; w++) {
        if (w->key < key_of(STACK, address.bits) || w->key >= stop) continue;
        if (w->answers) v.source = (u8)most(v.source, FROM_ELSEWHERE);
        v.origin = unite_origins(e, v.origin, origin_of(e, read_word(w, 0, 8)));
    }
    return v;
}

Value load(Evaluator *e, State *s, Value address, int size) {
    if (!is_tracked(e, &address)) return cut(e, load_untracked(e, s, address), size);
    int offset = address.bits & 7;
    if (offset + size > 8) {
        Value low = load(e, s, address, 8 - offset),
              high = load(e, s, moved(address, (u64)(8 - offset)), offset + size - 8);
        return calculate(e, OP_OR, 8, low,
                         calculate(e, OP_SHL, 8, high, number((u64)(8 * (8 - offset))), NULL),
                         NULL);
    }
    const Word *w = find_word(s, key_of(address.space, address.bits));
    Value v;
    if (w && (address.space != IMAGE || w->written >> offset & low_bits(size)))
        v = read_word(w, offset, size);
    else if (address.space == IMAGE) v = load_global(e, address.bits, size);
    else v = cut(e, unknown(FROM_MEMORY), size);
    v.is_answer |= address.is_answer && address.space != HEAP &&
                   is_known(v); /* a table, indexed by an answer */
    return v;
}

static void clobber_origin(Evaluator *e, u32 origin, bool with_answer) {
    FOR_EACH_ORIGIN (node, e, origin) {
        clobber(e, *node);
        e->nodes[*node].has_answers |= with_answer;
    }
}

/* Forget the plain numbers in a range. Answers and addresses are rarely in an array's way. */
static void forget_numbers(State *s, u64 from_key, u64 to_key) {
    u32 kept = 0;
    for (const Word *w = s->words; w < s->words + s->count; w++) {
        bool is_kept = w->key < from_key || w->key >= to_key || w->space || w->origin ||
                       w->answers || !w->known;
        if (is_kept && s->words + kept != w) s->words[kept] = *w;
        kept += is_kept;
    }
    s->count = kept;
}

static void store_untracked(Evaluator *e, State *s, Value address, Value v) {
    e->has_leaked |= tells_of_cpu(v);
    if (e->unshadowed) return;
    if (address.space == STACK_AREA)
        forget_numbers(s, key_of(STACK, address.bits),
                       key_of(STACK, end_of_frame(e, address.bits)));
    clobber_origin(e, address.origin, tells_of_cpu(v));
    escape(e, s, v, INDIRECT);
}

static void write_tracked(Evaluator *e, State *s, Value address, int size, Value v) {
    int offset = address.bits & 7;
    if (offset + size > 8) {
        if (v.space != NUMBER || v.origin) escape(e, s, v, INDIRECT), v = unknown(FROM_MEMORY);
        write_tracked(e, s, address, 8 - offset, v);
        v = calculate(e, OP_SHR, 8, v, number((u64)(8 * (8 - offset))), NULL);
        write_tracked(e, s, moved(address, (u64)(8 - offset)), offset + size - 8, v);
        return;
    }
    u64 key = key_of(address.space, address.bits);
    bool says_nothing =
        !(v.known & low_bits(8 * size)) && !v.space && !v.origin && v.source == FROM_MEMORY;
    if (says_nothing && address.space != IMAGE && size == 8) drop_words(s, key, key + 1);
    else if (!says_nothing || address.space == IMAGE || find_word(s, key))
        write_word(word_to_write(e, s, key), offset, size, v);
}

void store(Evaluator *e, State *s, Value address, int size, Value v) {
    bool is_local = address.space == VECTOR || address.space == STACK_AREA ||
                    (address.space == STACK && address.bits < e->frames[e->depth].stack_top);
    /* A constant that is chosen past a check carries its result. */
    bool is_chosen = address.space == IMAGE ? s->is_informed : s->has_checked && !is_local;
    if (is_chosen && is_known(v) && v.space <= IMAGE) v.is_answer = true;
    if (!is_tracked(e, &address) || address.space == HEAP) {
        store_untracked(e, s, address, v);
        /* Of the heap only answers are kept, since nothing else is safe from other code's stores.
         */
        if (address.space != HEAP) return;
        if (!v.is_answer) v = unknown(FROM_MEMORY);
    }
    if (address.space == IMAGE) {
        u32 node = node_at(e->program, address.bits);
        if (!e->program->nodes.items[node].is_writable) return;
        e->nodes[node].has_answers |= v.is_answer;
        if (v.space == STACK) escape(e, s, v, INDIRECT);
    }
    if (!e->unshadowed) {
        write_tracked(e, s, address, size, v);
    } else if (address.space != VECTOR && (is_known(v) || v.is_answer)) {
        /* That the store did not happen is the check's result too. */
        Value kept = load(e, e->unshadowed, address, size);
        kept.is_answer = true;
        if (kept.known & low_bits(8 * size) || address.space == HEAP)
            write_tracked(e, e->unshadowed, address, size, kept);
    }
}

void overwrite(Evaluator *e, State *s, Value address, u64 size, int source) {
    if (size <= MOST_COPIED) {
        for (u64 at = 0; at < size; at += 8)
            store(e, s, moved(address, at), (int)(size - at < 8 ? size - at : 8), unknown(source));
    } else if (address.space == STACK || address.space == STACK_AREA) {
        forget_numbers(s, key_of(STACK, address.bits),
                       key_of(STACK, end_of_frame(e, address.bits)));
    } else {
        clobber_origin(e, origin_of(e, address), source == FROM_CPU);
    }
}

static u64 byte_count(Value count, int unit) {
    return is_number(count) && count.bits <= MOST_COPIED ? count.bits * (u64)unit : UINT64_MAX;
}

void fill_memory(Evaluator *e, State *s, Value address, Value count, int unit, Value v) {
    u64 size = byte_count(count, unit);
    v = cut(e, v, unit);
    if (size > MOST_COPIED || !is_number(v) || !is_known(address)) {
        overwrite(e, s, address, UINT64_MAX, FROM_MEMORY);
        return;
    }
    for (; unit < 8; unit *= 2) v.bits |= v.bits << 8 * unit;
    for (u64 at = 0; at < size; at += 8)
        store(e, s, moved(address, at), (int)(size - at < 8 ? size - at : 8), v);
}

void copy_memory(Evaluator *e, State *s, Value to, Value from, Value count, int unit) {
    u64 size = byte_count(count, unit);
    if (size > MOST_COPIED) {
        overwrite(e, s, to, size, FROM_MEMORY);
        escape(e, s, from, INDIRECT);
        return;
    }
    for (u64 at = 0; at < size; at += 8) {
        int part = (int)(size - at < 8 ? size - at : 8);
        store(e, s, moved(to, at), part, load(e, s, moved(from, at), part));
    }
}

static void escape_origin(Evaluator *e, u32 origin, int level) {
    FOR_EACH_ORIGIN (node, e, origin) request(e, *node, level, IN_CALL, NULL);
}

/* Code that is not followed gets this value: it may call it, or read and write through it. */
void escape(Evaluator *e, State *s, Value v, int level) {
    level = least(level, s->level);
    if (v.space != STACK && v.space != STACK_AREA) {
        if (v.space == IMAGE || v.origin)
            escape_origin(e, origin_of(e, v),
                          is_known(v) ? level : least(level, level_past(v.source)));
        return;
    }
    u64 from = key_of(STACK, v.bits), to = key_of(STACK, end_of_frame(e, v.bits));
    /* Where the object ends is not known, so what is found may be a neighbour that a check left. */
    if (s->is_informed && level < REACHED) level = PRESUMED;
    for (const Word *w = s->words; w < s->words + s->count; w++)
        if (w->key >= from && w->key < to && (w->space == IMAGE || w->origin))
            escape_origin(e, origin_of(e, read_word(w, 0, 8)), level);
    forget_numbers(s, from, to);
}
