/* The x86-64 instructions of which only the flow of data is kept, from operands to operands. */
#include "arch/x86/lift.h"

enum {
    ZMM_BYTES = 64
};

static int memory_bytes(const Form *form) {
    return min_int((int)form->memory_size, ZMM_BYTES);
}

/* The widest access that fits in the memory operand. */
static int access_width(const Form *form) {
    if (form->memory_size >= 8) {
        return 8;
    }
    if (form->memory_size >= 4) {
        return 4;
    }
    return form->memory_size == 2 ? 2 : 1;
}

/* The operand that holds what is read from r/m; NONE if that is nothing, or a vector register. */
static int read_scalar_rm(X86Instruction *x86, const Form *form) {
    if (x86->is_memory && (form->reads & ROLE_RM)) {
        return x86_read_rm(x86, access_width(form));
    }
    if (!x86->is_memory && (form->reads & ROLE_RM_GENERAL)) {
        return x86_read_rm(x86, 8);
    }
    return NONE;
}

static bool reads_vector_rm(const X86Instruction *x86, const Form *form) {
    return !x86->is_memory && (form->reads & ROLE_RM_VECTOR);
}

static bool is_vector_load(const X86Instruction *x86) {
    bool is_move = x86->opcode == 0x10 || x86->opcode == 0x28 || x86->opcode == 0x6F;
    return is_move && x86->is_memory && x86->map == MAP_0F;
}

/* The commonest case: it writes one vector register, and nothing else. */
static void lift_to_vector(X86Instruction *x86, const Form *form) {
    Instruction *out = x86->out;
    int scalar = read_scalar_rm(x86, form);
    int vector = reads_vector_rm(x86, form) ? x86->rm : NONE;
    bool reads_vvvv = form->reads & ROLE_VVVV_VECTOR;
    bool reads_destination =
        (form->reads & ROLE_REG_VECTOR) || (reads_vvvv && x86->vvvv == x86->reg);
    if (reads_destination) {
        emit_vector_mix(out, x86->reg, scalar, vector);
    } else {
        emit_vector_set(out, x86->reg, scalar, vector);
    }
    if (is_vector_load(x86)) { /* it may be copying a table of pointers, so every word counts */
        for (int offset = 8; offset < memory_bytes(form); offset += 8) {
            x86_read_rm_lane(x86, 8, T0, offset);
            emit_vector_mix(out, x86->reg, T0, NONE);
        }
    }
    if (reads_vvvv) {
        emit_vector_mix(out, x86->reg, NONE, x86->vvvv);
    }
}

/* The operand that holds the input besides r/m, or NONE. */
static int read_other_input(X86Instruction *x86, const Form *form) {
    if (form->reads & ROLE_REG_GENERAL) {
        return x86->reg;
    }
    if (form->reads & ROLE_VVVV_GENERAL) {
        return x86->vvvv;
    }
    if (form->reads & ROLE_REG_VECTOR) {
        emit_lane_load(x86->out, 8, T1, x86->reg, 0);
        return T1;
    }
    return has_bit(form->implicit_writes, RAX) ? RAX : NONE; /* as in MUL and DIV */
}

/* Every output = T0. */
static void write_outputs(X86Instruction *x86, const Form *form) {
    Instruction *out = x86->out;
    if (form->writes & ROLE_FLAGS) {
        emit_move(out, 8, FLAGS, T0);
    }
    if (x86->is_memory && (form->writes & ROLE_RM)) {
        for (int offset = 0; offset < memory_bytes(form); offset += 8) {
            x86_write_rm_lane(x86, access_width(form), T0, offset);
        }
    } else if (form->writes & ROLE_RM_GENERAL) {
        emit_move(out, 8, x86->rm, T0);
    } else if (form->writes & ROLE_RM_VECTOR) {
        emit_vector_set(out, x86->rm, T0, NONE);
    }
    if (form->writes & ROLE_REG_GENERAL) {
        emit_move(out, 8, x86->reg, T0);
    }
    if (form->writes & ROLE_REG_VECTOR) {
        emit_vector_set(out, x86->reg, T0, NONE);
    }
    if (form->writes & ROLE_VVVV_GENERAL) {
        emit_move(out, 8, x86->vvvv, T0);
    }
    if (form->writes & ROLE_VVVV_VECTOR) {
        emit_vector_set(out, x86->vvvv, T0, NONE);
    }
    for (int reg = 0; reg < X86_REGISTER_COUNT; reg++) {
        if (has_bit(form->implicit_writes, reg) && reg != RSP) {
            emit_move(out, 8, reg, T0);
        }
    }
}

void x86_lift_by_form(X86Instruction *x86, const Form *form) {
    if (!form->writes && !form->implicit_writes) {
        return;
    }
    if (form->writes == ROLE_REG_VECTOR) {
        lift_to_vector(x86, form);
        return;
    }
    int rm = read_scalar_rm(x86, form);
    if (reads_vector_rm(x86, form)) {
        emit_lane_load(x86->out, 8, T0, x86->rm, 0);
        rm = T0;
    }
    int other = read_other_input(x86, form);
    emit_opaque(x86->out, T0, rm, other);
    write_outputs(x86, form);
}
