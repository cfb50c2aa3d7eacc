/* The abstract value: 64 bits of which some are known, and where the others come from. */
#ifndef CPUGATE_DOMAIN_VALUE_H
#define CPUGATE_DOMAIN_VALUE_H

#include "base/bits.h"

/* Where a value's unknown bits come from. A later one is more likely to tell of the CPU, and a
 * value that is made from two gets the later. */
typedef enum {
    FROM_INPUT,     /* an entry point's arguments, or the C library */
    FROM_MEMORY,    /* the heap, or other memory that is not followed */
    FROM_ELSEWHERE, /* another library, or a variable that a check may have written */
    FROM_CPU,       /* an answer that the target does not give, such as its model */
} Source;

/* What a value's bits stand for. */
typedef enum {
    SPACE_NUMBER,
    SPACE_IMAGE, /* an address in the file */
    SPACE_PAGE,  /* the page of one, to which an offset is yet to be added */
    SPACE_STACK,
    SPACE_HEAP,       /* the number of an allocation, and an offset in it */
    SPACE_IMPORT,     /* an index into the program's imports, and an offset from that symbol */
    SPACE_VECTOR,     /* an offset among the vector registers */
    SPACE_STACK_AREA, /* an unknown place on the stack, at or above `bits` */
    SPACE_FIELD,      /* only as an access's address: the offset `bits` in an unknown object */
} Space;

/* Hints, which no result may depend on for being sound. */
enum {
    HINT_INTERIOR = 0x10,     /* a pointer plus a constant, as to an object within another */
    HINT_IN_CONSTANTS = 0x20, /* an unknown place in a read-only table */
    HINT_STALE = 0x40,        /* what a check may have left behind in a register */
    /* A result that is likely to mean success. Flags have their likely values in the low bits. */
    HINT_LIKELY = 0x80,
};

/* Names a set of nodes: see points_to.h. 0 is the empty set. */
typedef u32 PointsTo;

typedef struct {
    u64 bits;
    u64 known;          /* a mask of `bits` */
    PointsTo points_to; /* the nodes that an unknown value may point into, or through */
    u8 space;
    u8 source;
    u8 hints;
    bool is_answer; /* it depends on what the CPU answered */
} Value;

static inline Value number(u64 bits) {
    return (Value){.bits = bits, .known = ALL_BITS};
}

static inline Value unknown(int source) {
    return (Value){.source = (u8)source};
}

static inline Value address_in(Space space, u64 address) {
    return (Value){.bits = address, .known = ALL_BITS, .space = (u8)space};
}

static inline bool is_known(Value value) {
    return value.known == ALL_BITS;
}

static inline bool is_number(Value value) {
    return is_known(value) && value.space == SPACE_NUMBER;
}

static inline bool is_zero(Value value) {
    return is_number(value) && value.bits == 0;
}

/* The low byte is all that a function which returns `bool` sets. */
static inline bool has_known_low_byte(Value value) {
    return (value.known & 0xFF) == 0xFF;
}

static inline bool is_number_or_image(Value value) {
    return value.space == SPACE_NUMBER || value.space == SPACE_IMAGE;
}

/* In SPACE_HEAP the bits above these number the allocation, and in SPACE_IMPORT the import. */
enum {
    OFFSET_BITS = 32,
    ALLOCATION_BITS = 24 /* so that an address fits in a word's key */
};

/* The objects of solver/objects.h lie above all that a path allocates. */
#define FIRST_KEPT_ADDRESS ((u64)1 << (OFFSET_BITS + ALLOCATION_BITS))

static inline Value address_in_kept_object(u32 object, u64 offset) {
    return address_in(SPACE_HEAP, FIRST_KEPT_ADDRESS + ((u64)object << OFFSET_BITS) + offset);
}

static inline bool is_in_kept_object(Value value) {
    return value.space == SPACE_HEAP && value.bits >= FIRST_KEPT_ADDRESS;
}

/* Whether it means the same in every call, as the address of a local does not. */
static inline bool outlasts_call(Value value) {
    return is_number_or_image(value) || value.space == SPACE_IMPORT || is_in_kept_object(value);
}

static inline u64 object_of(Value address) {
    return address.bits >> OFFSET_BITS;
}

static inline u64 offset_in_object(u64 address) {
    return address & low_bits(OFFSET_BITS);
}

static inline bool is_start_of_allocation(Value value) {
    return value.space == SPACE_HEAP && offset_in_object(value.bits) == 0;
}

static inline bool is_on_stack(Value value) {
    return value.space == SPACE_STACK || value.space == SPACE_STACK_AREA;
}

static inline bool may_point_into_image(Value value) {
    return value.space == SPACE_IMAGE || value.points_to;
}

static inline bool tells_of_cpu(Value value) {
    return value.is_answer || value.source == FROM_CPU;
}

/* Of a register that may be an argument: not if a check has only left it behind. */
static inline bool passes_on_answer(Value value) {
    return tells_of_cpu(value) && !(value.hints & HINT_STALE);
}

static inline bool same_values(const Value *left, const Value *right) {
    return left->bits == right->bits && left->known == right->known &&
           left->points_to == right->points_to && left->space == right->space &&
           left->source == right->source && left->hints == right->hints &&
           left->is_answer == right->is_answer;
}

static inline void raise_source(Value *value, int source) {
    value->source = (u8)max_int(value->source, source);
}

static inline Value plus_offset(Value value, u64 offset) {
    bool lowers_bound = value.space == SPACE_STACK_AREA && (i64)offset < 0;
    if (is_known(value) || lowers_bound) {
        value.bits += offset;
    } else if (value.space == SPACE_NUMBER && offset) {
        value.bits = 0;
        value.known = 0;
    }
    return value;
}

#endif
