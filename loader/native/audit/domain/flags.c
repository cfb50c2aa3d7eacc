#include "domain/flags.h"

static u64 largest_possible(Value value) {
    return value.bits | ~value.known;
}

/* What a subtraction shows of two numbers that are not both known. */
static void compare_partly_known(Value *flags, Value left, Value right, u64 sign) {
    u64 known_in_both = left.known & right.known;
    u64 differing = left.bits ^ right.bits;
    if (differing & known_in_both) {
        set_flag(flags, FLAG_ZERO, false);
    }
    bool is_below = largest_possible(left) < right.bits;
    bool is_not_below = left.bits >= largest_possible(right);
    if (is_below || is_not_below) {
        set_flag(flags, FLAG_CARRY, is_below);
        bool have_same_sign = (known_in_both & sign) && !(differing & sign);
        if (have_same_sign) {
            set_flag(flags, FLAG_NEGATIVE, is_below);
            set_flag(flags, FLAG_OVERFLOW, false);
        }
    }
    /* A check compares with a constant. Two unknowns are a size and a capacity, or the like. */
    if (!is_known(left) && !is_known(right) && flags->source == FROM_MEMORY) {
        flags->source = FROM_INPUT;
    }
}

Value flags_of(OpCode code, int width, Value left, Value right, Value result) {
    u64 sign = (u64)1 << (8 * width - 1);
    Value flags = unknown_flags(left, right, result);
    bool has_a_one = result.bits & low_bits(8 * width);
    if (has_a_one || is_known(result)) {
        set_flag(&flags, FLAG_ZERO, !has_a_one);
    }
    if (result.known & sign) {
        set_flag(&flags, FLAG_NEGATIVE, result.bits & sign);
    }

    bool are_known = is_known(left) && is_known(right);
    bool signs_differ = (left.bits ^ right.bits) & sign;
    bool sign_has_changed = (left.bits ^ result.bits) & sign;
    if (is_bitwise(code)) {
        set_flag(&flags, FLAG_CARRY, false);
        set_flag(&flags, FLAG_OVERFLOW, false);
    } else if (code == OP_ADD && are_known) {
        set_flag(&flags, FLAG_CARRY, result.bits < left.bits);
        set_flag(&flags, FLAG_OVERFLOW, !signs_differ && sign_has_changed);
    } else if (code == OP_SUB && are_known) {
        set_flag(&flags, FLAG_CARRY, left.bits < right.bits);
        set_flag(&flags, FLAG_OVERFLOW, signs_differ && sign_has_changed);
    } else if (code == OP_SUB) {
        compare_partly_known(&flags, left, right, sign);
    }
    return flags;
}

static Decision is_set(Value flags, u64 flag) {
    if (!(flags.known & flag)) {
        return UNDECIDED;
    }
    return (flags.bits & flag) ? HOLDS : DOES_NOT_HOLD;
}

static Decision either(Decision left, Decision right) {
    if (left == HOLDS || right == HOLDS) {
        return HOLDS;
    }
    return left == UNDECIDED || right == UNDECIDED ? UNDECIDED : DOES_NOT_HOLD;
}

static Decision is_less(Value flags) {
    Decision negative = is_set(flags, FLAG_NEGATIVE);
    Decision overflow = is_set(flags, FLAG_OVERFLOW);
    if (negative == UNDECIDED || overflow == UNDECIDED) {
        return UNDECIDED;
    }
    return negative != overflow ? HOLDS : DOES_NOT_HOLD;
}

static Decision decide_without_negation(Value flags, int condition) {
    switch (condition) {
    case IF_OVERFLOW:
        return is_set(flags, FLAG_OVERFLOW);
    case IF_BELOW:
        return is_set(flags, FLAG_CARRY);
    case IF_EQUAL:
        return is_set(flags, FLAG_ZERO);
    case IF_BELOW_OR_EQUAL:
        return either(is_set(flags, FLAG_CARRY), is_set(flags, FLAG_ZERO));
    case IF_NEGATIVE:
        return is_set(flags, FLAG_NEGATIVE);
    case IF_LESS:
        return is_less(flags);
    case IF_LESS_OR_EQUAL:
        return either(is_less(flags), is_set(flags, FLAG_ZERO));
    default:
        return UNDECIDED;
    }
}

Decision decide(Value flags, int condition) {
    Decision decision = decide_without_negation(flags, condition & ~NEGATED);
    if (decision == UNDECIDED || !(condition & NEGATED)) {
        return decision;
    }
    return decision == HOLDS ? DOES_NOT_HOLD : HOLDS;
}

Decision decide_if_likely(Value flags, int condition) {
    if (!(flags.hints & HINT_LIKELY)) {
        return UNDECIDED;
    }
    return decide(number(flags.hints & ALL_FLAGS), condition);
}
