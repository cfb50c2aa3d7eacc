/* The sweep's second pass: what each node refers to, and what its instructions need. */
#include "program/reading.h"
#include "program/references.h"
#include "program/sweep.h"

static bool is_recent_edge(const Program *program, u32 from, Edge edge) {
    size_t count = program->out_edges.count;
    size_t window = min_u64(count - program->first_out_edge.items[from], DUPLICATE_EDGE_WINDOW);
    for (size_t age = 1; age <= window; age++) {
        if (same_edges(program->out_edges.items[count - age], edge)) {
            return true;
        }
    }
    return false;
}

static void add_edge(Program *program, u32 from, u64 address, EdgeKind kind) {
    u32 to = node_at(program, address);
    if (to == NO_NODE || to == from) {
        return;
    }
    if (kind == EDGE_JUMP && address == node_start(program, to)) {
        program->nodes.items[to].is_jumped_to = true;
    }
    Edge edge = {.kind = kind, .node = to};
    if (!is_recent_edge(program, from, edge)) {
        PUSH(program->allocator, program->out_edges, edge);
    }
}

/* Gives the index of the set in `trait_sets`, where each stands once. */
static u32 intern_traits(Program *program, Traits traits) {
    u64 hash = (traits.words[0] ^ (traits.words[1] * HASH_MULTIPLIER)) >> 1;
    const u32 *found = map_find(&program->trait_set_of_hash, hash);
    while (found) {
        if (memcmp(&program->trait_sets.items[*found], &traits, sizeof traits) == 0) {
            return *found;
        }
        hash++;
        found = map_find(&program->trait_set_of_hash, hash);
    }
    u32 index = (u32)program->trait_sets.count;
    PUSH(program->allocator, program->trait_sets, traits);
    map_set(program->allocator, &program->trait_set_of_hash, hash, index);
    return index;
}

/* A load from a slot of the loader's stands for what the slot points to. */
static void add_reference(Program *program, u32 node, Reference reference) {
    const Pointer *pointer =
        reference.kind == EDGE_LOAD ? pointer_at(program, reference.address) : NULL;
    if (pointer && pointer->kind == POINTS_TO_IMPORT) {
        const Import *import = &program->imports.items[pointer->target];
        program->nodes.items[node].asks |= import->asks;
        program->nodes.items[node].asks_page_size |= import->tells_page_size;
    } else if (pointer && pointer->is_linkage) {
        EdgeKind kind = code_left(program, pointer->target) ? EDGE_CALL : EDGE_ADDRESS;
        add_edge(program, node, pointer->target, kind);
    } else {
        add_edge(program, node, reference.address, reference.kind);
    }
}

/* Gives the reading of a node, less any padding that the unwind table leaves out, and its range. */
static Reading reading_of(Program *program, u32 node, Range *range) {
    u64 start = node_start(program, node);
    u64 size = code_left(program, start);
    *range = (Range){start, start + min_u64(node_size(program, node), size)};
    if (node_of(program, node)->is_listed) {
        const Range *listed = range_at(&program->listed, start);
        range->stop = min_u64(range->stop, listed->stop);
        Reading earlier = program->readings[listed - program->listed.items];
        /* An instruction may have been invalid only because the function's end cut it short. */
        bool is_whole = range->start == listed->start && range->stop == listed->stop;
        if (is_whole && !has_trait(earlier.traits, TRAIT_INVALID)) {
            return earlier;
        }
    }
    return read_stretch(program, *range, size);
}

/* The import that a function only jumps to, or NULL. */
static const Import *import_of_stub(Program *program, u32 node) {
    bool may_be_stub = node_size(program, node) <= MAX_STUB_BYTES;
    return may_be_stub ? import_behind_stub(program, node_start(program, node)) : NULL;
}

static void read_function(Program *program, u32 node) {
    size_t kept_mentions = program->mentions.count;
    Range range;
    Reading reading = reading_of(program, node, &range);
    for (u32 index = 0; index < reading.mention_count; index++) {
        Mention mention = program->mentions.items[reading.first_mention + index];
        Reference reference = {program->base + mention.offset, mention.kind};
        if (!in_range(range, reference.address)) {
            add_reference(program, node, reference);
        }
    }
    program->mentions.count = kept_mentions;
    if (reading.runs_off_end && code_left(program, range.stop)) {
        add_edge(program, node, range.stop, EDGE_JUMP);
    }
    Node *function = &program->nodes.items[node];
    const Import *import = import_of_stub(program, node);
    function->may_be_stub = import != NULL;
    function->returns = reading.returns && !(import && import->never_returns);
    function->runs_off_end = reading.runs_off_end;
    function->asks |= has_trait(reading.traits, TRAIT_PROBE);
    function->traits = intern_traits(program, reading.traits);
}

static void read_object(Program *program, u32 node) {
    u64 stop = node_start(program, node + 1);
    const Pointer *pointer = pointers_from(program, node_start(program, node));
    for (; pointer->slot < stop; pointer++) {
        if (pointer->kind != POINTS_TO_IMPORT) {
            add_edge(program, node, pointer->target, EDGE_ADDRESS);
        }
    }
    if (node_of(program, node)->is_field) {
        return;
    }
    u32 fields_stop = end_of_fields(program, node);
    for (u32 next = node + 1; next < fields_stop; next++) {
        add_edge(program, node, node_start(program, next), EDGE_FIELD);
    }
}

/* A counting sort of the edges by their targets. Each count starts two entries late: summing
 * moves it one forward, and filling in the edges moves it the other. */
static void reverse_edges(Program *program) {
    size_t entries = program->nodes.count + 2;
    program->first_in_edge = allocate(program->allocator, entries, sizeof(u32));
    program->in_edges = allocate_table(program->allocator, program->out_edges.count, sizeof(Edge));
    u32 *first = program->first_in_edge;
    for (size_t index = 0; index < program->out_edges.count; index++) {
        first[program->out_edges.items[index].node + 2]++;
    }
    for (size_t entry = 2; entry < entries; entry++) {
        first[entry] += first[entry - 1];
    }
    for (u32 from = 0; from < node_count(program); from++) {
        Edges edges = edges_from(program, from);
        for (u32 index = 0; index < edges.count; index++) {
            Edge edge = edges.items[index];
            program->in_edges[first[edge.node + 1]] = (Edge){.kind = edge.kind, .node = from};
            first[edge.node + 1]++;
        }
    }
}

/* A function also returns if one that it jumps to does. */
static void spread_returns(Program *program) {
    for (u32 node = 0; node < node_count(program); node++) {
        if (node_of(program, node)->returns) {
            PUSH(program->allocator, program->worklist, node);
        }
    }
    while (program->worklist.count) {
        Edges edges = edges_to(program, pop_index(&program->worklist));
        for (u32 index = 0; index < edges.count; index++) {
            Edge edge = edges.items[index];
            if (edge.kind == EDGE_JUMP && !node_of(program, edge.node)->returns) {
                program->nodes.items[edge.node].returns = true;
                PUSH(program->allocator, program->worklist, edge.node);
            }
        }
    }
}

void find_edges(Program *program) {
    intern_traits(program, NO_TRAITS); /* as set 0, which every data object has */
    for (u32 node = 0; node < node_count(program); node++) {
        PUSH(program->allocator, program->first_out_edge, (u32)program->out_edges.count);
        if (node_of(program, node)->is_code) {
            read_function(program, node);
        } else {
            read_object(program, node);
        }
    }
    PUSH(program->allocator, program->first_out_edge, (u32)program->out_edges.count);
    reverse_edges(program);
    spread_returns(program);
}
