/* The two tables of an ELF file that have a row for each pointer or function, as the engine's
 * tables. A large library has millions. _engine.pyi describes the arguments. */
#ifndef CPUGATE_PYTHON_ELF_TABLES_H
#define CPUGATE_PYTHON_ELF_TABLES_H

#include "python/tables.h"

/* What a type of relocation puts in its slot. */
typedef enum {
    RELOCATES_TO_ADDEND,
    RELOCATES_BY_RESOLVER, /* the result of the function at the addend */
    RELOCATES_TO_SYMBOL,
    RELOCATES_FOR_LINKAGE, /* the same, in a slot that only the loader writes */
    RELOCATES_TO_NO_POINTER,
} RelocationKind;

PyObject *elf_pointers(PyObject *module, PyObject *arguments);
PyObject *elf_functions(PyObject *module, PyObject *arguments);

#endif
