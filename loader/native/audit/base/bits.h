/* Integer types, and arithmetic on bits. */
#ifndef CPUGATE_BASE_BITS_H
#define CPUGATE_BASE_BITS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t i64;

#define ALL_BITS (~(u64)0)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline u64 low_bits(int count) {
    if (count >= 64) {
        return ALL_BITS;
    }
    return ((u64)1 << count) - 1;
}

static inline bool has_bit(u64 bits, int number) {
    return (bits >> number) & 1;
}

/* The `count` bits of `bits` that start at bit `first`. */
static inline int bit_field(u64 bits, int first, int count) {
    return (int)((bits >> first) & low_bits(count));
}

static inline i64 sign_extend(u64 value, int bits) {
    u64 sign = (u64)1 << (bits - 1);
    return (i64)(((value & low_bits(bits)) ^ sign) - sign);
}

static inline u64 little_endian(const u8 *bytes, int size) {
    u64 value = 0;
    for (int index = 0; index < size; index++) {
        value |= (u64)bytes[index] << (8 * index);
    }
    return value;
}

static inline int min_int(int left, int right) {
    return left < right ? left : right;
}

static inline int max_int(int left, int right) {
    return left > right ? left : right;
}

static inline u64 min_u64(u64 left, u64 right) {
    return left < right ? left : right;
}

/* -1, 0 or 1, as qsort wants it. */
static inline int compare_u64(u64 left, u64 right) {
    if (left == right) {
        return 0;
    }
    return left < right ? -1 : 1;
}

#endif
