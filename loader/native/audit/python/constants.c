#include "python/constants.h"

#include "models/imports.h"
#include "models/questions.h"
#include "policy/roots.h"
#include "policy/survey.h"
#include "python/elf_tables.h"
#include "python/results.h"
#include "python/tables.h"

typedef struct {
    const char *name;
    long value;
} Constant;

#define CONSTANT(name) {#name, name}

static const Constant CONSTANTS[] = {
    /* arch/traits.h */
    CONSTANT(TRAIT_INVALID),
    CONSTANT(TRAIT_PROBE),
    CONSTANT(TRAIT_DENSE),
    CONSTANT(TRAIT_COUNT),
    /* arch/instruction.h */
    CONSTANT(ASK_CPUID),
    CONSTANT(ASK_XCR),
    CONSTANT(ASK_AUXV),
    CONSTANT(ASK_WINDOWS),
    CONSTANT(ASK_SYSCTL),
    CONSTANT(ASK_ID_REGISTER),
    CONSTANT(ASK_LIBRARY),
    /* arch/x86/forms.h */
    CONSTANT(ROLE_REG_GENERAL),
    CONSTANT(ROLE_REG_VECTOR),
    CONSTANT(ROLE_RM_GENERAL),
    CONSTANT(ROLE_RM_VECTOR),
    CONSTANT(ROLE_VVVV_GENERAL),
    CONSTANT(ROLE_VVVV_VECTOR),
    CONSTANT(ROLE_FLAGS),
    CONSTANT(ROLE_FLOW),
    /* program/program.h */
    CONSTANT(POINTS_HERE),
    CONSTANT(POINTS_TO_IMPORT),
    CONSTANT(POINTS_BY_RESOLVER),
    /* domain/level.h */
    CONSTANT(LEVEL_UNREACHED),
    CONSTANT(LEVEL_PRESUMED),
    CONSTANT(LEVEL_INDIRECT),
    CONSTANT(LEVEL_REACHED),
    CONSTANT(LEVEL_CERTAIN),
    CONSTANT(CAUSE_HEAP),
    CONSTANT(CAUSE_ELSEWHERE),
    CONSTANT(CAUSE_ANSWER),
    CONSTANT(CAUSE_POINTER),
    CONSTANT(CAUSE_SWITCH),
    CONSTANT(CAUSE_HANDLER),
    CONSTANT(CAUSE_SKIMMED),
    CONSTANT(CAUSE_EXPORT),
    CONSTANT(CAUSE_REFUSAL),
    CONSTANT(CAUSE_NO_PATH),
    CONSTANT(PHASE_AT_LOAD),
    /* models/questions.h */
    CONSTANT(CPUID_LEAF_SHIFT),
    CONSTANT(CPUID_SUBLEAF_SHIFT),
    CONSTANT(CPUID_ANY_SUBLEAF),
    CONSTANT(IMPORT_SHIFT),
    CONSTANT(FIRST_VARIABLE_BYTE),
    CONSTANT(ANY_ARGUMENT),
    /* policy/survey.h */
    CONSTANT(NO_OFFSET),
    /* policy/roots.h */
    CONSTANT(ROOT_RESOLVER),
    CONSTANT(ROOT_INITIALISER),
    CONSTANT(ROOT_MODULE),
    CONSTANT(ROOT_MODULE_SLOTS),
    CONSTANT(ROOT_JNI),
    CONSTANT(ROOT_PROGRAM),
    CONSTANT(ROOT_HANDED_MAIN),
    CONSTANT(ROOT_ENTRY),
    CONSTANT(ROOT_INTERNAL),
    CONSTANT(ROOT_OPTIONAL),
    CONSTANT(ROOT_MODULE_STEP),
    /* python/elf_tables.h */
    CONSTANT(RELOCATES_TO_ADDEND),
    CONSTANT(RELOCATES_BY_RESOLVER),
    CONSTANT(RELOCATES_TO_SYMBOL),
    CONSTANT(RELOCATES_FOR_LINKAGE),
    CONSTANT(RELOCATES_TO_NO_POINTER),
    /* python/tables.h */
    CONSTANT(POINTER_KIND_MASK),
    CONSTANT(POINTER_IS_LINKAGE),
    /* python/results.h */
    CONSTANT(FUNCTION_LEVEL_MASK),
    CONSTANT(FUNCTION_IS_LIVE),
    CONSTANT(FUNCTION_SAYS_NO),
    CONSTANT(FUNCTION_IS_GUARDED),
    /* thresholds.h */
    CONSTANT(STEPS),
    CONSTANT(STEPS_FOR_EACH_BYTE),
    CONSTANT(THOROUGH_STEPS),
    CONSTANT(MAX_CODE_BYTES_PER_FUNCTION),
    CONSTANT(BASELINE_NEWER_PERCENT),
    CONSTANT(BASELINE_MIN_WITNESSES),
    CONSTANT(BASELINE_PARTS),
    CONSTANT(BASELINE_SPREAD_PARTS),
    CONSTANT(BASELINE_EVERYWHERE_PARTS),
    CONSTANT(BASELINE_MIN_FUNCTIONS),
    CONSTANT(BASELINE_MIN_UNCHECKED),
    CONSTANT(BASELINE_UNCHECKED_PERCENT),
    CONSTANT(BASELINE_VARIANT_DISTANCE),
    CONSTANT(MIN_FEATURES_OF_MASK),
    CONSTANT(MAX_LAUNCHER_BYTES),
    CONSTANT(MANY_EXPORTED_KERNELS),
};

/* The names, in the order that numbers the models. */
static PyObject *import_model_names(void) {
    PyObject *names = PyList_New(0);
    for (size_t model = 0; names && model < IMPORT_MODEL_COUNT; model++) {
        if (!append_new(names, PyUnicode_FromString(IMPORT_MODELS[model].name))) {
            Py_CLEAR(names);
        }
    }
    return names;
}

int add_constants(PyObject *module) {
    for (size_t index = 0; index < COUNT_OF(CONSTANTS); index++) {
        if (PyModule_AddIntConstant(module, CONSTANTS[index].name, CONSTANTS[index].value) < 0) {
            return -1;
        }
    }
    PyObject *names = import_model_names();
    int status = PyModule_AddObjectRef(module, "IMPORT_MODELS", names);
    Py_XDECREF(names);
    return status;
}
