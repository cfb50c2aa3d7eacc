/* Reading and writing the operands of an x86-64 instruction. */
#include "arch/x86/lift.h"

/* T2 = base + (index << scale) */
static void emit_base_plus_index(X86Instruction *x86) {
    Instruction *out = x86->out;
    if (x86->index == NONE) {
        emit_number(out, T2, 0);
    } else if (x86->scale) {
        emit(out, OP_SHL, 8, T2, x86->index, IMMEDIATE, x86->scale);
    } else {
        emit_move(out, 8, T2, x86->index); /* it may be the address itself, which a shift loses */
    }
    if (x86->base != NONE) {
        emit(out, OP_ADD, 8, T2, x86->base, T2, 0);
    }
}

void x86_locate(X86Instruction *x86) {
    if (x86->memory_base != NONE) {
        return;
    }
    bool is_address = is_fixed_address(x86, x86->displacement);
    x86->memory_base = T2;
    x86->memory_offset = x86->displacement;
    if (x86->has_segment) { /* thread-local storage */
        emit_opaque(x86->out, T2, NONE, NONE);
    } else if (x86->is_rip_relative) {
        x86->memory_base = ABSOLUTE;
        x86->memory_offset = (i64)(x86->next_address + (u64)x86->displacement);
    } else if (x86->index == NONE && x86->base != NONE && !is_address) {
        x86->memory_base = x86->base;
    } else if (x86->index == NONE && x86->base == NONE && is_address) {
        x86->memory_base = ABSOLUTE;
    } else {
        emit_base_plus_index(x86);
        if (is_address) {
            emit_address(x86->out, T1, x86->displacement);
            emit(x86->out, OP_ADD, 8, T2, T1, T2, 0);
            x86->memory_offset = 0;
        }
    }
}

/* Without REX, the byte registers 4 to 7 are the second bytes of registers 0 to 3. */
static bool is_high_byte(const X86Instruction *x86, int reg, int width) {
    return width == 1 && !x86->rex && reg >= 4 && reg < 8;
}

int x86_read_register(X86Instruction *x86, int reg, int width, int spare) {
    if (!is_high_byte(x86, reg, width)) {
        return reg;
    }
    emit(x86->out, OP_SHR, 4, spare, reg - 4, IMMEDIATE, 8);
    return spare;
}

void x86_write_register(X86Instruction *x86, int reg, int width, int from) {
    if (width >= 4) {
        emit_move(x86->out, width, reg, from);
    } else if (is_high_byte(x86, reg, width)) {
        emit(x86->out, OP_INSERT, width, reg - 4, from, NONE, 8);
    } else {
        emit(x86->out, OP_INSERT, width, reg, from, NONE, 0);
    }
}

int x86_read_rm(X86Instruction *x86, int width) {
    if (!x86->is_memory) {
        return x86_read_register(x86, x86->rm, width, T0);
    }
    x86_read_rm_lane(x86, width, T0, 0);
    return T0;
}

void x86_write_rm(X86Instruction *x86, int width, int from) {
    if (x86->is_memory) {
        x86_write_rm_lane(x86, width, from, 0);
    } else {
        x86_write_register(x86, x86->rm, width, from);
    }
}

void x86_read_rm_lane(X86Instruction *x86, int width, int to, int offset) {
    if (x86->is_memory) {
        x86_locate(x86);
        emit_load(x86->out, width, to, x86->memory_base, x86->memory_offset + offset);
    } else {
        emit_lane_load(x86->out, width, to, x86->rm, offset);
    }
}

void x86_write_rm_lane(X86Instruction *x86, int width, int from, int offset) {
    if (x86->is_memory) {
        x86_locate(x86);
        emit_store(x86->out, width, from, x86->memory_base, x86->memory_offset + offset);
    } else {
        emit_lane_store(x86->out, width, from, x86->rm, offset);
    }
}
