/* One pass over a stretch of code: what its instructions need, and which addresses they name. */
#ifndef CPUGATE_PROGRAM_READING_H
#define CPUGATE_PROGRAM_READING_H

#include "program/program.h"

/* Appends to the program's `mentions`, but for the jumps within the stretch, and sets MARK_DECODED.
 * The last instruction may end beyond the stretch, within `size` bytes of its start. */
Reading read_stretch(Program *program, Range stretch, u64 size);

#endif
