/* Read all the code straight through, twice: to find where things start, then what each holds. */
#include "program.h"

/* While nodes are found, MARK_LEADER is on each address where one starts. */
enum { MARK_START = MARK_LEADER };

typedef struct {
    u64 address;
    int kind;
} Reference;
typedef struct {
    u64 held[REGISTER_COUNT]; /* the address that each register was last given */
    Reference found[MAX_OPS + 1];
    int count;
} References;

/* The addresses that an instruction names. AArch64 makes one from a page and an offset. */
static void find_references(const Program *p, const Instruction *in, References *r) {
    r->count = 0;
    for (const Op *op = in->ops; op < in->ops + in->count; op++) {
        u64 base = op->a < REGISTER_COUNT ? r->held[op->a] : 0, result = 0;
        u64 address = base + (u64)op->immediate;
        if (op->code == OP_ADDRESS)
            r->found[r->count++] = (Reference){(u64)op->immediate, EDGE_ADDRESS};
        else if (op->code == OP_PAGE)
            result = (u64)op->immediate + 1; /* plus one: page 0 is real */
        else if (op->code == OP_ADD && base && op->b == IMMEDIATE)
            r->found[r->count++] = (Reference){address - 1, EDGE_ADDRESS}, result = address;
        else if ((op->code == OP_LOAD || op->code == OP_STORE) && (base || op->a == ABSOLUTE))
            r->found[r->count++] =
                (Reference){address - !!base, op->code == OP_LOAD ? EDGE_LOAD : EDGE_STORE};
        /* An epilogue in the middle of a function restores x19 to x28, but not for what follows. */
        bool is_restored = op->code == OP_LOAD && op->a == 31 && op->to >= 19;
        if (p->is_arm && op->to < REGISTER_COUNT && op->code != OP_MIX_VECTOR && !is_restored)
            r->held[op->to] = result;
    }
    if (in->flow == FLOW_CALL && p->is_arm) memset(r->held, 0, 19 * sizeof *r->held);
    if (in->target)
        r->found[r->count++] =
            (Reference){in->target, in->flow == FLOW_CALL ? EDGE_CALL : EDGE_JUMP};
}

static const u8 *bytes_at(const Program *p, u64 address) {
    const Segment *segment = segment_at(p, address);
    return segment->bytes + (address - segment->address);
}

static const Range *listed_at(const Program *p, u64 address) {
    size_t low = 0, high = p->listed.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (address < p->listed.items[middle].start) high = middle;
        else if (address >= p->listed.items[middle].stop) low = middle + 1;
        else return &p->listed.items[middle];
    }
    return NULL;
}

static void note_references(Program *p, u64 start, u64 stop, bool is_listed) {
    const u8 *bytes = bytes_at(p, start);
    References r = {0};
    Instruction in;
    for (u64 at = start; at < stop; at += in.length) {
        decode_bytes(p, bytes + (at - start), stop - at, at, &in);
        set_mark(p, MARK_DECODED, at, true);
        find_references(p, &in, &r);
        for (const Reference *each = r.found; each < r.found + r.count; each++) {
            bool is_tail_call = each->kind == EDGE_JUMP && in.flow == FLOW_JUMP && is_listed &&
                                (each->address < start || each->address >= stop);
            if (each->kind == EDGE_CALL) PUSH(p, p->edges, (u32)(each->address - p->base));
            else if (each->kind == EDGE_ADDRESS) set_mark(p, MARK_TAKEN, each->address, true);
            else if (each->kind != EDGE_JUMP) set_mark(p, MARK_ACCESSED, each->address, true);
            else if (is_tail_call &&
                     (!listed_at(p, each->address) || import_behind(p, each->address) >= 0))
                PUSH(p, p->edges, (u32)(each->address - p->base));
        }
    }
}

static void read_code_once(Program *p) {
    const Range *function = p->listed.items, *last = function + p->listed.count;
    for (const Range *part = p->code.items; part < p->code.items + p->code.count; part++) {
        for (u64 at = part->start, stop; at < part->stop; at = stop) {
            while (function < last && function->stop <= at) function++;
            bool is_listed = function < last && function->start <= at;
            stop = function == last ? part->stop : is_listed ? function->stop : function->start;
            if (stop > part->stop) stop = part->stop;
            /* The padding after a function stays with it. */
            if (is_listed || at == part->start || stop - at >= 16)
                set_mark(p, MARK_START, at, true);
            note_references(p, at, stop, is_listed);
        }
        set_mark(p, MARK_START, part->stop, true);
    }
}

static void add_node(Program *p, u64 address) {
    const Segment *segment = segment_at(p, address);
    Node node = {.start = (u32)(address - p->base), .is_code = code_left(p, address) > 0};
    node.is_listed = node.is_code && listed_at(p, address);
    node.is_entered = is_marked(p, MARK_TAKEN, address);
    node.is_field = !node.is_code && !node.is_entered && !is_marked(p, MARK_START, address);
    node.is_writable = segment && segment->is_writable;
    PUSH(p, p->nodes, node);
}

static void find_nodes(Program *p) {
    read_code_once(p);
    for (size_t at = 0; at < p->entries.count; at++)
        PUSH(p, p->edges, (u32)(p->entries.items[at] - p->base));
    for (size_t at = 0; at < p->edges.count; at++) {
        /* Data that is read as code calls anywhere, even into the middle of an instruction. */
        u64 target = p->base + p->edges.items[at];
        if (is_marked(p, MARK_TAKEN, target) && is_marked(p, MARK_START, target)) continue;
        if (code_left(p, target) && (is_marked(p, MARK_DECODED, target) || !listed_at(p, target)))
            set_mark(p, MARK_START, target, true), set_mark(p, MARK_TAKEN, target, true);
    }
    p->edges.count = 0;
    for (size_t at = 0; at + 1 < p->pointers.count; at++)
        if (p->pointers.items[at].kind != POINTS_TO_IMPORT)
            set_mark(p, MARK_TAKEN, p->pointers.items[at].target, true);
    for (size_t at = 0; at < p->boundaries.count; at++)
        set_mark(p, MARK_START, p->boundaries.items[at], true);
    for (size_t at = 0; at < p->segments.count; at++)
        set_mark(p, MARK_START, p->segments.items[at].address, true);
    set_mark(p, MARK_START, p->base, true);

    for (u64 byte = 0; byte * 8 < p->span; byte++) {
        int bits =
            p->marks[MARK_START][byte] | p->marks[MARK_TAKEN][byte] | p->marks[MARK_ACCESSED][byte];
        for (u64 address = p->base + byte * 8; bits; bits >>= 1, address++) {
            /* Within a listed function, an address that is taken is a label or a table. */
            if (bits & 1 && (is_marked(p, MARK_START, address) || !listed_at(p, address)))
                add_node(p, address);
        }
    }
    PUSH(p, p->nodes, (Node){.start = (u32)p->span});

    u64 pages = (p->span >> 10) + 2;
    p->node_of_page = allocate(p, pages, sizeof(u32));
    u32 node = 0;
    for (u64 page = 0; page < pages; page++) {
        while (node + 2 < p->nodes.count && p->nodes.items[node + 1].start <= page << 10) node++;
        p->node_of_page[page] = node;
    }
    for (int kind = MARK_DECODED; kind <= MARK_LEADER; kind++) {
        free(p->marks[kind]);
        p->marks[kind] = NULL;
        p->marks[kind] = allocate(p, p->span / 8 + 1, 1);
    }
}

static void add_edge(Program *p, u32 from, u64 address, int kind) {
    u32 to = node_at(p, address), edge = to << EDGE_BITS | (u32)kind;
    if (to == NO_NODE || to == from) return;
    if (kind == EDGE_JUMP && address == node_start(p, to)) p->nodes.items[to].is_jumped_to = true;
    size_t first = p->first_edge.items[from];
    for (size_t at = p->edges.count; at > first && at + 8 > p->edges.count; at--)
        if (p->edges.items[at - 1] == edge) return;
    PUSH(p, p->edges, edge);
}

static u32 trait_set(Program *p, Traits traits) {
    for (u64 hash = (traits.words[0] ^ traits.words[1] * 0x9E3779B97F4A7C15u) >> 1;; hash++) {
        const u32 *found = map_find(&p->trait_set_of_hash, hash);
        if (found && !memcmp(&p->trait_sets.items[*found], &traits, sizeof traits)) return *found;
        if (found) continue;
        map_add(p, &p->trait_set_of_hash, hash, (u32)p->trait_sets.count);
        return (u32)PUSH(p, p->trait_sets, traits);
    }
}

static void read_function(Program *p, u32 index) {
    Node *node = &p->nodes.items[index];
    u64 start = node_start(p, index), size = code_left(p, start),
        stop = start + node_size(p, index);
    const Range *listed = node->is_listed ? listed_at(p, start) : NULL;
    if (listed && listed->stop < stop) stop = listed->stop;
    if (stop > start + size) stop = start + size;
    const u8 *bytes = bytes_at(p, start);
    References r = {0};
    Traits traits = {{0, 0}};
    Instruction in;
    int last_flow = FLOW_NEXT;
    for (u64 at = start; at < stop; at += in.length, p->instruction_count++) {
        decode_bytes(p, bytes + (at - start), size - (at - start), at, &in);
        if (in.is_padding) continue;
        add_traits(&traits, in.traits);
        last_flow = in.flow;
        node->returns |= in.flow == FLOW_RETURN || (in.flow == FLOW_JUMP && in.via != NONE);
        find_references(p, &in, &r);
        for (const Reference *each = r.found; each < r.found + r.count; each++) {
            if (each->address - start < stop - start) continue;
            const Pointer *pointer = each->kind == EDGE_LOAD ? pointer_at(p, each->address) : NULL;
            if (pointer && pointer->kind == POINTS_TO_IMPORT)
                node->asks |= import_asks(p->imports.items[pointer->target]);
            else if (pointer && pointer->is_linkage)
                add_edge(p, index, pointer->target,
                         code_left(p, pointer->target) ? EDGE_CALL : EDGE_ADDRESS);
            else add_edge(p, index, each->address, each->kind);
        }
    }
    if ((last_flow == FLOW_NEXT || last_flow == FLOW_BRANCH) && code_left(p, stop))
        add_edge(p, index, stop, EDGE_JUMP);
    if (node_size(p, index) <= 32 && import_ends(import_behind(p, start))) node->returns = false;
    node->runs_off = last_flow == FLOW_NEXT || last_flow == FLOW_BRANCH;
    node->asks |= has_trait(traits, TRAIT_PROBE);
    node->traits = trait_set(p, traits);
}

static void read_object(Program *p, u32 index) {
    u64 stop = node_start(p, index + 1);
    for (const Pointer *each = pointers_from(p, node_start(p, index)); each->slot < stop; each++)
        if (each->kind != POINTS_TO_IMPORT) add_edge(p, index, each->target, EDGE_ADDRESS);
    if (p->nodes.items[index].is_field) return;
    for (u32 next = index + 1; p->nodes.items[next].is_field; next++)
        add_edge(p, index, node_start(p, next), EDGE_FIELD);
}

static void reverse_edges(Program *p) {
    size_t count = p->nodes.count;
    p->first_source = allocate(p, count + 2, sizeof(u32));
    p->sources = allocate(p, p->edges.count, sizeof(u32));
    for (size_t at = 0; at < p->edges.count; at++)
        p->first_source[(p->edges.items[at] >> EDGE_BITS) + 2]++;
    for (size_t node = 2; node < count + 2; node++)
        p->first_source[node] += p->first_source[node - 1];
    for (u32 from = 0; from + 1 < count; from++)
        for (u32 at = p->first_edge.items[from]; at < p->first_edge.items[from + 1]; at++) {
            u32 edge = p->edges.items[at];
            p->sources[p->first_source[(edge >> EDGE_BITS) + 1]++] = from << EDGE_BITS | (edge & 7);
        }
}

/* A function also returns if one that it jumps to does. */
static void spread_returns(Program *p) {
    p->entries.count = 0;
    for (u32 node = 0; node < p->nodes.count; node++)
        if (p->nodes.items[node].returns) PUSH(p, p->entries, node);
    while (p->entries.count) {
        u64 node = p->entries.items[--p->entries.count];
        for (u32 at = p->first_source[node]; at < p->first_source[node + 1]; at++) {
            u32 source = p->sources[at] >> EDGE_BITS;
            if ((p->sources[at] & 7) != EDGE_JUMP || p->nodes.items[source].returns) continue;
            p->nodes.items[source].returns = true;
            PUSH(p, p->entries, source);
        }
    }
}

void sweep(Program *p) {
    for (int kind = 0; kind < 4; kind++) p->marks[kind] = allocate(p, p->span / 8 + 1, 1);
    p->is_sweeping = true;
    find_nodes(p);
    trait_set(p, (Traits){{0, 0}});
    for (u32 node = 0; node + 1 < p->nodes.count; node++) {
        PUSH(p, p->first_edge, (u32)p->edges.count);
        if (p->nodes.items[node].is_code) read_function(p, node);
        else read_object(p, node);
    }
    PUSH(p, p->first_edge, (u32)p->edges.count);
    p->is_sweeping = false;
    reverse_edges(p);
    spread_returns(p);
}
