/* A binary's memory, cut into functions and data objects, and what refers to what. */
#ifndef CPUGATE_PROGRAM_H
#define CPUGATE_PROGRAM_H

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "instruction.h"

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, room;                                                                        \
    }
#define PUSH(program, array, ...)                                                                  \
    ((array).count == (array).room                                                                 \
         ? (void)((array).items =                                                                  \
                      grow(program, (array).items, &(array).room, sizeof *(array).items))          \
         : (void)0,                                                                                \
     (array).items[(array).count] = (__VA_ARGS__), (array).count++)
#define NO_NODE UINT32_MAX

typedef ARRAY(u32) Numbers;
typedef struct {
    u64 *keys;
    u32 *values;
    size_t count, room;
} Map;

typedef struct {
    u64 address, size, filled;
    const u8 *bytes;
    bool is_writable;
} Segment;
typedef struct {
    u64 start, stop;
} Range;

/* What the loader leaves in a slot. image.py has the same numbers. */
enum { POINTS_HERE, POINTS_TO_IMPORT, POINTS_BY_RESOLVER };
typedef struct {
    u64 slot, target;
    u8 kind;
    bool is_linkage;
} Pointer;

/* What an imported function does. imports.py has the same numbers, and the names. */
typedef enum {
    IMPORT_PLAIN,
    IMPORT_FOREIGN,
    IMPORT_TELLS,
    IMPORT_FAILS,
    IMPORT_EXITS,
    IMPORT_MAY_FAIL,
    IMPORT_REGISTERS,
    IMPORT_DEFINES_MODULE,
    IMPORT_GETENV,
    IMPORT_GETAUXVAL,
    IMPORT_AUX_INFO,
    IMPORT_SYSCTL,
    IMPORT_PROCESSOR_FEATURE,
    IMPORT_ONCE,
    IMPORT_WINDOWS_ONCE,
    IMPORT_GUARD,
    IMPORT_NO_EFFECT,
    IMPORT_AT_EXIT,
    IMPORT_SIGNAL,
    IMPORT_SETJMP,
    IMPORT_MEMSET,
    IMPORT_MEMCPY,
    IMPORT_MEMCMP,
    IMPORT_STRCMP,
    IMPORT_STRNCMP,
    IMPORT_ALLOCATES,
    IMPORT_STARTS_MAIN,
    IMPORT_KINDS,
} ImportKind;

/* The form of an x86 instruction, as iced-x86 describes it: see x86.py. */
enum {
    REG_GENERAL = 1,
    REG_VECTOR = 2,
    RM_GENERAL = 4,
    RM_VECTOR = 8,
    VVVV_GENERAL = 16,
    VVVV_VECTOR = 32,
    ROLE_FLAGS = 64,
    ROLE_FLOW = 128, /* it transfers control, or is padding */
};
typedef struct {
    Traits traits;
    u32 reads, writes, also_writes, memory_size;
} Form;
typedef struct {
    u32 mask, value;
    Traits traits;
} Encoding;

/* A function or a data object. It ends where the next one starts. */
typedef struct {
    u32 start;  /* from the program's base */
    u32 traits; /* an index into `trait_sets` */
    bool is_code : 1;
    bool is_listed : 1;  /* the unwind table covers it */
    bool is_entered : 1; /* it is called, exported or pointed to */
    bool is_field : 1;   /* only loads and stores name it, so it may belong to the object before */
    bool is_writable : 1;
    bool is_jumped_to : 1;
    bool runs_off : 1; /* its last instruction is no transfer, as a table's last word is none */
    bool returns : 1;
    bool asks : 1; /* it asks the CPU or the system itself */
} Node;

enum { EDGE_CALL, EDGE_JUMP, EDGE_ADDRESS, EDGE_LOAD, EDGE_STORE, EDGE_FIELD, EDGE_BITS = 3 };

typedef struct Program Program;
struct Program {
    jmp_buf *on_failure;               /* taken when memory runs out, or `describe` fails */
    bool is_arm, is_windows, is_fixed; /* fixed: plain numbers may be addresses */
    bool is_sweeping; /* x86 instructions that name no address need no translation */
    u64 base, span, instruction_count;
    ARRAY(Segment) segments;
    ARRAY(Range) code, listed;
    ARRAY(Pointer) pointers; /* by slot */
    ARRAY(u8) imports;
    ARRAY(u64) entries, boundaries;

    bool (*describe)(void *context, u32 key, const u8 *bytes, int size, Form *form);
    void *describe_context;
    Map form_of_key;
    struct {
        u32 key, index;
    } recent_forms[4096]; /* keys plus one */
    ARRAY(Form) forms;
    ARRAY(Encoding) encodings; /* grouped by their top byte */
    u32 first_encoding[257];

    ARRAY(Node) nodes; /* by address, with one more that marks the end */
    u32 *node_of_page;
    ARRAY(Traits) trait_sets;
    Map trait_set_of_hash;
    /* Each edge is a node and a kind. Those of node n lie from first[n] to first[n + 1]. */
    Numbers edges, first_edge;
    u32 *sources, *first_source;
    u8 *marks[4]; /* one bit for each address */
};
enum { MARK_DECODED, MARK_LEADER, MARK_TAKEN, MARK_ACCESSED };

/* containers.c */
void *allocate(Program *, size_t count, size_t size);
void *grow(Program *, void *items, size_t *room, size_t size);
u32 *map_find(const Map *, u64 key);
void map_add(Program *, Map *, u64 key, u32 value);
void map_free(Map *);

/* program.c */
const Segment *segment_at(const Program *, u64 address);
u64 code_left(const Program *, u64 address);
const Pointer *pointers_from(const Program *, u64 slot);
const Pointer *pointer_at(const Program *, u64 slot);
u32 node_at(const Program *, u64 address);
int import_behind(Program *, u64 address);
void decode(Program *, u64 address, Instruction *);
void decode_bytes(Program *, const u8 *bytes, u64 size, u64 address, Instruction *);
void free_program(Program *);

/* sweep.c, x86.c, arm.c */
void sweep(Program *);
void decode_x86(Program *, const u8 *bytes, u64 size, u64 address, Instruction *);
void decode_arm(const Program *, u32 word, u64 address, Instruction *);

static inline u64 node_start(const Program *p, u32 node) {
    return p->base + p->nodes.items[node].start;
}
static inline u64 node_size(const Program *p, u32 node) {
    return node_start(p, node + 1) - node_start(p, node);
}
static inline bool in_image(const Program *p, u64 address) { return address - p->base < p->span; }

static inline bool is_marked(const Program *p, int kind, u64 address) {
    u64 at = address - p->base;
    return at < p->span && p->marks[kind][at / 8] >> at % 8 & 1;
}

static inline void set_mark(Program *p, int kind, u64 address, bool on) {
    u64 at = address - p->base;
    if (at >= p->span) return;
    u8 *byte = &p->marks[kind][at / 8];
    *byte = (u8)((*byte & ~(1 << at % 8)) | on << at % 8);
}

/* Code that no unwind entry covers may be data, unless it is entered and all of it decodes. */
static inline bool is_function(const Program *p, u32 node) {
    const Node *own = &p->nodes.items[node];
    return own->is_code &&
           (own->is_listed || ((own->is_entered || own->is_jumped_to) &&
                               !has_trait(p->trait_sets.items[own->traits], TRAIT_INVALID)));
}

static inline bool import_asks(int kind) {
    return kind == IMPORT_TELLS || (kind >= IMPORT_GETAUXVAL && kind <= IMPORT_PROCESSOR_FEATURE);
}

static inline bool import_ends(int kind) { return kind == IMPORT_FAILS || kind == IMPORT_EXITS; }

#endif
