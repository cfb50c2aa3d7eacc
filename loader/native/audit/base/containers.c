#include "base/containers.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "thresholds.h"

enum {
    FIRST_ARRAY_CAPACITY = 16,
    FIRST_MAP_CAPACITY = 256
};

NO_RETURN void fail(Allocator *allocator) {
    longjmp(*allocator->on_failure, 1);
}

void *allocate(Allocator *allocator, size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) {
        fail(allocator);
    }
    return memory;
}

void *allocate_table(Allocator *allocator, size_t count, size_t size) {
    void *memory = allocate(allocator, count, size);
#ifdef MADV_HUGEPAGE
    /* Huge pages save most page faults and misses of the TLB. A kernel that has none declines. */
    const uintptr_t huge_page = (uintptr_t)2 << 20;
    uintptr_t start = ((uintptr_t)memory + huge_page - 1) & ~(huge_page - 1);
    uintptr_t stop = ((uintptr_t)memory + count * size) & ~(huge_page - 1);
    if (start < stop) {
        madvise((void *)start, stop - start, MADV_HUGEPAGE);
    }
#endif
    return memory;
}

void *grow(Allocator *allocator, void *items, size_t *capacity, size_t size) {
    size_t wanted = *capacity ? *capacity + *capacity / 2 : FIRST_ARRAY_CAPACITY;
    if (wanted >= MAX_ARRAY_ITEMS) {
        fail(allocator);
    }
    void *memory = realloc(items, wanted * size);
    if (!memory) {
        fail(allocator);
    }
    *capacity = wanted;
    return memory;
}

void fill_indices(Allocator *allocator, Indices *indices, size_t count, u32 value) {
    indices->count = 0;
    while (indices->count < count) {
        PUSH(allocator, *indices, value);
    }
}

/* The bucket that holds the key, or else the empty one where it belongs. */
static size_t find_bucket(const Map *map, u64 key) {
    size_t mask = map->capacity - 1;
    size_t bucket = (size_t)((key * HASH_MULTIPLIER) >> 32) & mask;
    while (map->keys[bucket] && map->keys[bucket] != key + 1) {
        bucket = (bucket + 1) & mask;
    }
    return bucket;
}

u32 *map_find(const Map *map, u64 key) {
    if (!map->capacity) {
        return NULL;
    }
    size_t bucket = find_bucket(map, key);
    return map->keys[bucket] ? &map->values[bucket] : NULL;
}

static void grow_map(Allocator *allocator, Map *map) {
    Map larger = {.capacity = map->capacity ? 2 * map->capacity : FIRST_MAP_CAPACITY};
    larger.keys = allocate(allocator, larger.capacity, sizeof(u64) + sizeof(u32));
    larger.values = (u32 *)(larger.keys + larger.capacity);
    for (size_t bucket = 0; bucket < map->capacity; bucket++) {
        if (map->keys[bucket]) {
            map_set(allocator, &larger, map->keys[bucket] - 1, map->values[bucket]);
        }
    }
    free(map->keys);
    *map = larger;
}

void map_set(Allocator *allocator, Map *map, u64 key, u32 value) {
    if (2 * map->count >= map->capacity) {
        grow_map(allocator, map);
    }
    size_t bucket = find_bucket(map, key);
    if (!map->keys[bucket]) {
        map->count++;
    }
    map->keys[bucket] = key + 1;
    map->values[bucket] = value;
}

void map_free(Map *map) {
    free(map->keys);
    *map = (Map){0};
}
