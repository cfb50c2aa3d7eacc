#include "program/program.h"

const Segment *segment_at(const Program *program, u64 address) {
    size_t low = 0;
    size_t high = program->segments.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const Segment *segment = &program->segments.items[middle];
        if (address < segment->address) {
            high = middle;
        } else if (address - segment->address >= segment->size) {
            low = middle + 1;
        } else {
            return segment;
        }
    }
    return NULL;
}

const Range *range_at(const Ranges *ranges, u64 address) {
    size_t low = 0;
    size_t high = ranges->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const Range *range = &ranges->items[middle];
        if (address < range->start) {
            high = middle;
        } else if (address >= range->stop) {
            low = middle + 1;
        } else {
            return range;
        }
    }
    return NULL;
}

u64 code_left(const Program *program, u64 address) {
    const Range *range = range_at(&program->code, address);
    return range ? range->stop - address : 0;
}

const u8 *code_bytes(const Program *program, u64 address) {
    const Segment *segment = segment_at(program, address);
    return segment->bytes + (address - segment->address);
}

const Pointer *pointers_from(const Program *program, u64 slot) {
    size_t low = 0;
    size_t high = pointer_count(program);
    if (slot < program->pointers.items[0].slot) { /* as for all code, and most constants */
        return &program->pointers.items[0];
    }
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (program->pointers.items[middle].slot < slot) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return &program->pointers.items[low];
}

const Pointer *pointer_at(const Program *program, u64 slot) {
    const Pointer *pointer = pointers_from(program, slot);
    return pointer->slot == slot && in_image(program, slot) ? pointer : NULL;
}

u32 node_at(const Program *program, u64 address) {
    if (!in_image(program, address)) {
        return NO_NODE;
    }
    u64 offset = address - program->base;
    u32 low = program->node_index[offset >> NODE_INDEX_SHIFT];
    u32 high = program->node_index[(offset >> NODE_INDEX_SHIFT) + 1];
    while (low < high) {
        u32 middle = (low + high + 1) / 2;
        if (node_of(program, middle)->start <= offset) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low;
}

u32 node_starting_at(const Program *program, u64 address) {
    u32 node = node_at(program, address);
    return node != NO_NODE && node_start(program, node) == address ? node : NO_NODE;
}

void lift_at(Program *program, u64 address, Instruction *out) {
    u64 size = code_left(program, address);
    const u8 *bytes = size ? code_bytes(program, address) : NULL;
    lift_bytes(program, bytes, size, address, out);
}

const Pointer *pointer_behind_stub(Program *program, u64 address) {
    u64 page = 0;
    u64 slot = 0;
    for (int count = 0; count < MAX_STUB_INSTRUCTIONS; count++) {
        Instruction instruction;
        lift_at(program, address, &instruction);
        for (int index = 0; index < instruction.op_count; index++) {
            const Op *op = &instruction.ops[index];
            if (op->code == OP_PAGE) {
                page = (u64)op->immediate;
            } else if (op->code == OP_LOAD) {
                slot = op->left == ABSOLUTE ? (u64)op->immediate : page + (u64)op->immediate;
            } else if (op->code != OP_ADD) {
                return NULL;
            }
        }
        if (instruction.flow != FLOW_NEXT) {
            bool is_indirect_jump = instruction.flow == FLOW_JUMP && instruction.via != NONE;
            return is_indirect_jump ? pointer_at(program, slot) : NULL;
        }
        address += instruction.length;
    }
    return NULL;
}

const Import *import_behind_stub(Program *program, u64 address) {
    const Pointer *pointer = pointer_behind_stub(program, address);
    if (!pointer || pointer->kind != POINTS_TO_IMPORT) {
        return NULL;
    }
    return &program->imports.items[pointer->target];
}

/* Compilers move a function's unlikely paths elsewhere, and those jump back into its middle. */
static bool comes_from_cold_part(const Program *program, Edge incoming, u32 node) {
    if (incoming.kind != EDGE_JUMP || node_of(program, node)->is_jumped_to) {
        return false;
    }
    /* Without an unwind table, the part may have been taken for the end of another function. */
    Edges outgoing = edges_from(program, node);
    for (u32 index = 0; index < outgoing.count; index++) {
        if (same_edges(outgoing.items[index], incoming)) {
            return true;
        }
    }
    return !node_of(program, incoming.node)->is_entered;
}

bool is_referred_to(const Program *program, u32 node) {
    Edges incoming = edges_to(program, node);
    for (u32 index = 0; index < incoming.count; index++) {
        if (!comes_from_cold_part(program, incoming.items[index], node)) {
            return true;
        }
    }
    return false;
}

void free_program(Program *program) {
    free_lift_context(&program->lift_context);
    free(program->segments.items);
    free(program->code.items);
    free(program->listed.items);
    free(program->pointers.items);
    free(program->imports.items);
    free(program->entries.items);
    free(program->boundaries.items);
    free(program->readings);
    free(program->mentions.items);
    free(program->nodes.items);
    free(program->node_index);
    free(program->trait_sets.items);
    map_free(&program->trait_set_of_hash);
    free(program->out_edges.items);
    free(program->first_out_edge.items);
    free(program->in_edges);
    free(program->first_in_edge);
    for (int mark = 0; mark < MARK_COUNT; mark++) {
        free(program->marks[mark]);
    }
    free(program->worklist.items);
}
