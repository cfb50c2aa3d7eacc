/* What the shape of a function says: whether a branch or a callee may be what picks a kernel. */
#ifndef CPUGATE_POLICY_KERNELS_H
#define CPUGATE_POLICY_KERNELS_H

#include "solver/solver.h"

/* Of `if (flag) kernel(); else plain();`, the block that calls the kernel; otherwise NO_BLOCK. */
u32 side_with_kernel(Solver *solver, Graph *graph, u32 branch);

/* More loosely: whether only one side comes near a kernel, or either takes the address of one. */
bool stands_before_kernel(Solver *solver, Graph *graph, u32 branch);

/* The same, unless the other side only gives up, as a test of an argument does. */
bool may_pick_kernel(Solver *solver, Graph *graph, u32 branch);

/* Whether the function at this address names many kernels, itself or through its callees. */
bool may_install_kernels(Solver *solver, u64 function);

#endif
