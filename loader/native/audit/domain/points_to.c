#include "domain/points_to.h"

PointsTo points_to_of(const Domain *domain, Value value) {
    if (value.space != SPACE_IMAGE || (value.hints & HINT_STALE)) {
        return value.points_to;
    }
    const Program *program = domain->program;
    u32 node = node_at(program, value.bits);
    if (node == NO_NODE) {
        return 0;
    }
    bool is_remembered = domain->is_relevant(domain->context, node);
    if (node_of(program, node)->is_code) {
        is_remembered &= node_start(program, node) == value.bits;
    } else {
        is_remembered |= node_of(program, node)->is_writable;
    }
    return is_remembered ? node + 1 : 0;
}

static void insert_node(Domain *domain, NodeSet *set, u32 node) {
    u32 position = 0;
    while (position < set->count && set->nodes[position] < node) {
        position++;
    }
    if (position < set->count && set->nodes[position] == node) {
        return;
    }
    if (set->count == MAX_POINTEES) {
        domain->on_overflow(domain->context, node);
        return;
    }
    memmove(set->nodes + position + 1, set->nodes + position,
            (set->count - position) * sizeof *set->nodes);
    set->nodes[position] = node;
    set->count++;
}

static PointsTo intern_set(Domain *domain, const NodeSet *set) {
    u64 hash = 0;
    for (u32 index = 0; index < set->count; index++) {
        hash = ((hash + set->nodes[index] + 1) * HASH_MULTIPLIER) >> 1;
    }
    const u32 *found = map_find(&domain->set_of_hash, hash);
    while (found) {
        if (memcmp(&domain->sets.items[*found], set, sizeof *set) == 0) {
            return *found | POINTS_TO_SEVERAL;
        }
        hash++;
        found = map_find(&domain->set_of_hash, hash);
    }
    u32 index = (u32)domain->sets.count;
    PUSH(domain->program->allocator, domain->sets, *set);
    map_set(domain->program->allocator, &domain->set_of_hash, hash, index);
    return index | POINTS_TO_SEVERAL;
}

PointsTo unite(Domain *domain, PointsTo left, PointsTo right) {
    if (!left) {
        return right;
    }
    if (!right || left == right) {
        return left;
    }
    NodeSet set = pointees(domain, left);
    NodeSet more = pointees(domain, right);
    u32 count_before = set.count;
    for (u32 index = 0; index < more.count; index++) {
        insert_node(domain, &set, more.nodes[index]);
    }
    return set.count == count_before ? left : intern_set(domain, &set);
}

void free_domain(Domain *domain) {
    free(domain->sets.items);
    map_free(&domain->set_of_hash);
}
