/* AArch64: its facts, its calling convention, and the way into its lifter.
 *
 * The integer instructions are lifted exactly. Of the rest it is only noted what they write.
 */
#include "arch/arm/lift.h"

static void lift_sve(Instruction *out, u32 word) {
    if (word >> 24 == 0x25) { /* operations on predicates */
        emit_opaque(out, FLAGS, NONE, NONE);
    } else if ((word & 0xFF20C000) == 0x0420C000) {
        /* Counting elements tells of the CPU, but only one that has SVE gets so far. */
        emit_opaque(out, unless_zr(field_rd(word)), NONE, NONE);
    }
}

static void lift_arm(LiftContext *context, const u8 *bytes, u64 size, u64 address,
                     Instruction *out) {
    if (size < 4 || address % 4 != 0) {
        return;
    }
    u32 word = (u32)little_endian(bytes, 4);
    out->traits = traits_of_encoding(&context->arm_encodings, word);
    out->is_padding = word == 0;
    if (bit_field(word, 26, 3) == 4) {
        arm_lift_with_immediate(out, word, address);
    } else if (bit_field(word, 26, 3) == 5) {
        arm_lift_branch_or_system(out, word, address);
    } else if (has_bit(word, 27) && !has_bit(word, 25)) {
        arm_lift_load_or_store(out, word, address);
    } else if (bit_field(word, 25, 3) == 5) {
        arm_lift_with_registers(out, word);
    } else if (bit_field(word, 25, 3) == 7) {
        arm_lift_vector(out, word);
    } else {
        lift_sve(out, word);
    }
}

/* Windows and macOS differ from it in nothing that the engine models. */
static const CallingConvention AAPCS64 = {
    .arguments = {0, 1, 2, 3, 4, 5, 6, 7},
    .argument_count = 8,
    .results = {0, 1},
    .caller_saved = (1 << 19) - 1, /* X0 to X18 */
    .caller_saved_vectors = 8,
};

const Architecture AARCH64 = {
    .name = "aarch64",
    .lift = lift_arm,
    .shortest_instruction = 4,
    .register_count = 32,
    .stack_register = SP,
    .return_address_bytes = 0,
    .unix_convention = &AAPCS64,
    .windows_convention = &AAPCS64,
    .splits_addresses = true,
    .has_literal_pools = true,
    .jump_tables_count_from_code = true,
    .resolvers_get_hwcaps = true,
};
