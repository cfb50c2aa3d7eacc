/* x86-64: its facts, its calling conventions, and the way into its lifter.
 *
 * Only what checks are made of is lifted exactly. For the rest, iced-x86 says once for each form
 * which features it needs and which operands it writes.
 */
#include "arch/x86/lift.h"

static bool lift_exactly(X86Instruction *x86) {
    bool is_legacy = x86->encoding == ENCODING_LEGACY;
    if (is_legacy && x86->map == MAP_ONE_BYTE) {
        return x86_lift_one_byte(x86);
    }
    if (x86->map != MAP_0F) {
        return false;
    }
    if (is_legacy) {
        return x86_lift_two_byte(x86) || x86_lift_vector_move(x86);
    }
    return x86->encoding == ENCODING_VEX && x86->vector_length == 0 && x86_lift_vector_move(x86);
}

/* R16 to R31 are not followed, so any other register that it may name is no longer known. */
static void lift_apx(X86Instruction *x86) {
    const int named[] = {x86->reg, x86->is_memory ? x86->reg : x86->rm, x86->vvvv, FLAGS};
    for (size_t index = 0; index < COUNT_OF(named); index++) {
        if (named[index] != RSP) {
            emit_opaque(x86->out, named[index], NONE, NONE);
        }
    }
}

static void lift_x86(LiftContext *context, const u8 *bytes, u64 size, u64 address,
                     Instruction *out) {
    u8 padded[DECODER_LOOKAHEAD];
    if (size < sizeof padded) {
        memset(padded, 0, sizeof padded);
        memcpy(padded, bytes, size);
        bytes = padded;
    }
    X86Instruction x86 = {.context = context, .out = out, .memory_base = NONE};
    u32 key = x86_decode(bytes, &x86);
    bool lacks_map = x86.encoding != ENCODING_LEGACY && x86.map == MAP_ONE_BYTE;
    if (x86.length > LONGEST_INSTRUCTION || x86.length > size || lacks_map) {
        return;
    }
    const Form *form = find_form(context->allocator, &context->x86_forms, key, bytes, x86.length);
    out->traits = form->traits;
    if (has_trait(form->traits, TRAIT_INVALID)) {
        return;
    }
    out->length = x86.length;

    bool may_name_address = x86.is_rip_relative || context->fixed_size || (form->reads & ROLE_FLOW);
    if (context->wants_only_references && !may_name_address) {
        add_shortcut(&context->x86_shortcuts, bytes, x86.head_length, out);
        return;
    }
    x86.next_address = address + x86.length;
    bool is_apx_arithmetic = x86.encoding == ENCODING_EVEX && x86.map == MAP_APX;
    if (is_apx_arithmetic || (x86.has_high_register && !(form->reads & ROLE_FLOW))) {
        lift_apx(&x86);
    } else if (!lift_exactly(&x86)) {
        x86_lift_by_form(&x86, form);
    }
    if (context->wants_only_references && out->flow == FLOW_BRANCH) {
        add_shortcut(&context->x86_shortcuts, bytes, x86.head_length, out);
    }
}

static void pass_over_x86(const LiftContext *context, Cursor *cursor) {
    take_shortcuts(&context->x86_shortcuts, cursor);
}

enum {
    ALWAYS_CALLER_SAVED = 1 << RAX | 1 << RCX | 1 << RDX | 1 << R8 | 1 << R9 | 1 << R10 | 1 << R11
};

static const CallingConvention SYSTEM_V = {
    .arguments = {RDI, RSI, RDX, RCX, R8, R9},
    .argument_count = 6,
    .results = {RAX, RDX},
    .caller_saved = ALWAYS_CALLER_SAVED | 1 << RSI | 1 << RDI,
    .caller_saved_vectors = 8,
};

static const CallingConvention MICROSOFT = {
    .arguments = {RCX, RDX, R8, R9},
    .argument_count = 4,
    .results = {RAX, RDX},
    .caller_saved = ALWAYS_CALLER_SAVED,
    .caller_saved_vectors = 8,
};

const Architecture X86_64 = {
    .name = "x86_64",
    .lift = lift_x86,
    .pass_over = pass_over_x86,
    .shortest_instruction = 1,
    .register_count = X86_REGISTER_COUNT,
    .stack_register = RSP,
    .return_address_bytes = 8,
    .unix_convention = &SYSTEM_V,
    .windows_convention = &MICROSOFT,
};
