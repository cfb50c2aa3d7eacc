/* A binary's memory, cut into functions and data objects, and what refers to what.
 *
 * None of it depends on the target, so one program serves every evaluation. Any address is safe to
 * ask about.
 */
#ifndef CPUGATE_PROGRAM_PROGRAM_H
#define CPUGATE_PROGRAM_PROGRAM_H

#include "arch/architecture.h"

typedef struct {
    u64 address;
    u64 size;
    u64 file_size; /* of `bytes`; zeros fill the rest */
    const u8 *bytes;
    bool is_writable;
} Segment;

typedef struct {
    u64 start;
    u64 stop;
} Range;
typedef ARRAY(Range) Ranges;

static inline bool in_range(Range range, u64 address) {
    return address >= range.start && address < range.stop;
}

typedef enum {
    POINTS_HERE,        /* the target is an address in the file */
    POINTS_TO_IMPORT,   /* the target is an index into `imports` */
    POINTS_BY_RESOLVER, /* the target is an ifunc resolver, whose result the slot gets */
} PointerKind;

/* What the loader leaves in a slot of eight bytes. */
typedef struct {
    u64 slot;
    u64 target;
    u8 kind;
    bool is_linkage; /* only the loader writes the slot, as in the global offset table */
} Pointer;

typedef struct {
    u8 model;  /* an index into IMPORT_MODELS */
    bool asks; /* its result tells of the CPU */
    bool tells_page_size;
    bool never_returns;
    bool is_pointed_into; /* by the file's own data, at an offset that is not kept */
} Import;

#define NO_NODE UINT32_MAX

/* A function or a data object. It ends where the next one starts. */
typedef struct {
    u32 start;  /* from the program's base */
    u32 traits; /* of all its instructions, as an index into `trait_sets` */

    /* Set by nodes.c, which finds the node. */
    bool is_code : 1;
    bool is_listed : 1;  /* the unwind table covers it */
    bool is_entered : 1; /* it is called, exported or pointed to */
    bool is_field : 1;   /* only loads and stores name it, so it may belong to the object before */
    bool is_writable : 1;

    /* Set by edges.c, which reads the node. */
    bool is_jumped_to : 1;
    bool runs_off_end : 1; /* its last instruction is no transfer, which suggests a table */
    bool returns : 1;
    bool may_be_stub : 1; /* of an import. A sweep does not see what else it does to registers */
    bool asks : 1;        /* it asks the CPU or the system itself */
    bool asks_page_size : 1;
} Node;

typedef enum {
    EDGE_CALL,
    EDGE_JUMP,
    EDGE_ADDRESS, /* code takes the address, or data holds it */
    EDGE_LOAD,
    EDGE_STORE,
    EDGE_FIELD, /* from an object to what may be a field of it */
} EdgeKind;

typedef struct {
    u32 kind : 3;
    u32 node : 29; /* at the other end */
} Edge;

typedef struct {
    const Edge *items;
    u32 count;
} Edges;

/* An address that an instruction names. */
typedef struct {
    u32 offset; /* from the program's base */
    u8 kind;    /* of the edge that it makes */
    bool is_conditional;
} Mention;

/* What a stretch of code holds. */
typedef struct {
    Traits traits;
    u32 first_mention;
    u32 mention_count;
    bool returns;
    bool runs_off_end;
} Reading;

/* Bitmaps with a bit for each address. */
typedef enum {
    MARK_TAKEN,    /* something takes or holds this address */
    MARK_ACCESSED, /* something loads from it, or stores to it */
    /* These two are scratch space, which whoever sets them clears again. */
    MARK_DECODED, /* an instruction starts here */
    MARK_START,   /* a node or a basic block starts here */
    MARK_COUNT,
} Mark;

/* `node_at` starts from an index with an entry for each stretch of 2^8 bytes. */
enum {
    NODE_INDEX_SHIFT = 8
};

typedef struct {
    /* What Python gives. */
    Allocator *allocator;
    const Architecture *architecture;
    const CallingConvention *convention;
    LiftContext lift_context;
    bool is_windows;
    bool is_fixed; /* it is never relocated, so plain numbers may be addresses */
    u64 base;
    u64 span;
    ARRAY(Segment) segments;
    Ranges code;
    Ranges listed;           /* the functions of the unwind table */
    ARRAY(Pointer) pointers; /* by slot, with one more that lies beyond every address */
    ARRAY(Import) imports;
    Traits prerequisites[TRAIT_COUNT]; /* of each feature: what every CPU that has it has too */
    Addresses entries;                 /* where functions are known to start */
    Addresses boundaries;              /* where sections and objects are known to start */

    /* What the first pass of `sweep` keeps for the second. */
    Reading *readings; /* one for each of `listed` */
    ARRAY(Mention) mentions;

    /* What `sweep` finds. */
    ARRAY(Node) nodes; /* by address, with one more that marks the end */
    u32 *node_index;
    ARRAY(Traits) trait_sets;
    Map trait_set_of_hash;
    ARRAY(Edge) out_edges; /* those of a node start at its entry in `first_out_edge` */
    Indices first_out_edge;
    Edge *in_edges; /* likewise */
    u32 *first_in_edge;
    u8 *marks[MARK_COUNT];
    Indices worklist;
} Program;

/* Each gives NULL, or NO_NODE, if there is nothing at the address. */
const Segment *segment_at(const Program *program, u64 address);
const Range *range_at(const Ranges *ranges, u64 address);
const Pointer *pointer_at(const Program *program, u64 slot);
u32 node_at(const Program *program, u64 address);
u32 node_starting_at(const Program *program, u64 address);

/* The first pointer at or after `slot`. */
const Pointer *pointers_from(const Program *program, u64 slot);

/* How many bytes of code follow an address without a gap; 0 if it is not code. */
u64 code_left(const Program *program, u64 address);

/* The address must be code. */
const u8 *code_bytes(const Program *program, u64 address);

void lift_at(Program *program, u64 address, Instruction *out);

/* The slot through which the linker's stub at `address` jumps; NULL if it is no such stub. */
const Pointer *pointer_behind_stub(Program *program, u64 address);

/* Likewise the import, if the slot is one's. */
const Import *import_behind_stub(Program *program, u64 address);

/* Whether the rest of the file names a function, but for the function's own cold parts. */
bool is_referred_to(const Program *program, u32 node);

void free_program(Program *program);

static inline void lift_bytes(Program *program, const u8 *bytes, u64 size, u64 address,
                              Instruction *out) {
    lift(program->architecture, &program->lift_context, bytes, size, address, out);
}

static inline bool in_image(const Program *program, u64 address) {
    return address - program->base < program->span;
}

static inline size_t pointer_count(const Program *program) {
    return program->pointers.count - 1;
}

static inline u32 node_count(const Program *program) {
    return (u32)program->nodes.count - 1;
}

static inline const Node *node_of(const Program *program, u32 node) {
    return &program->nodes.items[node];
}

static inline u64 node_start(const Program *program, u32 node) {
    return program->base + node_of(program, node)->start;
}

static inline u64 node_size(const Program *program, u32 node) {
    return node_start(program, node + 1) - node_start(program, node);
}

static inline Traits node_traits(const Program *program, u32 node) {
    return program->trait_sets.items[node_of(program, node)->traits];
}

/* Code that no unwind entry covers may be data, unless it is entered and all of it decodes. */
static inline bool is_function(const Program *program, u32 node) {
    const Node *found = node_of(program, node);
    if (!found->is_code) {
        return false;
    }
    if (found->is_listed) {
        return true;
    }
    return (found->is_entered || found->is_jumped_to) &&
           !has_trait(node_traits(program, node), TRAIT_INVALID);
}

/* The node after an object and all that may be its fields. */
static inline u32 end_of_fields(const Program *program, u32 object) {
    u32 stop = object + 1;
    while (node_of(program, stop)->is_field) {
        stop++;
    }
    return stop;
}

static inline Edges edges_from(const Program *program, u32 node) {
    u32 first = program->first_out_edge.items[node];
    u32 count = program->first_out_edge.items[node + 1] - first;
    return (Edges){count ? &program->out_edges.items[first] : NULL, count};
}

static inline Edges edges_to(const Program *program, u32 node) {
    u32 first = program->first_in_edge[node];
    return (Edges){&program->in_edges[first], program->first_in_edge[node + 1] - first};
}

/* The one node that has edges to this one, or NO_NODE. They are in the order of their sources. */
static inline u32 sole_referrer(const Program *program, u32 node) {
    Edges edges = edges_to(program, node);
    bool is_sole = edges.count && edges.items[0].node == edges.items[edges.count - 1].node;
    return is_sole ? edges.items[0].node : NO_NODE;
}

static inline bool is_transfer(Edge edge) {
    return edge.kind == EDGE_CALL || edge.kind == EDGE_JUMP;
}

static inline bool same_edges(Edge left, Edge right) {
    return left.kind == right.kind && left.node == right.node;
}

static inline bool is_marked(const Program *program, Mark mark, u64 address) {
    u64 offset = address - program->base;
    return offset < program->span && has_bit(program->marks[mark][offset / 8], offset % 8);
}

static inline void set_mark(Program *program, Mark mark, u64 address) {
    u64 offset = address - program->base;
    if (offset < program->span) {
        program->marks[mark][offset / 8] |= (u8)(1 << (offset % 8));
    }
}

static inline void clear_mark(Program *program, Mark mark, u64 address) {
    u64 offset = address - program->base;
    if (offset < program->span) {
        program->marks[mark][offset / 8] &= (u8) ~(1 << (offset % 8));
    }
}

#endif
