/* Arithmetic on values of which only some bits are known. */
#include "evaluator.h"

/* An origin is a node plus one, or with this bit, an index into `origins`. */
#define IS_SET 0x80000000u

u32 origin_of(Evaluator *e, Value v) {
    if (v.space != IMAGE || v.hint & IS_STALE) return v.origin;
    u32 node = node_at(e->program, v.bits);
    if (node == NO_NODE) return 0;
    const Node *found = &e->program->nodes.items[node];
    if (found->is_code)
        return e->nodes[node].matters && node_start(e->program, node) == v.bits ? node + 1 : 0;
    return e->nodes[node].matters || found->is_writable ? node + 1 : 0;
}

Origins origin_nodes(const Evaluator *e, u32 origin) {
    return origin & IS_SET ? e->origins.items[origin & ~IS_SET]
                           : (Origins){origin != 0, {origin - 1}};
}

u32 unite_origins(Evaluator *e, u32 a, u32 b) {
    if (a == b || !a || !b) return a | b;
    Origins set = origin_nodes(e, a);
    u32 count = set.count;
    FOR_EACH_ORIGIN (other, e, b) {
        u32 at = 0;
        while (at < set.count && set.nodes[at] < *other) at++;
        if (at < set.count && set.nodes[at] == *other) continue;
        if (set.count == MAX_ORIGINS) { /* no longer followed, so it may be used anywhere */
            request(e, *other, least(level_past(e->vague), e->frames[e->depth].level), IN_CALL,
                    NULL);
            continue;
        }
        memmove(set.nodes + at + 1, set.nodes + at, (set.count++ - at) * sizeof *set.nodes);
        set.nodes[at] = *other;
    }
    if (set.count == count) return a;
    u64 hash = 0;
    for (u32 at = 0; at < set.count; at++)
        hash = (hash + set.nodes[at] + 1) * 0x9E3779B97F4A7C15u >> 1;
    for (;; hash++) {
        const u32 *found = map_find(&e->origins_of_hash, hash);
        if (found && !memcmp(&e->origins.items[*found], &set, sizeof set)) return *found | IS_SET;
        if (found) continue;
        map_add(e->program, &e->origins_of_hash, hash, (u32)e->origins.count);
        return (u32)PUSH(e->program, e->origins, set) | IS_SET;
    }
}

/* A value of which nothing is known, except what it was made from. */
Value blur(Evaluator *e, Value a, Value b) {
    Value v = unknown(a.is_answer || b.is_answer ? FROM_CPU : most(a.source, b.source));
    if (a.space | b.space | a.origin | b.origin)
        v.origin = unite_origins(e, origin_of(e, a), origin_of(e, b));
    return v;
}

static Value tidy(Value v) {
    v.bits &= v.known;
    if (is_known(v)) v.source = FROM_INPUT, v.origin = 0;
    return v;
}

Value cut(const Evaluator *e, Value v, int width) {
    v.hint &= (u8)~IS_STALE;
    if (width == 8 || (v.space == IMAGE && e->program->is_fixed && width == 4)) return v;
    if (v.space != NUMBER) return (Value){.known = ~low_bits(8 * width), .source = FROM_INPUT};
    if (!e->program->is_fixed || width < 4) v.origin = 0;
    v.bits &= low_bits(8 * width), v.known |= ~low_bits(8 * width);
    return tidy(v);
}

static void set_flag(Value *flags, int flag, bool on) {
    flags->known |= (u64)flag, flags->bits |= on ? (u64)flag : 0;
}

static Value flags_of(int code, int width, Value a, Value b, Value result) {
    u64 all = low_bits(8 * width), sign = all ^ all >> 1;
    Value flags = {
        .known = ~(u64)15, .source = result.source, .is_answer = a.is_answer || b.is_answer};
    if (result.bits & all || is_known(result)) set_flag(&flags, FLAG_ZERO, !(result.bits & all));
    if (result.known & sign) set_flag(&flags, FLAG_NEGATIVE, result.bits & sign);
    if (code >= OP_AND && code <= OP_XOR) {
        set_flag(&flags, FLAG_CARRY, false), set_flag(&flags, FLAG_OVERFLOW, false);
    } else if (code <= OP_SUB && is_known(a) && is_known(b)) {
        u64 mixed = code == OP_SUB ? a.bits ^ b.bits : ~(a.bits ^ b.bits);
        set_flag(&flags, FLAG_CARRY, code == OP_SUB ? a.bits < b.bits : result.bits < a.bits);
        set_flag(&flags, FLAG_OVERFLOW, mixed & (a.bits ^ result.bits) & sign);
    } else if (code == OP_SUB) {
        if ((a.bits ^ b.bits) & a.known & b.known) set_flag(&flags, FLAG_ZERO, false);
        bool is_below = (a.bits | ~a.known) < b.bits;
        if (is_below || a.bits >= (b.bits | ~b.known)) set_flag(&flags, FLAG_CARRY, is_below);
        if (flags.known & FLAG_CARRY && a.known & b.known & sign && !((a.bits ^ b.bits) & sign))
            set_flag(&flags, FLAG_NEGATIVE, is_below), set_flag(&flags, FLAG_OVERFLOW, false);
        /* A check compares with a constant. Two unknowns are a size and a capacity, or the like. */
        if (!is_known(a) && !is_known(b) && flags.source == FROM_MEMORY) flags.source = FROM_INPUT;
    }
    return flags;
}

static Value shifted(int code, int width, Value a, int count) {
    int bits = 8 * width;
    if (code == OP_SHL)
        return (Value){.bits = a.bits << count, .known = a.known << count | low_bits(count)};
    if (code == OP_ROR) {
        u64 all = low_bits(bits), known = a.known & all;
        if (!(count %= bits)) return a;
        return (Value){.bits = a.bits >> count | a.bits << (bits - count),
                       .known = known >> count | known << (bits - count)};
    }
    if (code == OP_SHR) return (Value){.bits = a.bits >> count, .known = ~(~a.known >> count)};
    return (Value){.bits = (u64)(sign_extend(a.bits, bits) >> count),
                   .known = (u64)(sign_extend(a.known, bits) >> count)};
}

static Value on_numbers(int code, int width, Value a, Value b) {
    bool are_known = is_known(a) && is_known(b);
    switch (code) {
    case OP_AND:
        return (Value){.bits = a.bits & b.bits,
                       .known = (a.known & b.known) | (a.known & ~a.bits) | (b.known & ~b.bits)};
    case OP_ADD:
        if (are_known) return number(a.bits + b.bits);
        if ((a.bits | ~a.known) & (b.bits | ~b.known)) break;
        /* fall through */ /* no carry is possible, so it is an OR */
    case OP_OR:
        return (Value){.bits = a.bits | b.bits, .known = (a.known & b.known) | a.bits | b.bits};
    case OP_XOR: return (Value){.bits = a.bits ^ b.bits, .known = a.known & b.known};
    case OP_SUB:
        if (is_known(b) && !b.bits) return a;
        return are_known ? number(a.bits - b.bits) : unknown(0);
    case OP_MUL:
        return are_known || (is_known(a) && !a.bits) || (is_known(b) && !b.bits)
                   ? number(a.bits * b.bits)
                   : unknown(0);
    default: {
        u64 mask = width == 8 ? 63 : 31;
        if ((b.known & mask) == mask) return shifted(code, width, a, (int)(b.bits & mask));
        if (is_known(a) && !a.bits) return a;
    }
    }
    return unknown(0);
}

static Value on_addresses(Evaluator *e, int code, int width, Value a, Value b, Value *flags) {
    bool is_same = a.space == b.space && is_known(a) && is_known(b);
    if (b.space != NUMBER && a.space == NUMBER && code != OP_SUB)
        return on_addresses(e, code, width, b, a, flags);
    Value v = a;
    v.is_answer |= b.is_answer, v.hint = 0;
    if (is_same && code == OP_SUB) {
        a.space = b.space = NUMBER;
        return calculate(e, code, width, a, b, flags);
    }
    bool is_offset = b.space == NUMBER && (code <= OP_SUB || (a.space == STACK && code <= OP_OR));
    if (is_offset && is_known(a) && is_known(b)) {
        if (v.space != IMPORT) v.bits = on_numbers(code, 8, number(a.bits), b).bits;
        if (v.space == PAGE) v.space = IMAGE;
    } else if (is_offset && (a.space == STACK || a.space == STACK_AREA)) {
        v = (Value){.bits = a.bits, .space = STACK_AREA, .source = (u8)most(a.source, b.source)};
    } else if (!is_same || code != OP_AND) {
        v = blur(e, a, b);
        const Segment *segment = a.space == IMAGE ? segment_at(e->program, a.bits) : NULL;
        if (segment && !segment->is_writable && !v.origin) v.hint = IS_IN_CONSTANTS;
    }
    if (flags) {
        *flags =
            (Value){.known = ~(u64)15, .source = v.source, .is_answer = a.is_answer || b.is_answer};
        /* An address is not NULL, nor any other small number, nor one in another space. */
        bool is_test = code == OP_AND && is_same;
        if (is_test || (code == OP_SUB && is_known(a) && is_known(b)))
            set_flag(flags, FLAG_ZERO, false);
    }
    return cut(e, v, width);
}

Value calculate(Evaluator *e, int code, int width, Value a, Value b, Value *flags) {
    if (a.space != NUMBER || b.space != NUMBER) return on_addresses(e, code, width, a, b, flags);
    if (width < 8) a = cut(e, a, width), b = cut(e, b, width);
    Value v = on_numbers(code, width, a, b);
    v.is_answer = a.is_answer || b.is_answer;
    v.source = (u8)most(a.source, b.source), v.hint = 0;
    v.origin = a.origin | b.origin && code <= OP_XOR ? unite_origins(e, a.origin, b.origin) : 0;
    /* What an unknown makes of an answer may be a check: `wanted & supported`. */
    if (v.is_answer) v.source = FROM_CPU;
    v = cut(e, tidy(v), width);
    if (!flags) return v;
    *flags = flags_of(code, width, a, b, v);
    if (a.hint & HAS_GUESS && (is_known(b) || b.hint & HAS_GUESS)) {
        /* Success is a pointer that is not NULL, or an `int` that is 0. */
        Value guess = number(width == 8 ? 1 << 12 : 0), likely;
        calculate(e, code, width, guess, is_known(b) ? b : guess, &likely);
        flags->hint = (u8)(HAS_GUESS | (likely.bits & 15));
    }
    return v;
}

/* What holds of both. `source` is that of the branch that chose between them. */
Value join_values(Evaluator *e, Value a, Value b, int source, bool widen) {
    Value v = a;
    v.is_answer = a.is_answer || b.is_answer;
    v.source = (u8)most(a.source, b.source);
    v.hint = a.hint == b.hint ? a.hint : 0;
    if (a.space == b.space && a.bits == b.bits && a.known == b.known) {
        v.origin = unite_origins(e, a.origin, b.origin);
        return v;
    }
    if (is_known(a) || is_known(b) || (a.bits ^ b.bits) & a.known & b.known)
        v.source = (u8)most(v.source, v.is_answer ? FROM_CPU : source);
    v.hint = 0;
    if ((a.space == STACK || a.space == STACK_AREA) &&
        (b.space == STACK || b.space == STACK_AREA)) {
        /* Under widening the bound must not keep falling. */
        v.bits = a.bits < b.bits || (widen && a.space == STACK_AREA) ? a.bits : b.bits;
        v.space = STACK_AREA, v.known = 0;
        return v;
    }
    v.origin = unite_origins(e, origin_of(e, a), origin_of(e, b));
    v.known = a.space | b.space ? 0 : a.known & b.known & ~(a.bits ^ b.bits);
    if (widen && !v.is_answer && v.known != a.known) v.known = 0;
    v.space = NUMBER, v.bits &= v.known;
    return v;
}

static int flag(Value flags, int which) {
    return flags.known & (u64)which ? !!(flags.bits & (u64)which) : -1;
}
static int either(int a, int b) { return a == 1 || b == 1 ? 1 : least(a, b); }

/* 1 if the condition holds, 0 if it does not, -1 if that is not known. */
int decide(Value flags, int condition) {
    int zero = flag(flags, FLAG_ZERO), negative = flag(flags, FLAG_NEGATIVE),
        overflow = flag(flags, FLAG_OVERFLOW);
    int less = negative < 0 || overflow < 0 ? -1 : negative != overflow, holds = -1;
    switch (condition & ~1) {
    case IF_OVERFLOW: holds = overflow; break;
    case IF_BELOW: holds = flag(flags, FLAG_CARRY); break;
    case IF_EQUAL: holds = zero; break;
    case IF_BELOW_OR_EQUAL: holds = either(flag(flags, FLAG_CARRY), zero); break;
    case IF_NEGATIVE: holds = negative; break;
    case IF_LESS: holds = less; break;
    case IF_LESS_OR_EQUAL: holds = either(less, zero);
    }
    return holds < 0 ? -1 : holds ^ (condition & 1);
}
