/* How a module hands its functions to Python, Node or Java, which makes entry points of them. */
#ifndef CPUGATE_MODELS_RUNTIMES_H
#define CPUGATE_MODELS_RUNTIMES_H

#include "models/imports.h"

/* It is given functions, or tables of them. */
void model_register_functions(ImportCall *call);

/* PyModuleDef_Init. It also adds the module's Py_mod_exec functions to `module_steps`. */
void model_define_module(ImportCall *call);

/* For a call of an unknown function, which within JNI_OnLoad may be RegisterNatives. */
void register_jni_methods(Solver *solver, State *state);

/* Notes the Py_mod_exec functions in a list of a module's slots, which are to run next. */
void find_module_steps(Solver *solver, State *state, Value slots);

#endif
