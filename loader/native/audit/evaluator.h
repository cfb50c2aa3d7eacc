/* Abstract interpretation of a program, with one CPU's answers to its questions.
 *
 * Nothing runs. Values are partly known bits. A branch on known bits goes one way; any other goes
 * both, and lowers the certainty of what follows by how likely it is to be a check of the CPU.
 */
#ifndef CPUGATE_EVALUATOR_H
#define CPUGATE_EVALUATOR_H

#include "function.h"

/* How surely a place is reached. reach.py has the same numbers. */
typedef enum {
    UNREACHED,
    PRESUMED, /* past something that may be a check */
    INDIRECT, /* past the heap, which can hold a check only if an answer has leaked into it */
    REACHED,  /* past branches that have nothing to do with the CPU */
    CERTAIN,  /* on every path that does not fail */
    LEVEL_COUNT,
} Level;

/* Where a value's unknown bits come from. */
typedef enum { FROM_INPUT, FROM_MEMORY, FROM_ELSEWHERE, FROM_CPU } Source;

typedef enum {
    NUMBER,
    IMAGE,
    PAGE,
    STACK,
    HEAP,
    IMPORT,
    VECTOR,
    STACK_AREA, /* an unknown place at or above `bits` */
} Space;

enum { AT_LOAD, IN_CALL, PHASE_COUNT };
enum {
    IS_IN_CONSTANTS = 0x20, /* an unknown place in a read-only table */
    IS_STALE = 0x40,        /* an address that a check may have left behind in a register */
    HAS_GUESS = 0x80, /* a result that is likely to mean success; in the flags, the likely ones */
};

typedef struct {
    u64 bits, known;
    u32 origin; /* the nodes that an unknown value may point into, or through; 0 for none */
    u8 space, source, hint;
    bool is_answer; /* it depends on what the CPU answered */
} Value;

/* Eight aligned bytes of memory. The masks have a bit for each byte, `sources` two. */
typedef struct {
    u64 key, bits, known;
    u32 origin;
    u16 sources;
    u8 space, hint, written, answers;
} Word;

enum { MAX_WORDS = 200, MAX_DEPTH = 24, MAX_ARGUMENTS = 8, MAX_ORIGINS = 7 };

typedef struct State {
    struct State *next_free;
    u32 forks;                /* changes at each branch that is not decided */
    u32 regains[LEVEL_COUNT]; /* the block at which the path gets each higher level back */
    u32 count;
    u8 level;
    bool is_informed; /* the path has passed a check */
    bool has_checked; /* and it was in this function */
    bool catches_sigill, has_setjmp;
    Value registers[REGISTER_COUNT];
    Word words[MAX_WORDS]; /* by key: the stack, and what the path has written elsewhere */
} State;

/* What a function is known to be called with, when it is evaluated apart from its callers. */
typedef struct {
    Value arguments[MAX_ARGUMENTS];
} Arguments;

typedef struct {
    Function *function;
    u32 arguments, trail, spent;
    u32 readers, held; /* lists: the functions that read an object; the slots that got pointers */
    u8 level, phase, use_level, evaluations;
    u8 distance;      /* in calls, to something that asks the CPU or reads an answer */
    bool matters : 1; /* it may lead to a lacking instruction, or to a question */
    bool leads : 1;   /* the former */
    bool is_active : 1, is_queued : 1, is_deferred : 1, is_informed : 1, has_answers : 1;
    bool is_clobbered : 1, will_be_clobbered : 1, returns_answer : 1, is_called_apart : 1;
    bool has_met_orphans : 1, is_live : 1, is_evaluated : 1, makes_a_check : 1;
    bool is_probed : 1;       /* an object that a SIGILL probe would have set, had it got through */
    bool says_no : 1;         /* it returns 0, because of what the CPU answered */
    bool is_closed : 1;       /* a check leads to it, and no path does */
    bool is_on_the_way : 1;   /* by direct calls, to a lacking instruction that some path has met */
    bool is_skimmed_from : 1; /* an object that a skimmed function reads */
    bool is_too_costly : 1;
    bool has_any_arguments : 1; /* so one more caller of which nothing is known adds nothing */
    u8 skimmed_level;
} Progress;

typedef struct {
    u32 item, next;
} Link;
typedef struct {
    Word now, later;
    u8 source; /* of the choice between the two */
} Global;
typedef struct {
    u32 count, nodes[MAX_ORIGINS];
} Origins;
typedef struct {
    u64 bits, known;
} Answer;
typedef struct {
    u64 address;
    u32 trail;
    bool is_informed;
} Witness;
typedef struct {
    State *pending, *seen;
    u32 visits;
    bool is_repeated; /* some of `pending` has come round a loop */
} Visit;

typedef struct {
    u32 node, trail;
    u64 stack_top, first_step;
    size_t first_visit;
    u32 current, earliest; /* the block being run; no block before the second is pending */
    u8 level;
    bool has_open_check, may_stop, returns_data;
    bool may_test_result; /* of the call that it is making: a branch may follow, here or above */
    State *result;
} Frame;

typedef struct {
    Program *program;
    Traits lacking;
    Map answer_of_question;
    ARRAY(Answer) answers;
    bool has_hidden_checks; /* it may ask in a way that is not modelled, such as /proc/cpuinfo */
    const u8 *argument_registers;
    int argument_count, stack_register;
    u32 clobbered_by_calls;

    Progress *nodes;
    Builder builder;
    size_t built_bytes;
    Numbers built;
    ARRAY(Arguments) arguments;
    ARRAY(Link) links; /* readers, held slots and trails; index 0 ends a list */
    ARRAY(Origins) origins;
    Map origins_of_hash, global_of_address;
    ARRAY(Global) globals;
    Numbers changed_globals, clobbers, deferred, spreading, module_steps;
    struct {
        Numbers nodes;
        size_t done;
    } queues[PHASE_COUNT][LEVEL_COUNT];

    ARRAY(State *) states;
    State *free_states;
    State *unshadowed; /* while the untaken side of a check is looked at: the path that goes on */
    ARRAY(Visit) visits;
    Frame frames[MAX_DEPTH + 1];
    int depth, phase;
    u32 root, forks, allocations;
    bool is_in_jni_on_load;
    bool is_abandoned; /* the root being evaluated has cost too much, and is skimmed instead */
    u8 ceiling;        /* on the level of any use */
    u8 vague;          /* the source of a global whose writers are not all known */
    u64 steps, budget;
    u64 thorough_steps; /* after so many, only what bears on a check or a use is evaluated */

    bool asks, has_leaked, has_seen_a_check, is_exhausted;
    Witness witnesses[TRAIT_COUNT][PHASE_COUNT][LEVEL_COUNT];
} Evaluator;

/* values.c */
u32 origin_of(Evaluator *, Value);
Origins origin_nodes(const Evaluator *, u32 origin);
#define FOR_EACH_ORIGIN(node, e, origin)                                                           \
    for (Origins set_ = origin_nodes(e, origin); set_.count; set_.count = 0)                       \
        for (const u32 *node = set_.nodes; node < set_.nodes + set_.count; node++)
u32 unite_origins(Evaluator *, u32 a, u32 b);
Value blur(Evaluator *, Value a, Value b);
Value cut(const Evaluator *, Value, int width);
Value calculate(Evaluator *, int code, int width, Value a, Value b, Value *flags);
Value join_values(Evaluator *, Value a, Value b, int source, bool widen);
int decide(Value flags, int condition);

/* state.c */
State *new_state(Evaluator *);
State *copy_state(Evaluator *, const State *);
void release(Evaluator *, State *);
Value read_word(const Word *, int offset, int size);
void write_word(Word *, int offset, int size, Value);
bool join_words(Evaluator *, Word *into, const Word *other, int source, bool widen);
bool join_states(Evaluator *, State *into, const State *other, bool widen);
Word *find_word(State *, u64 key);
Word *word_to_write(Evaluator *, State *, u64 key);
void drop_words(State *, u64 from_key, u64 to_key);

/* memory.c */
Value load(Evaluator *, State *, Value address, int size);
void store(Evaluator *, State *, Value address, int size, Value);
void fill_memory(Evaluator *, State *, Value address, Value count, int unit, Value);
void copy_memory(Evaluator *, State *, Value to, Value from, Value count, int unit);
void overwrite(Evaluator *, State *, Value address, u64 size, int source);
void escape(Evaluator *, State *, Value, int level);

/* globals.c */
Word global_word(Evaluator *, u64 address);
Value load_global(Evaluator *, u64 address, int size);
void commit_word(Evaluator *, const Word *, bool at_once);
void note_probe(Evaluator *);
void clobber(Evaluator *, u32 node);
bool settle(Evaluator *);

/* evaluate.c */
State *evaluate(Evaluator *, u32 node, State *);
void lower(State *, int level, u32 until);
Value ask(const Evaluator *, int kind, u64 question);

/* calls.c, imports.c */
bool call(Evaluator *, State *, Value target, bool is_tail, bool ends_block);
bool call_import(Evaluator *, State *, int kind, bool ends_block);
void return_from_call(Evaluator *, State *, Value result);

/* reach.c */
u32 current_trail(Evaluator *);
void request(Evaluator *, u32 node, int level, int phase, const State *caller);
void request_again(Evaluator *, u32 node);
void start_to_matter(Evaluator *, u32 node, bool leads);
void note_use(Evaluator *, u64 address, int level, bool is_informed);
void note_distance(Evaluator *, u32 node, int distance);

/* roots.py has the same numbers, and says what they mean. */
enum {
    ROOT_RESOLVER,
    ROOT_INITIALISER,
    ROOT_MODULE,
    ROOT_JNI,
    ROOT_PROGRAM,
    ROOT_ENTRY,
    ROOT_INTERNAL,
    ROOT_OPTIONAL,
    ROOT_MODULE_STEP,
};
typedef struct {
    u64 kind, address;
} Root;
void explore(Evaluator *, const Root *roots, size_t count);
void free_evaluator(Evaluator *);

static inline int least(int a, int b) { return a < b ? a : b; }
static inline int most(int a, int b) { return a > b ? a : b; }
static inline Value number(u64 bits) { return (Value){.bits = bits, .known = ~(u64)0}; }
static inline Value unknown(int source) { return (Value){.source = (u8)source}; }
static inline Value place(int space, u64 address) {
    return (Value){.bits = address, .known = ~(u64)0, .space = (u8)space};
}
static inline bool is_known(Value v) { return v.known == ~(u64)0; }
static inline bool is_number(Value v) { return is_known(v) && v.space == NUMBER; }
static inline bool tells_of_cpu(Value v) { return v.is_answer || v.source == FROM_CPU; }
static inline u64 key_of(int space, u64 address) {
    return (u64)space << 60 | (address & low_bits(60) & ~(u64)7);
}
static inline int space_of(u64 key) { return (int)(key >> 60); }

static inline Value moved(Value v, u64 distance) {
    if (is_known(v)) v.bits += v.space == IMPORT ? 0 : distance; /* an import is only its index */
    else if (v.space == NUMBER && distance) v.bits = v.known = 0;
    return v;
}

/* The level that is left past a branch on an unknown value, and the reverse. */
static inline int level_past(int source) {
    return source == FROM_INPUT ? REACHED : source == FROM_MEMORY ? INDIRECT : PRESUMED;
}
static inline int source_at(int level) {
    return level >= REACHED ? FROM_INPUT : level == INDIRECT ? FROM_MEMORY : FROM_ELSEWHERE;
}

static inline bool has_lacking(const Evaluator *e, u32 node) {
    const Program *p = e->program;
    return share_a_trait(p->trait_sets.items[p->nodes.items[node].traits], e->lacking);
}

static inline Value argument(const Evaluator *e, const State *s, int index) {
    return s->registers[e->argument_registers[index]];
}

#endif
