/* Abstract interpretation of a program, with one CPU's answers to its questions.
 *
 * Nothing runs. Values are partly known bits. A branch on known bits goes one way. Any other goes
 * both, and lowers the level of what follows by how likely it is to be a check of the CPU.
 *
 * This header has the state of one evaluation. Each part names the file that looks after it.
 */
#ifndef CPUGATE_SOLVER_SOLVER_H
#define CPUGATE_SOLVER_SOLVER_H

#include "domain/arithmetic.h"
#include "domain/state.h"
#include "flow/builder.h"
#include "flow/post_dominators.h"
#include "solver/node_facts.h"

/* A cell of a linked list. A list is the index of its first cell, and 0 is the empty list. */
typedef struct {
    u32 item;
    u32 next;
} Link;

/* A place where control enters the file. policy/roots.h has the kinds. */
typedef struct {
    u64 kind;
    u64 address;
} Root;

/* A block, in one evaluation of its function. */
typedef struct {
    State *pending;    /* the join of the paths that wait to enter it */
    State *loop_state; /* at a loop's head: what the last turn started with */
    u32 turns;
    u8 level;            /* of the surest path that has entered it */
    bool has_come_round; /* some of `pending` has come round a loop */
} Visit;

/* A function that is being evaluated. Frame 0 stands for the caller of the outermost. */
typedef struct {
    u32 node;
    u32 chain; /* the calls that lead here; 0 until it is needed */
    u64 stack_top;
    u64 first_step;
    u32 first_fork; /* the state's, at the entry */
    size_t first_visit;
    size_t first_made_class;
    u32 current_block;
    u32 first_pending_block; /* no block before it has a pending state */
    Way way;                 /* to its entry */
    bool has_open_check;     /* a branch on the CPU whose sides do not join again */
    bool may_abort;          /* past something that may be a check */
    bool returns_data;       /* some path returns other than a constant */
    bool may_test_result;    /* of the call that it is making: a branch may follow, here or above */
    State *result;           /* the join of the paths that have returned */
} Frame;

/* solver/function.c */
typedef struct {
    Builder builder;
    PostDominatorFinder post_dominators;
    Indices built; /* the nodes that have a graph */
    size_t bytes;
} Graphs;

/* Whatever does work adds to `steps`, and solver/function.c holds it to the limits. */
typedef struct {
    u64 steps;
    u64 limit;
    u64 root_limit;     /* for the outermost function */
    u64 thorough_steps; /* after so many, only what bears on a check or a use is evaluated */
    bool is_exhausted;
    bool is_root_abandoned; /* the outermost function has cost too much, and is skimmed instead */
} Budget;

/* The join of what a function's callers have passed. */
typedef struct {
    Value values[MAX_ARGUMENT_REGISTERS];
} Arguments;

/* The first items of the worklist's `arguments`. Most functions share one, which saves memory. */
enum {
    NO_ARGUMENTS,
    ARGUMENTS_FROM_INPUT,
    ARGUMENTS_FROM_MEMORY,
    SHARED_ARGUMENTS
};

typedef struct {
    Indices nodes;
    size_t done;
} Queue;

/* solver/worklist.c */
typedef struct {
    Queue queues[PHASE_COUNT][LEVEL_COUNT];
    ARRAY(Arguments) arguments;
    Indices deferred;
    bool has_had_request;
} Worklist;

typedef struct {
    Word now;
    Word pending; /* what calls have stored since `apply_pending_stores` */
    u8 source;    /* of the choice between the two */
} Global;

/* solver/globals.c */
typedef struct {
    ARRAY(Global) words;
    Map index_of_address;
    Indices pending_words;
    Indices pending_clobbers;
    u32 reader; /* the function to evaluate again if what is loaded now changes, or NO_NODE */
} Globals;

/* How far code that start-up has not followed gets at a node. */
typedef enum {
    UNEXPOSED,
    EXPOSED_TO_LOADS,
    EXPOSED_TO_STORES, /* or, of a function, to calls */
} Exposure;

/* solver/unseen_stores.c */
typedef struct {
    bool is_running; /* the roots are being evaluated in their order */
    u8 *exposures;   /* of each node */
    u8 *exposures_before_program;
    bool may_have_started_check; /* an earlier root has, as State says of a path */
} StartUp;

typedef struct {
    u64 slot; /* of the variable that points to it */
    u32 first_word;
    u32 word_count;
} KeptObject;

/* solver/objects.c */
typedef struct {
    ARRAY(KeptObject) kept;
    ARRAY(Word) words;
    Map index_of_slot;
} Objects;

typedef struct {
    u64 bits;
    u64 known;
} Answer;

/* models/ */
typedef struct {
    ARRAY(Answer) answers;
    Map answer_of_question;
    u32 allocations;
    Indices module_steps; /* the Py_mod_exec functions that are yet to run */
    bool is_in_jni_on_load;
    u32 foreign_flag_readers;  /* a list of the functions that have read another library's flags */
    bool has_set_foreign_flag; /* so what other libraries' variables held is no longer known */
} Models;

/* A path has made an object of the class that has this table of methods. */
typedef struct {
    u32 table;
    u32 chain;
} MadeClass;

/* policy/checks.c, policy/leaks.c and policy/classes.c */
typedef struct {
    bool has_hidden_checks; /* the file may ask in a way that is not modelled, as /proc/cpuinfo */
    bool others_may_ask;    /* another library's result may tell of the CPU */
    bool asks;              /* something in the file asks the CPU */
    bool has_leaked;        /* an answer has gone where it is not followed */
    bool guards_pointer;    /* a check stands before the call of a pointer from the heap */
    bool has_lost_kernel;   /* such a pointer may lead to a use */
    u64 passed;             /* how often a path has passed a check that was worked out */
    u8 untracked_source;    /* the source of a variable whose writers are not all known */
    ARRAY(MadeClass) made_classes;
} Checks;

/* A byte of an object on the heap, in which a path has stored what may be an answer. */
typedef struct {
    u8 bits;
    u8 known;
    bool is_flag; /* it is not the same on every CPU */
} FieldByte;

/* policy/fields.c */
typedef struct {
    ARRAY(FieldByte) bytes;
    Map index_of_offset;
    bool has_flags;
    bool has_masks;                   /* flags whose values are given */
    const Block *test_of_other_field; /* the last whose branch a field decides that is no flag */
} Fields;

typedef struct {
    u64 size;
    u32 node;
} Candidate;

typedef struct {
    u32 function;
    u32 offset;
    u8 size;
    Answer answer;
} FieldStore;

/* What an export returns for a first argument, which may be ANY_ARGUMENT. */
typedef struct {
    u64 export;
    u64 argument;
    Answer answer;
    bool is_sure; /* it rests on no setting */
} Reply;

/* policy/survey.c */
typedef struct {
    bool is_running;
    ARRAY(Candidate) candidates; /* the functions that may get hold of an answer */
    ARRAY(FieldStore) stores;
    ARRAY(Reply) replies;
    /* Of the outermost function. */
    bool has_only_direct_callers;
    bool has_filled_argument; /* it has stored an answer through a pointer that it was given */
    bool has_read_setting;    /* it has read a variable that other calls may store to */
} Survey;

/* policy/page_size.c */
typedef struct {
    u64 size; /* that is being tried; 0 in an evaluation for a CPU */
    bool has_complained;
} Pages;

/* The first path that was found to an instruction with some trait. */
typedef struct {
    u64 address; /* 0 if there is none */
    u32 chain;
    u8 cause;
    bool is_past_check;
} Witness;

/* policy/needs.c */
typedef struct {
    bool refuses_to_load; /* start-up has checked the CPU and failed */
    Traits past_no_check; /* those with a witness above LEVEL_PRESUMED */
    Traits met;           /* those with any witness */
    Traits settled;       /* those with one at LEVEL_REACHED or above, and their prerequisites */
    Indices open_uses;    /* the functions whose usage `is_open` */
    Witness witnesses[TRAIT_COUNT][PHASE_COUNT][LEVEL_COUNT];
} Needs;

typedef struct {
    Program *program;
    Allocator *allocator;
    const Architecture *architecture;
    const CallingConvention *convention;
    Traits lacking; /* the features that the target lacks */
    ARRAY(Root) roots;
    Phase phase;

    NodeFacts *nodes;
    Relevance *relevance; /* of each node */
    Domain domain;
    StatePool states;
    ARRAY(Link) links;
    Indices spreading; /* scratch space, for spreading a fact along edges */

    Frame frames[MAX_CALL_DEPTH + 1];
    int depth;
    ARRAY(Visit) visits; /* of all frames */
    u32 last_fork;
    Way way; /* of what is being followed, which passes its cause on to what it requests */
    State *taken_side; /* while the untaken side of a check is read: the path that goes on */

    /* solver/chains.c */
    ARRAY(Root) chain_starts;
    u32 start_up_chain;

    Graphs graphs;
    Budget budget;
    Worklist worklist;
    Globals globals;
    StartUp start_up;
    Objects objects;
    Models models;
    Checks checks;
    Fields fields;
    Survey survey;
    Needs needs;
    Pages pages;
} Solver;

/* `solver` must be all zeros. If this fails, `free_solver` still works. */
void init_solver(Solver *solver, Program *program, Traits lacking);
void free_solver(Solver *solver);

/* Gives the list that has `item` in front of `list`. */
u32 prepend(Solver *solver, u32 item, u32 list);

static inline Frame *current_frame(Solver *solver) {
    return &solver->frames[solver->depth];
}

static inline NodeFacts *current_facts(Solver *solver) {
    return &solver->nodes[current_frame(solver)->node];
}

static inline bool has_lacking(const Solver *solver, u32 node) {
    return share_a_trait(node_traits(solver->program, node), solver->lacking);
}

/* The function that a value is the address of, or NO_NODE. */
static inline u32 function_at(const Program *program, Value value) {
    u32 node = value.space == SPACE_IMAGE ? node_starting_at(program, value.bits) : NO_NODE;
    return node != NO_NODE && is_function(program, node) ? node : NO_NODE;
}

static inline void note_fork(Solver *solver, State *state) {
    solver->last_fork++;
    state->fork = solver->last_fork;
}

static inline Value argument(const Solver *solver, const State *state, int index) {
    return state->registers[solver->convention->arguments[index]];
}

static inline void set_argument(const Solver *solver, State *state, int index, Value value) {
    state->registers[solver->convention->arguments[index]] = value;
}

static inline void set_arguments_to_input(const Solver *solver, State *state) {
    for (int index = 0; index < solver->convention->argument_count; index++) {
        set_argument(solver, state, index, unknown(FROM_INPUT));
    }
}

static inline Value result_of(const Solver *solver, const State *state) {
    return state->registers[solver->convention->results[0]];
}

static inline Value *stack_pointer(const Solver *solver, State *state) {
    return &state->registers[solver->architecture->stack_register];
}

#endif
