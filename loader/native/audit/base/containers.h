/* Growing arrays and a hash map. */
#ifndef CPUGATE_BASE_CONTAINERS_H
#define CPUGATE_BASE_CONTAINERS_H

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"

/* No allocation returns NULL: a failure jumps to `on_failure`. So all memory must hang on a
 * long-lived structure, which frees it, before the next allocation is made. */
typedef struct {
    jmp_buf *on_failure;
} Allocator;

#ifdef _MSC_VER
#define NO_RETURN __declspec(noreturn)
#else
#define NO_RETURN _Noreturn
#endif

NO_RETURN void fail(Allocator *allocator);

/* The memory is filled with zeros. */
void *allocate(Allocator *allocator, size_t count, size_t size);

/* The same, for a large array that is all used, and in no order. */
void *allocate_table(Allocator *allocator, size_t count, size_t size);

void *grow(Allocator *allocator, void *items, size_t *capacity, size_t size);

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* Appends an item. Pointers into the array are not valid afterwards. */
#define PUSH(allocator, array, ...)                                                                \
    do {                                                                                           \
        if ((array).count == (array).capacity) {                                                   \
            (array).items =                                                                        \
                grow(allocator, (array).items, &(array).capacity, sizeof *(array).items);          \
        }                                                                                          \
        (array).items[(array).count] = (__VA_ARGS__);                                              \
        (array).count++;                                                                           \
    } while (0)

#define LAST(array) ((array).items[(array).count - 1])

typedef ARRAY(u32) Indices;
typedef ARRAY(u64) Addresses;

static inline u32 pop_index(Indices *indices) {
    indices->count--;
    return indices->items[indices->count];
}

/* Makes the array `count` copies of `value`. */
void fill_indices(Allocator *allocator, Indices *indices, size_t count, u32 value);

/* 2^64 divided by the golden ratio. Multiplying by it spreads keys that lie close together. */
#define HASH_MULTIPLIER 0x9E3779B97F4A7C15u

typedef struct {
    u64 *keys; /* each plus one, so that 0 marks an empty bucket */
    u32 *values;
    size_t count;
    size_t capacity;
} Map;

/* NULL if the map lacks the key. */
u32 *map_find(const Map *map, u64 key);
void map_set(Allocator *allocator, Map *map, u64 key, u32 value);
void map_free(Map *map);

#endif
