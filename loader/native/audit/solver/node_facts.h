/* What one evaluation learns of each node. The facts are grouped by the file that writes them. */
#ifndef CPUGATE_SOLVER_NODE_FACTS_H
#define CPUGATE_SOLVER_NODE_FACTS_H

#include "flow/graph.h"

/* Written by solver/function.c. */
typedef struct {
    Graph *graph;       /* NULL until it is needed */
    u32 steps;          /* that all its evaluations have cost */
    u8 level;           /* of the surest way to its entry */
    bool is_active : 1; /* it is being evaluated */
    bool is_evaluated : 1;
    bool has_run_handlers : 1;
} Runs;

/* Written by solver/worklist.c: the surest request so far to evaluate a function on its own, or
 * to follow the pointers in an object. */
typedef struct {
    u32 arguments; /* an index into the worklist's `arguments` */
    u32 chain;     /* the calls that lead to it */
    u8 level;
    u8 cause;
    u8 phase;
    u8 evaluations;
    bool is_queued : 1;
    bool is_deferred : 1;            /* until the pending stores have taken effect */
    bool is_past_check : 1;          /* some caller was */
    bool serves_check : 1;           /* see State */
    bool may_have_started_check : 1; /* likewise */
    bool has_any_arguments : 1;      /* so one more caller of which nothing is known adds nothing */
} Request;

/* Written by solver/skim.c. */
typedef struct {
    u8 level;               /* at which the function was last skimmed; LEVEL_UNREACHED if never */
    bool is_too_costly : 1; /* its evaluation was abandoned, and is not tried again */
    bool is_read : 1;       /* an object that a skimmed function loads from */
} Skimming;

/* Written by solver/globals.c, and `last_handed_over` by solver/unseen_stores.c. */
typedef struct {
    u32 readers;       /* a list of the functions to evaluate again when the object changes */
    u32 pointer_slots; /* a list of the offsets in the image at which it was given pointers */
    u32 last_read; /* the solver's `last_fork` when a path last read it, not having stored to it */
    u32 last_handed_over; /* the same when a path last gave its address to unfollowed code */
    bool will_be_clobbered : 1;
    bool is_clobbered : 1; /* code that is not followed may have written to it */
} Variable;

#define NO_DISTANCE UINT8_MAX

/* Written by policy/relevance.c. It is read most, so it has an array of its own that fits a cache.
 */
typedef struct {
    u8 distance;             /* in calls, to something that asks the CPU or holds an answer */
    u8 kernel_distance;      /* the same to a lacking instruction, as far as dispatchers reach */
    bool is_export : 1;      /* a survey sets this */
    bool is_live : 1;        /* something leads to it, whatever the branches do */
    bool calls_question : 1; /* it calls a function that asks */
    bool is_relevant : 1;    /* it may lead to a lacking instruction, a question or an answer */
    bool leads_to_use : 1;   /* it may lead to a lacking instruction */
    bool calls_open_use : 1; /* direct calls lead to a lacking instruction that a path has met */
} Relevance;

/* Written by policy/checks.c and policy/leaks.c, and `is_cache` by policy/caches.c. */
typedef struct {
    bool has_known_guard : 1; /* given: on a plainer CPU, it is right behind a closed check */
    bool makes_check : 1;
    bool makes_open_check : 1; /* on a path that nothing but the heap could close */
    bool returns_answer : 1;
    bool says_no : 1;           /* it returns 0, because of what the CPU answered */
    bool has_unseen_caller : 1; /* a caller gets its result without the solver passing it on */
    bool holds_answers : 1;     /* of an object */
    bool is_cache : 1;          /* of an object: a sentinel stands in it until the CPU is asked */
    bool precedes_answers : 1;  /* of an object: what may be a field of it holds answers */
    bool is_complaint : 1;      /* given: a string that says that the page size is not supported */
    bool is_in_start_up : 1; /* direct calls lead to it from start-up; policy/page_size.c sets it */
    bool is_probed : 1;      /* an object that a SIGILL probe would have set, had it got through */
} Checking;

/* Written by policy/needs.c. */
typedef struct {
    u8 level;                 /* of the surest path to one of its lacking instructions */
    u8 cause;                 /* of that level */
    bool is_open : 1;         /* a path has met a use in it, of a feature that was no need yet */
    bool is_behind_check : 1; /* a check leads to it, and no path does */
    bool is_guarded : 1;      /* a check names it, or its table, and lets no path through */
} Usage;

/* Written by policy/survey.c. */
typedef struct {
    bool has_run_at_load : 1;
    bool is_enlisted : 1; /* a function is among the candidates; of an object, its users are */
} Surveying;

typedef struct {
    Runs runs;
    Request request;
    Variable variable;
    Skimming skimming;
    Checking checking;
    Usage usage;
    Surveying surveying;
} NodeFacts;

#endif
