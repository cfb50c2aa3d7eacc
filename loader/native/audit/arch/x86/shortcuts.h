/* Passing over the instructions that tell a sweep nothing, without decoding them.
 *
 * Those are most: they have no trait, name no address, and go on to the next. Decoding takes many
 * branches that no CPU predicts, so the decoder leaves each one's length under its first two bytes.
 */
#ifndef CPUGATE_ARCH_X86_SHORTCUTS_H
#define CPUGATE_ARCH_X86_SHORTCUTS_H

#include "arch/instruction.h"

typedef struct {
    u8 length : 4;      /* less REX; 0 if the instruction has to be decoded */
    u8 target_size : 4; /* of the offset that ends a branch; otherwise 0 */
} Shortcut;

typedef struct {
    Shortcut by_bytes[2][1 << 16]; /* by REX.W, and by the two bytes after REX */
} Shortcuts;

/* `head_length` is the decoder's. The instruction must name no address but a branch's target. */
void add_shortcut(Shortcuts *shortcuts, const u8 *bytes, int head_length,
                  const Instruction *lifted);

void take_shortcuts(const Shortcuts *shortcuts, Cursor *cursor);

#endif
