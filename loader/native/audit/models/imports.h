/* What other libraries' functions do, as far as a check of the CPU can depend on it.
 *
 * imports.py gives each import a model, by the import's name.
 */
#ifndef CPUGATE_MODELS_IMPORTS_H
#define CPUGATE_MODELS_IMPORTS_H

#include "solver/calls.h"

/* A call of an import. Its model changes the state, and the last two fields. */
typedef struct {
    Solver *solver;
    State *state;
    const Import *import;
    CallSite site;
    Value result; /* starts as unknown */
    bool returns; /* starts as true */
} ImportCall;

typedef struct {
    const char *name;
    void (*run)(ImportCall *call); /* NULL for a function that never returns */
    bool asks;                     /* its result tells of the CPU */
    bool tells_page_size;
} ImportModel;

extern const ImportModel IMPORT_MODELS[];
extern const size_t IMPORT_MODEL_COUNT;

/* What the program keeps of an import that has this model. */
Import import_with_model(u8 model);

/* Of an address in SPACE_IMPORT. NULL if arithmetic has led past all imports. */
const Import *import_at(const Program *program, Value address);

/* Says whether the import may return. */
bool call_import(Solver *solver, State *state, const Import *import, CallSite site);

/* What a load through an import gives, when it is another library's variable. */
Value imported_variable(Solver *solver, Value address, int size);
/* A path stores to such a variable, or its address goes where it is not followed. */
void lose_track_of_import(Solver *solver, Value address);

/* The rest is for models. */

static inline Value call_argument(const ImportCall *call, int index) {
    return argument(call->solver, call->state, index);
}

/* An argument of type `int`. */
static inline Value int_argument(const ImportCall *call, int index) {
    return truncated(&call->solver->domain, call_argument(call, index), 4);
}

/* The callee may keep or use whatever it is passed. */
void escape_arguments(ImportCall *call, int level);

#endif
