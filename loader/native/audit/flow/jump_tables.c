/* Reading a switch's table of 32-bit offsets from the table's own start, as compilers make for
 * position-independent code: `lea base, [table]; movsxd to, [base + 4 * index]; add to, base`. */
#include "flow/builder.h"

enum {
    ENTRY_BYTES = 4
};

/* The operation of the jump's own run that gives it its target, or NULL. */
static const Op *definition_of_target(const Builder *builder) {
    const Lifted *jump = &LAST(builder->lifted);
    const Lifted *first = jump;
    while (first > builder->lifted.items && first[-1].flow == FLOW_NEXT &&
           first[-1].address + first[-1].length == first->address) {
        first--;
    }
    int wanted = jump->via;
    for (size_t stop = builder->ops.count; stop > first->first_op; stop--) {
        const Op *op = &builder->ops.items[stop - 1];
        if (op->to != wanted) {
            continue;
        }
        if (op->code != OP_MOVE) {
            return op;
        }
        wanted = op->left;
    }
    return NULL;
}

/* A case lies in the function, or in a part that the compiler has moved away as unlikely. */
static bool may_be_case(const Builder *builder, u64 address) {
    const Program *program = builder->program;
    if (!code_left(program, address)) {
        return false;
    }
    u32 node = node_at(program, address);
    return node == node_at(program, builder->entry) ||
           node == node_at(program, LAST(builder->lifted).address) ||
           (node_of(program, node)->is_listed && !node_of(program, node)->is_entered);
}

/* Clang points a case that can't occur at the function's end. */
static bool is_past_function(const Builder *builder, u64 address) {
    const Range *function = range_at(&builder->program->listed, builder->entry);
    return function && function->stop == address;
}

/* The table ends at the next address that anything names, or at an entry that can't be one. */
static void read_cases(Builder *builder, u64 table) {
    const Program *program = builder->program;
    u32 node = node_starting_at(program, table);
    const Segment *segment = segment_at(program, table);
    if (node == NO_NODE || !segment || segment->is_writable || node_of(program, node)->is_code) {
        return;
    }
    u64 start = table - segment->address;
    u64 stop = min_u64(start + node_size(program, node), segment->file_size);
    for (u64 at = start; at + ENTRY_BYTES <= stop && builder->table_entries_left;
         at += ENTRY_BYTES) {
        builder->table_entries_left--;
        const u8 *bytes = segment->bytes + at;
        u64 entry = bytes[0] | (u64)bytes[1] << 8 | (u64)bytes[2] << 16 | (u64)bytes[3] << 24;
        u64 address = table + (u64)sign_extend(entry, 8 * ENTRY_BYTES);
        if (is_past_function(builder, address)) {
            continue;
        }
        if (!may_be_case(builder, address)) {
            return;
        }
        PUSH(program->allocator, builder->cases, address);
    }
}

static int compare_addresses(const void *left, const void *right) {
    return compare_u64(*(const u64 *)left, *(const u64 *)right);
}

static void drop_repeated_cases(Addresses *cases, size_t first) {
    qsort(cases->items + first, cases->count - first, sizeof(u64), compare_addresses);
    size_t kept = first + 1;
    for (size_t index = kept; index < cases->count; index++) {
        if (cases->items[index] != cases->items[kept - 1]) {
            cases->items[kept] = cases->items[index];
            kept++;
        }
    }
    cases->count = kept;
}

bool read_jump_table(Builder *builder) {
    const Op *sum = definition_of_target(builder);
    if (!sum || sum->code != OP_ADD || sum->left >= REGISTER_COUNT ||
        sum->right >= REGISTER_COUNT) {
        return false;
    }
    size_t first = builder->cases.count;
    read_cases(builder, builder->latest_address[sum->right]);
    if (builder->cases.count == first) {
        read_cases(builder, builder->latest_address[sum->left]);
    }
    if (builder->cases.count == first || !builder->table_entries_left) {
        builder->cases.count = first;
        return false;
    }
    drop_repeated_cases(&builder->cases, first);
    Switch found = {LAST(builder->lifted).address, (u32)first, (u32)builder->cases.count};
    PUSH(builder->program->allocator, builder->switches, found);
    return true;
}
