/* AArch64's branches and system instructions. */
#include "arch/arm/lift.h"

#define NOP 0xD503201Fu

int arm_condition(int cond) {
    static const u8 CONDITIONS[] = {
        IF_EQUAL,                    /* EQ */
        IF_EQUAL | NEGATED,          /* NE */
        IF_BELOW | NEGATED,          /* HS */
        IF_BELOW,                    /* LO */
        IF_NEGATIVE,                 /* MI */
        IF_NEGATIVE | NEGATED,       /* PL */
        IF_OVERFLOW,                 /* VS */
        IF_OVERFLOW | NEGATED,       /* VC */
        IF_BELOW_OR_EQUAL | NEGATED, /* HI */
        IF_BELOW_OR_EQUAL,           /* LS */
        IF_LESS | NEGATED,           /* GE */
        IF_LESS,                     /* LT */
        IF_LESS_OR_EQUAL | NEGATED,  /* GT */
        IF_LESS_OR_EQUAL,            /* LE */
        IF_PARITY,                   /* AL, which compilers don't use; parity is never known */
        IF_PARITY,                   /* NV */
    };
    return CONDITIONS[cond];
}

/* CBZ, TBZ and their negations leave FLAGS alone, so their test goes to a temporary. */
static void lift_test_and_branch(Instruction *out, u32 word, u64 address) {
    bool tests_one_bit = has_bit(word, 25);
    int reg = read_register(out, field_rd(word), T0);
    Op *test = emit(out, OP_AND, operand_width(word), NONE, reg, reg, -1);
    test->flags = T2;
    if (tests_one_bit) {
        int bit = bit_field(word, 19, 5) | bit_field(word, 31, 1) << 5;
        test->right = IMMEDIATE;
        test->immediate = (i64)((u64)1 << bit);
    }
    int condition = has_bit(word, 24) ? IF_EQUAL | NEGATED : IF_EQUAL;
    set_branch(out, condition, T2, pc_relative(address, word >> 5, tests_one_bit ? 14 : 19));
}

static void lift_branch_to_register(Instruction *out, u32 word) {
    switch (bit_field(word, 21, 2)) {
    case 0: /* BR */
        set_indirect_flow(out, FLOW_JUMP, field_rn(word));
        break;
    case 1: /* BLR */
        set_indirect_flow(out, FLOW_CALL, field_rn(word));
        break;
    case 2:
        out->flow = FLOW_RETURN;
        break;
    default:
        out->flow = FLOW_TRAP;
    }
}

static void lift_system(Instruction *out, u32 word) {
    int to = unless_zr(field_rd(word));
    out->is_padding = word == NOP;
    if (has_trait(out->traits, TRAIT_PROBE)) {
        int crm_and_op2 = bit_field(word, 5, 7);
        emit_question(out, ASK_ID_REGISTER, 8, to, crm_and_op2);
    } else if (has_bit(word, 21)) { /* MRS of any other register */
        emit_opaque(out, to, NONE, NONE);
    }
}

void arm_lift_branch_or_system(Instruction *out, u32 word, u64 address) {
    if (bit_field(word, 26, 5) == 5) { /* B, BL */
        set_direct_flow(out, has_bit(word, 31) ? FLOW_CALL : FLOW_JUMP,
                        pc_relative(address, word, 26));
    } else if (bit_field(word, 26, 5) == 0x0D) {
        lift_test_and_branch(out, word, address);
    } else if (word >> 24 == 0x54) { /* B.cond */
        set_branch(out, arm_condition(bit_field(word, 0, 4)), FLAGS,
                   pc_relative(address, word >> 5, 19));
    } else if (word >> 25 == 0x6B) {
        lift_branch_to_register(out, word);
    } else if (word >> 24 == 0xD5) {
        lift_system(out, word);
    } else if ((word & 0xFFE0001F) == 0xD4000001) { /* SVC */
        emit_opaque(out, X0, NONE, NONE);
    } else {
        out->flow = FLOW_TRAP;
    }
}
