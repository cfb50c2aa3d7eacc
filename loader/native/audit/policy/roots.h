/* What each kind of root means: when it runs, with what, and how surely. roots.py finds them. */
#ifndef CPUGATE_POLICY_ROOTS_H
#define CPUGATE_POLICY_ROOTS_H

#include "solver/solver.h"

typedef enum {
    /* These run at load. */
    ROOT_RESOLVER,     /* of an exported ifunc */
    ROOT_INITIALISER,  /* a constructor, a TLS callback or DllMain */
    ROOT_MODULE,       /* what a language's runtime calls on import; it gives 0 if it fails */
    ROOT_MODULE_SLOTS, /* the same, where it gives the module's slots: PyModExport_* */
    ROOT_JNI,          /* JNI_OnLoad */
    ROOT_PROGRAM,      /* an executable's entry point */
    ROOT_HANDED_MAIN,  /* the program's own `main`, if the one before has handed it to a runtime */

    /* These run in a call. */
    ROOT_ENTRY,    /* anyone may call it */
    ROOT_INTERNAL, /* perhaps exported only because nobody hid it; if so, a check may guard it */
    ROOT_OPTIONAL, /* its name tells callers to check first, or it is no part of the interface */

    /* A Py_mod_exec function, which runs at load and gives -1 if it fails. The engine finds it. */
    ROOT_MODULE_STEP,
} RootKind;

static inline bool runs_at_load(Root root) {
    return root.kind < ROOT_ENTRY;
}

/* A whole evaluation: of start-up in the order of the solver's roots, and then of all calls. */
void evaluate_roots(Solver *solver);

#endif
