/* What an instruction needs or shows: a set with one bit for each feature, and a few more. */
#ifndef CPUGATE_ARCH_TRAITS_H
#define CPUGATE_ARCH_TRAITS_H

#include "base/bits.h"

/* The engine knows these three by number. traits.py numbers the rest. */
enum {
    TRAIT_INVALID, /* the bytes are no instruction */
    TRAIT_PROBE,   /* it asks the CPU, as CPUID does */
    TRAIT_DENSE,   /* of a function: many of its instructions have traits, as in a kernel */
    TRAIT_COUNT = 128,
};

typedef struct {
    u64 words[2];
} Traits;

#define NO_TRAITS ((Traits){{0, 0}})

static inline bool has_trait(Traits traits, int trait) {
    return has_bit(traits.words[trait / 64], trait % 64);
}

static inline bool share_a_trait(Traits left, Traits right) {
    return (left.words[0] & right.words[0]) || (left.words[1] & right.words[1]);
}

static inline bool has_any_trait(Traits traits) {
    return traits.words[0] || traits.words[1];
}

static inline void add_traits(Traits *traits, Traits more) {
    traits->words[0] |= more.words[0];
    traits->words[1] |= more.words[1];
}

#endif
