/* Looking things up in a program by address. Any address is safe to ask about. */
#include "program.h"

const Segment *segment_at(const Program *p, u64 address) {
    size_t low = 0, high = p->segments.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const Segment *segment = &p->segments.items[middle];
        if (address < segment->address) high = middle;
        else if (address - segment->address >= segment->size) low = middle + 1;
        else return segment;
    }
    return NULL;
}

u64 code_left(const Program *p, u64 address) {
    size_t low = 0, high = p->code.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (address < p->code.items[middle].start) high = middle;
        else if (address >= p->code.items[middle].stop) low = middle + 1;
        else return p->code.items[middle].stop - address;
    }
    return 0;
}

/* The first pointer at or after `slot`. The last one lies beyond every address. */
const Pointer *pointers_from(const Program *p, u64 slot) {
    size_t low = 0, high = p->pointers.count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (p->pointers.items[middle].slot < slot) low = middle + 1;
        else high = middle;
    }
    return &p->pointers.items[low];
}

const Pointer *pointer_at(const Program *p, u64 slot) {
    const Pointer *found = pointers_from(p, slot);
    return found->slot == slot && in_image(p, slot) ? found : NULL;
}

u32 node_at(const Program *p, u64 address) {
    if (!in_image(p, address)) return NO_NODE;
    u64 offset = address - p->base;
    u32 low = p->node_of_page[offset >> 10], high = p->node_of_page[(offset >> 10) + 1];
    while (low < high) {
        u32 middle = (low + high + 1) / 2;
        if (p->nodes.items[middle].start <= offset) low = middle;
        else high = middle - 1;
    }
    return low;
}

void decode_bytes(Program *p, const u8 *bytes, u64 size, u64 address, Instruction *in) {
    in->length = p->is_arm ? 4 : 1;
    in->flow = FLOW_NEXT, in->via = NONE, in->count = 0, in->target = 0, in->condition = 0;
    in->is_padding = false;
    in->traits = (Traits){{1 << TRAIT_INVALID, 0}};
    if (!p->is_arm && size) decode_x86(p, bytes, size, address, in);
    else if (size >= 4 && address % 4 == 0)
        decode_arm(p, (u32)little_endian(bytes, 4), address, in);
    if (has_trait(in->traits, TRAIT_INVALID))
        in->flow = FLOW_TRAP, in->count = 0, in->target = 0, in->via = NONE;
}

void decode(Program *p, u64 address, Instruction *in) {
    u64 size = code_left(p, address);
    const Segment *segment = size ? segment_at(p, address) : NULL;
    decode_bytes(p, segment ? segment->bytes + (address - segment->address) : NULL, size, address,
                 in);
}

/* The kind of the import that the linker's stub at `address` jumps to; -1 if it is none. */
int import_behind(Program *p, u64 address) {
    Instruction in;
    u64 page = 0, slot = 0;
    for (int count = 0; count < 6; count++, address += in.length) {
        decode(p, address, &in);
        for (const Op *op = in.ops; op < in.ops + in.count; op++) {
            if (op->code == OP_PAGE) page = (u64)op->immediate;
            else if (op->code == OP_LOAD)
                slot = (op->a == ABSOLUTE ? 0 : page) + (u64)op->immediate;
            else if (op->code != OP_ADD) return -1;
        }
        if (in.flow == FLOW_NEXT) continue;
        const Pointer *pointer =
            in.flow == FLOW_JUMP && in.via != NONE ? pointer_at(p, slot) : NULL;
        return pointer && pointer->kind == POINTS_TO_IMPORT ? p->imports.items[pointer->target]
                                                            : -1;
    }
    return -1;
}

void free_program(Program *p) {
    void *owned[] = {
        p->segments.items,  p->code.items,       p->listed.items,     p->pointers.items,
        p->imports.items,   p->entries.items,    p->boundaries.items, p->forms.items,
        p->encodings.items, p->nodes.items,      p->node_of_page,     p->trait_sets.items,
        p->edges.items,     p->first_edge.items, p->sources,          p->first_source,
        p->marks[0],        p->marks[1],         p->marks[2],         p->marks[3],
    };
    for (size_t at = 0; at < sizeof owned / sizeof *owned; at++) free(owned[at]);
    map_free(&p->form_of_key);
    map_free(&p->trait_set_of_hash);
}
