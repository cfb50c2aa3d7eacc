/* What the shape of a function says: whether a branch or a callee may be what picks a kernel. */
#ifndef CPUGATE_POLICY_KERNELS_H
#define CPUGATE_POLICY_KERNELS_H

#include "solver/solver.h"

/* Of `if (flag) kernel(); else plain();`, the block that calls the kernel; otherwise NO_BLOCK. */
u32 side_with_kernel(Solver *solver, Graph *graph, u32 branch);

/* More loosely: whether only one side leads to a use, or either takes an address that does. */
bool stands_before_kernel(Solver *solver, Graph *graph, u32 branch);

/* Of such a branch: whether the other side does no work, as after the test of an argument. */
bool only_gives_up_otherwise(Solver *solver, Graph *graph, u32 branch);

/* Whether the function at this address names many kernels, itself or through its callees. */
bool may_install_kernels(Solver *solver, u64 function);

#endif
