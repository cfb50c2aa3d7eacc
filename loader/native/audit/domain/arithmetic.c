#include "domain/arithmetic.h"

#include "domain/flags.h"

Value unknown_from(Domain *domain, Value left, Value right) {
    bool has_answer = left.is_answer || right.is_answer;
    Value result = unknown(has_answer ? FROM_CPU : max_int(left.source, right.source));
    if (may_point_into_image(left) || may_point_into_image(right)) {
        result.points_to = unite(domain, points_to_of(domain, left), points_to_of(domain, right));
    }
    return result;
}

/* Unknown bits are 0, and a value without any has no source. */
static Value normalised(Value value) {
    value.bits &= value.known;
    if (is_known(value)) {
        value.source = FROM_INPUT;
        value.points_to = 0;
    }
    return value;
}

Value truncated(const Domain *domain, Value value, int width) {
    value.hints &= (u8)~HINT_STALE;
    if (width == 8) {
        return value;
    }
    /* Code in a fixed image keeps addresses in 32 bits. */
    bool may_hold_address = domain->program->is_fixed && width >= 4;
    if (may_hold_address && value.space == SPACE_IMAGE && width == 4) {
        return value;
    }
    u64 kept = low_bits(8 * width);
    if (value.space != SPACE_NUMBER) {
        return (Value){.known = ~kept, .source = FROM_INPUT};
    }
    if (!may_hold_address) {
        value.points_to = 0;
    }
    value.bits &= kept;
    value.known |= ~kept;
    return normalised(value);
}

Value sign_extended(const Domain *domain, Value value, int width) {
    value = truncated(domain, value, width);
    if (value.space == SPACE_NUMBER) {
        value.bits = (u64)sign_extend(value.bits, 8 * width);
        value.known = (u64)sign_extend(value.known, 8 * width);
    }
    return value;
}

Value with_inserted(const Domain *domain, Value whole, Value part, int width, int shift) {
    u64 mask = low_bits(8 * width) << shift;
    part = truncated(domain, part, width);
    if (whole.space != SPACE_NUMBER) {
        whole = unknown(FROM_INPUT);
    }
    Value result = {
        .bits = (whole.bits & ~mask) | (part.bits << shift),
        .known = (whole.known & ~mask) | ((part.known << shift) & mask),
        .source = part.source,
        .is_answer = part.is_answer,
    };
    /* The rest is nearly always left over and unused when a low byte is set. */
    if (shift || (whole.is_answer && part.is_answer)) {
        raise_source(&result, whole.source);
        result.is_answer |= whole.is_answer;
    }
    if (is_known(result)) {
        result.source = FROM_INPUT;
    }
    return result;
}

static Value partly_known(u64 bits, u64 known) {
    return (Value){.bits = bits, .known = known};
}

static Value rotated_right(Value value, int bits, int count) {
    if (count == 0) {
        return value;
    }
    u64 known = value.known & low_bits(bits);
    return partly_known((value.bits >> count) | (value.bits << (bits - count)),
                        (known >> count) | (known << (bits - count)));
}

static Value shifted(OpCode code, int width, Value value, Value amount) {
    u64 count_mask = width == 8 ? 63 : 31;
    if ((amount.known & count_mask) != count_mask) {
        return is_zero(value) ? value : unknown(FROM_INPUT);
    }
    int count = (int)(amount.bits & count_mask);
    int bits = 8 * width;
    switch (code) {
    case OP_SHL:
        return partly_known(value.bits << count, (value.known << count) | low_bits(count));
    case OP_SHR:
        return partly_known(value.bits >> count, ~(~value.known >> count));
    case OP_ROR:
        return rotated_right(value, bits, count % bits);
    default:
        return partly_known((u64)(sign_extend(value.bits, bits) >> count),
                            (u64)(sign_extend(value.known, bits) >> count));
    }
}

static Value reversed(Value value, int bits) {
    Value result = partly_known(0, 0);
    for (int bit = 0; bit < bits && (value.known >> bit); bit++) {
        result.bits |= (u64)has_bit(value.bits, bit) << (bits - 1 - bit);
        result.known |= (u64)has_bit(value.known, bit) << (bits - 1 - bit);
    }
    return result;
}

static u64 known_zeros(Value value) {
    return value.known & ~value.bits;
}

static Value low_zeros(Value value, int bits) {
    int count = 0;
    while (count < bits && has_bit(known_zeros(value), count)) {
        count++;
    }
    return count == bits || has_bit(value.known, count) ? number((u64)count) : unknown(FROM_INPUT);
}

static Value bitwise_or(Value left, Value right) {
    u64 ones = left.bits | right.bits;
    return partly_known(ones, (left.known & right.known) | ones);
}

/* Only the result's `bits` and `known` have a meaning. */
static Value calculate_bits(OpCode code, int width, Value left, Value right) {
    bool are_known = is_known(left) && is_known(right);
    switch (code) {
    case OP_AND:
        return partly_known(left.bits & right.bits,
                            (left.known & right.known) | known_zeros(left) | known_zeros(right));
    case OP_OR:
        return bitwise_or(left, right);
    case OP_XOR:
        return partly_known(left.bits ^ right.bits, left.known & right.known);
    case OP_ADD: {
        if (are_known) {
            return number(left.bits + right.bits);
        }
        bool may_carry = ~known_zeros(left) & ~known_zeros(right);
        return may_carry ? unknown(FROM_INPUT) : bitwise_or(left, right);
    }
    case OP_SUB:
        if (is_zero(right)) {
            return left;
        }
        return are_known ? number(left.bits - right.bits) : unknown(FROM_INPUT);
    case OP_MUL:
        if (are_known || is_zero(left) || is_zero(right)) {
            return number(left.bits * right.bits);
        }
        return unknown(FROM_INPUT);
    case OP_REVERSE:
        return reversed(left, 8 * width);
    case OP_LOW_ZEROS:
        return low_zeros(left, 8 * width);
    default:
        return shifted(code, width, left, right);
    }
}

/* What the flags would be if each likely result meant success. */
static u8 likely_flags(Domain *domain, OpCode code, int width, Value right) {
    /* Success is a pointer that is not NULL, or an `int` that is 0. */
    enum {
        SOME_POINTER = 0x1000
    };
    Value success = number(width == 8 ? SOME_POINTER : 0);
    Value flags;
    calculate(domain, code, width, success, is_known(right) ? right : success, &flags);
    return (u8)(flags.bits & ALL_FLAGS);
}

/* An address survives the addition of an offset, and masks that align or tag it. */
static bool may_keep_address(OpCode code) {
    return code == OP_ADD || code == OP_SUB || is_bitwise(code);
}

static Value calculate_on_numbers(Domain *domain, OpCode code, int width, Value left, Value right,
                                  Value *flags) {
    if (width < 8) {
        left = truncated(domain, left, width);
        right = truncated(domain, right, width);
    }
    Value result = calculate_bits(code, width, left, right);
    result.is_answer = left.is_answer || right.is_answer;
    /* What an unknown makes of an answer may be a check: `wanted & supported`. */
    result.source = (u8)(result.is_answer ? FROM_CPU : max_int(left.source, right.source));
    bool adds_offset = code == OP_ADD && width == 8 && !left.known && is_known(right) && right.bits;
    result.hints = adds_offset ? HINT_INTERIOR : 0;
    result.points_to = 0;
    if ((left.points_to || right.points_to) && may_keep_address(code)) {
        result.points_to = unite(domain, left.points_to, right.points_to);
    }
    result = truncated(domain, normalised(result), width);
    if (flags) {
        *flags = flags_of(code, width, left, right, result);
        if ((left.hints & HINT_LIKELY) && (is_known(right) || (right.hints & HINT_LIKELY))) {
            flags->hints = HINT_LIKELY | likely_flags(domain, code, width, right);
        }
    }
    return result;
}

static bool are_known_in_one_space(Value left, Value right) {
    return left.space == right.space && is_known(left) && is_known(right);
}

/* `test rax, rax` */
static bool is_test_for_null(OpCode code, Value left, Value right) {
    return code == OP_AND && are_known_in_one_space(left, right);
}

static bool is_offset(OpCode code, Value address, Value operand) {
    if (operand.space != SPACE_NUMBER) {
        return false;
    }
    bool aligns_stack = address.space == SPACE_STACK && (code == OP_AND || code == OP_OR);
    return code == OP_ADD || code == OP_SUB || aligns_stack;
}

static Value unknown_from_address(Domain *domain, Value address, Value operand) {
    Value result = unknown_from(domain, address, operand);
    if (address.space == SPACE_IMAGE && !result.points_to) {
        const Segment *segment = segment_at(domain->program, address.bits);
        if (segment && !segment->is_writable) {
            result.hints = HINT_IN_CONSTANTS;
        }
    }
    return result;
}

static Value address_result(Domain *domain, OpCode code, Value address, Value operand) {
    Value result = address;
    result.is_answer |= operand.is_answer;
    result.hints = 0;
    if (is_test_for_null(code, address, operand)) {
        return result;
    }
    if (!is_offset(code, address, operand)) {
        return unknown_from_address(domain, address, operand);
    }
    if (is_known(address) && is_known(operand)) {
        result.bits = calculate_bits(code, 8, number(address.bits), operand).bits;
        if (address.space == SPACE_PAGE) {
            result.space = SPACE_IMAGE;
        }
        return result;
    }
    if (is_on_stack(address)) {
        u8 source = (u8)max_int(address.source, operand.source);
        return (Value){.bits = address.bits, .space = SPACE_STACK_AREA, .source = source};
    }
    return unknown_from_address(domain, address, operand);
}

static Value calculate_on_address(Domain *domain, OpCode code, int width, Value left, Value right,
                                  Value *flags) {
    Value result = address_result(domain, code, left, right);
    if (flags) {
        *flags = unknown_flags(left, right, result);
        /* An address is not NULL, nor any other small number, nor one in another space. */
        bool is_comparison = code == OP_SUB && is_known(left) && is_known(right);
        if (is_comparison || is_test_for_null(code, left, right)) {
            set_flag(flags, FLAG_ZERO, false);
        }
    }
    return truncated(domain, result, width);
}

Value calculate(Domain *domain, OpCode code, int width, Value left, Value right, Value *flags) {
    if (code == OP_SUB && are_known_in_one_space(left, right)) { /* the distance is a number */
        left.space = SPACE_NUMBER;
        right.space = SPACE_NUMBER;
    }
    if (left.space == SPACE_NUMBER && right.space == SPACE_NUMBER) {
        return calculate_on_numbers(domain, code, width, left, right, flags);
    }
    if (left.space == SPACE_NUMBER && code != OP_SUB) {
        return calculate_on_address(domain, code, width, right, left, flags);
    }
    return calculate_on_address(domain, code, width, left, right, flags);
}

Value join_values(Domain *domain, Value left, Value right, int choice, bool widen) {
    Value joined = left;
    joined.is_answer |= right.is_answer;
    raise_source(&joined, right.source);
    if (left.space == right.space && left.bits == right.bits && left.known == right.known) {
        joined.hints = left.hints == right.hints ? left.hints : 0;
        joined.points_to = unite(domain, left.points_to, right.points_to);
        /* They may be places in two tables, whose contents then tell which path was taken. */
        if (joined.hints & HINT_IN_CONSTANTS) {
            raise_source(&joined, choice);
        }
        return joined;
    }
    joined.hints = 0;
    u64 known_in_both = left.known & right.known;
    u64 differing = left.bits ^ right.bits;
    bool reveals_choice = is_known(left) || is_known(right) || (differing & known_in_both);
    if (reveals_choice) {
        raise_source(&joined, joined.is_answer ? FROM_CPU : choice);
    }

    if (is_on_stack(left) && is_on_stack(right)) {
        /* Under widening the bound must not keep falling. */
        bool keeps_bound = widen && left.space == SPACE_STACK_AREA;
        joined.bits = keeps_bound ? left.bits : min_u64(left.bits, right.bits);
        joined.known = 0;
        joined.space = SPACE_STACK_AREA;
        return joined;
    }
    joined.points_to = unite(domain, points_to_of(domain, left), points_to_of(domain, right));
    bool are_numbers = left.space == SPACE_NUMBER && right.space == SPACE_NUMBER;
    joined.known = are_numbers ? known_in_both & ~differing : 0;
    if (widen && !joined.is_answer && joined.known != left.known) {
        joined.known = 0;
    }
    joined.bits &= joined.known;
    joined.space = SPACE_NUMBER;
    return joined;
}
