/* The condition flags, as a value whose low four bits may each be known. */
#ifndef CPUGATE_DOMAIN_FLAGS_H
#define CPUGATE_DOMAIN_FLAGS_H

#include "arch/instruction.h"
#include "domain/value.h"

typedef enum {
    DOES_NOT_HOLD,
    HOLDS,
    UNDECIDED
} Decision;

/* The flags that an operation on two numbers sets. */
Value flags_of(OpCode code, int width, Value left, Value right, Value result);

Decision decide(Value flags, int condition);

/* By the hint of flags that came from a likely result. */
Decision decide_if_likely(Value flags, int condition);

static inline bool is_bitwise(OpCode code) {
    return code == OP_AND || code == OP_OR || code == OP_XOR;
}

static inline Value unknown_flags(Value left, Value right, Value result) {
    bool is_answer = left.is_answer || right.is_answer;
    return (Value){.known = ~(u64)ALL_FLAGS, .source = result.source, .is_answer = is_answer};
}

/* Makes an unknown flag known. */
static inline void set_flag(Value *flags, u64 flag, bool is_set) {
    flags->known |= flag;
    if (is_set) {
        flags->bits |= flag;
    }
}

#endif
