/* A linear sweep has two passes: to find where nodes start, then what each refers to. The second
 * decodes again only the nodes that are no whole function of the unwind table. */
#ifndef CPUGATE_PROGRAM_SWEEP_H
#define CPUGATE_PROGRAM_SWEEP_H

#include "program/program.h"

/* Completes a program whose tables are filled in. */
void sweep(Program *program);

/* Its two passes. */
void find_nodes(Program *program);
void find_edges(Program *program);

#endif
