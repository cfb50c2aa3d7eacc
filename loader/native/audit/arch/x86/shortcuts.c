#include "arch/x86/shortcuts.h"

#include "arch/x86/decode.h"

static inline int rex_length_of(const u8 *bytes) {
    return (bytes[0] & 0xF0) == REX_PRESENT;
}

static inline bool has_rex_w(const u8 *bytes) {
    return (bytes[0] & (0xF0 | REX_W)) == (REX_PRESENT | REX_W);
}

static inline int two_bytes_at(const u8 *bytes) {
    return bytes[0] | bytes[1] << 8;
}

void add_shortcut(Shortcuts *shortcuts, const u8 *bytes, int head_length,
                  const Instruction *lifted) {
    int rex_length = rex_length_of(bytes);
    if (head_length > rex_length + 2 || has_any_trait(lifted->traits)) {
        return;
    }
    Shortcut shortcut = {.length = (u8)(lifted->length - rex_length)};
    if (lifted->flow == FLOW_BRANCH) {
        shortcut.target_size = (u8)(lifted->length - head_length);
    }
    shortcuts->by_bytes[has_rex_w(bytes)][two_bytes_at(bytes + rex_length)] = shortcut;
}

void take_shortcuts(const Shortcuts *shortcuts, Cursor *cursor) {
    Cursor at = *cursor; /* a copy stays in registers */
    while (at.offset + DECODER_LOOKAHEAD <= at.readable) {
        const u8 *bytes = at.bytes + at.offset;
        int rex_length = rex_length_of(bytes);
        Shortcut shortcut = shortcuts->by_bytes[has_rex_w(bytes)][two_bytes_at(bytes + rex_length)];
        u64 next = at.offset + (u64)rex_length + shortcut.length;
        int size = shortcut.target_size;
        u64 target = next + (u64)signed_at(at.bytes + next - size, size);
        /* A branch that leaves the stretch is a reference. */
        if (!shortcut.length || next >= at.size || target >= at.size) {
            break;
        }
        mark_start(&at);
        at.offset = next;
    }
    cursor->offset = at.offset;
}
