/* How surely, and when, a place is reached. */
#ifndef CPUGATE_DOMAIN_LEVEL_H
#define CPUGATE_DOMAIN_LEVEL_H

#include "domain/value.h"

typedef enum {
    LEVEL_UNREACHED,
    LEVEL_PRESUMED, /* past something that may be a check */
    LEVEL_INDIRECT, /* past the heap, which can hold a check only if an answer has leaked into it */
    LEVEL_REACHED,  /* past branches that have nothing to do with the CPU */
    LEVEL_CERTAIN,  /* on every path that does not fail */
    LEVEL_COUNT,
} Level;

/* What has lowered a path below LEVEL_REACHED. */
typedef enum {
    CAUSE_NONE,
    CAUSE_HEAP,      /* a branch on memory that is not followed */
    CAUSE_ELSEWHERE, /* a branch on another library's result, or on a variable of unknown writers */
    CAUSE_ANSWER,    /* a branch on what the target does not tell, such as its caches */
    CAUSE_POINTER,   /* an address has gone to code that is not followed */
    CAUSE_SWITCH,    /* a jump through a table */
    CAUSE_HANDLER,   /* of an exception or a signal */
    CAUSE_SKIMMED,   /* a function on the way was not evaluated, for lack of steps */
    CAUSE_EXPORT,    /* an export that callers may have to check for */
    CAUSE_REFUSAL,   /* start-up has checked the CPU and failed */
    CAUSE_NO_PATH,   /* live code that no path has met */
} Cause;

/* How surely a place is reached, and why no more surely. */
typedef struct {
    u8 level;
    u8 cause;
} Way;

typedef enum {
    PHASE_AT_LOAD,
    PHASE_IN_CALL,
    PHASE_COUNT
} Phase;

/* The level that is left past a branch on an unknown value from this source. */
static inline int level_past(int source) {
    if (source == FROM_INPUT) {
        return LEVEL_REACHED;
    }
    return source == FROM_MEMORY ? LEVEL_INDIRECT : LEVEL_PRESUMED;
}

static inline Cause cause_past(int source) {
    if (source == FROM_CPU) {
        return CAUSE_ANSWER;
    }
    return source == FROM_ELSEWHERE ? CAUSE_ELSEWHERE : CAUSE_HEAP;
}

/* The reverse of `level_past`: the source of the branch that has brought a path to this level. */
static inline int source_at(int level) {
    if (level >= LEVEL_REACHED) {
        return FROM_INPUT;
    }
    return level == LEVEL_INDIRECT ? FROM_MEMORY : FROM_ELSEWHERE;
}

#endif
