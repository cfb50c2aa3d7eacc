/* Points-to sets. A value whose bits are lost still remembers the nodes that it may point into. */
#ifndef CPUGATE_DOMAIN_POINTS_TO_H
#define CPUGATE_DOMAIN_POINTS_TO_H

#include "domain/value.h"
#include "program/program.h"

typedef struct {
    u32 count;
    u32 nodes[MAX_POINTEES]; /* in order */
} NodeSet;

/* What operations on values need. The two callbacks are all that they know of the solver. */
typedef struct {
    const Program *program;
    void *context;
    /* Only pointers to such nodes, and to writable data, are remembered. */
    bool (*is_relevant)(void *context, u32 node);
    /* A set had no room for this node, so a pointer to it may now be anywhere. */
    void (*on_overflow)(void *context, u32 node);
    ARRAY(NodeSet) sets; /* each stands once */
    Map set_of_hash;
} Domain;

/* A PointsTo is one node plus one, or with this bit, an index into the domain's `sets`. */
#define POINTS_TO_SEVERAL 0x80000000u

static inline NodeSet pointees(const Domain *domain, PointsTo points_to) {
    if (points_to & POINTS_TO_SEVERAL) {
        return domain->sets.items[points_to & ~POINTS_TO_SEVERAL];
    }
    if (points_to) {
        return (NodeSet){.count = 1, .nodes = {points_to - 1}};
    }
    return (NodeSet){.count = 0};
}

/* Like `value.points_to`, but also for a known address. */
PointsTo points_to_of(const Domain *domain, Value value);

PointsTo unite(Domain *domain, PointsTo left, PointsTo right);
void free_domain(Domain *domain);

#endif
