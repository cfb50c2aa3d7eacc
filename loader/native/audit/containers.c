/* Growing arrays and a hash map. Running out of memory leaves through `on_failure`. */
#include "program.h"

void *allocate(Program *p, size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) longjmp(*p->on_failure, 1);
    return memory;
}

void *grow(Program *p, void *items, size_t *room, size_t size) {
    size_t wanted = *room ? *room + *room / 2 : 16;
    /* Indices have 32 bits, less three for an edge's kind. */
    void *memory = wanted < (size_t)1 << 29 ? realloc(items, wanted * size) : NULL;
    if (!memory) longjmp(*p->on_failure, 1);
    *room = wanted;
    return memory;
}

/* Keys are stored plus one, so that 0 marks an empty place. */
static size_t place_of(const Map *map, u64 key) {
    size_t at = (size_t)(key * 0x9E3779B97F4A7C15u >> 32) & (map->room - 1);
    while (map->keys[at] && map->keys[at] != key + 1) at = (at + 1) & (map->room - 1);
    return at;
}

u32 *map_find(const Map *map, u64 key) {
    if (!map->room) return NULL;
    size_t at = place_of(map, key);
    return map->keys[at] ? &map->values[at] : NULL;
}

void map_add(Program *p, Map *map, u64 key, u32 value) {
    if (2 * map->count >= map->room) {
        Map larger = {.room = map->room ? 2 * map->room : 256};
        larger.keys = allocate(p, larger.room, sizeof(u64) + sizeof(u32));
        larger.values = (u32 *)(larger.keys + larger.room);
        for (size_t at = 0; at < map->room; at++)
            if (map->keys[at]) map_add(p, &larger, map->keys[at] - 1, map->values[at]);
        free(map->keys);
        *map = larger;
    }
    size_t at = place_of(map, key);
    map->count += !map->keys[at];
    map->keys[at] = key + 1, map->values[at] = value;
}

void map_free(Map *map) {
    free(map->keys);
    *map = (Map){0};
}
