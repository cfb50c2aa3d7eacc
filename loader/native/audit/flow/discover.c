/* Finding and lifting the instructions that belong to one function. */
#include "flow/builder.h"

static bool is_node_start(const Program *program, u64 address) {
    return node_starting_at(program, address) != NO_NODE;
}

/* The slot of the loader's through which an indirect call goes, or NULL. */
static const Pointer *linkage_slot_of(const Program *program, const Instruction *call) {
    const Op *load = &call->ops[0];
    if (!call->op_count || load->code != OP_LOAD || load->left != ABSOLUTE) {
        return NULL;
    }
    const Pointer *pointer = pointer_at(program, (u64)load->immediate);
    return pointer && pointer->is_linkage ? pointer : NULL;
}

static bool never_returns(const Program *program, const Instruction *call) {
    u64 target = call->target;
    if (call->via != NONE) {
        const Pointer *pointer = linkage_slot_of(program, call);
        if (!pointer) {
            return false;
        }
        if (pointer->kind == POINTS_TO_IMPORT) {
            return program->imports.items[pointer->target].never_returns;
        }
        target = pointer->target;
    }
    u32 callee = node_starting_at(program, target);
    return callee != NO_NODE && node_of(program, callee)->is_code &&
           !node_of(program, callee)->returns;
}

/* Whether a table lies among the code here. */
static bool is_data(const Program *program, u64 address) {
    if (is_marked(program, MARK_ACCESSED, address)) {
        return true;
    }
    /* The jump tables of a fixed image hold the addresses of labels. */
    bool labels_are_taken = program->architecture->jump_tables_count_from_code || program->is_fixed;
    return !labels_are_taken && is_marked(program, MARK_TAKEN, address);
}

static void add_leader(Builder *builder, u64 address) {
    set_mark(builder->program, MARK_START, address);
    PUSH(builder->program->allocator, builder->leaders, address);
}

/* The instruction's flow as a block has it. A call is an operation, and ends no block. */
static u8 flow_in_graph(const Program *program, const Instruction *instruction) {
    if (instruction->flow == FLOW_JUMP && instruction->via != NONE) {
        return FLOW_INDIRECT_JUMP;
    }
    if (instruction->flow == FLOW_CALL) {
        return never_returns(program, instruction) ? FLOW_TRAP : FLOW_NEXT;
    }
    return instruction->flow;
}

static void add_instruction(Builder *builder, u64 address, const Instruction *instruction) {
    Allocator *allocator = builder->program->allocator;
    Lifted lifted = {
        .address = address,
        .target = instruction->target,
        .first_op = (u32)builder->ops.count,
        .length = instruction->length,
        .flow = flow_in_graph(builder->program, instruction),
        .condition = instruction->condition,
        .via = instruction->via,
    };
    PUSH(allocator, builder->lifted, lifted);
    set_mark(builder->program, MARK_DECODED, address);
    if (share_a_trait(instruction->traits, builder->lacking)) {
        Op use = {.code = OP_USE, .to = NONE, .immediate = (i64)address};
        PUSH(allocator, builder->ops, use);
    }
    for (int index = 0; index < instruction->op_count; index++) {
        Op op = instruction->ops[index];
        PUSH(allocator, builder->ops, op);
        if (op.code == OP_ADDRESS && op.to < REGISTER_COUNT) {
            builder->latest_address[op.to] = (u64)op.immediate;
        }
    }
    if (instruction->flow == FLOW_CALL) {
        Op call = {.code = OP_CALL, .to = NONE, .left = instruction->via};
        call.immediate = (i64)instruction->target;
        PUSH(allocator, builder->ops, call);
    }
    if (lifted.flow == FLOW_JUMP || lifted.flow == FLOW_BRANCH) {
        add_leader(builder, lifted.target);
    }
    if (lifted.flow == FLOW_INDIRECT_JUMP && read_jump_table(builder)) {
        LAST(builder->lifted).flow = FLOW_SWITCH;
        for (size_t index = LAST(builder->switches).first_case; index < builder->cases.count;
             index++) {
            add_leader(builder, builder->cases.items[index]);
        }
    }
    builder->has_indirect_jump |= LAST(builder->lifted).flow == FLOW_INDIRECT_JUMP;
}

/* Lifts from `address` until control leaves, or arrives at what is lifted already. */
static void lift_run(Builder *builder, u64 address) {
    Program *program = builder->program;
    u64 left = code_left(program, address);
    const u8 *bytes = code_bytes(program, address);
    bool follows_call = false;
    while (true) {
        Instruction instruction;
        lift_bytes(program, bytes, left, address, &instruction);
        add_instruction(builder, address, &instruction);
        Lifted *last = &LAST(builder->lifted);
        if (!falls_through(last->flow)) {
            return;
        }
        address += instruction.length;
        bytes += instruction.length;
        left -= instruction.length;

        /* A call that is followed by another node, or by a table, never returns. */
        follows_call = instruction.flow == FLOW_CALL || (follows_call && instruction.is_padding);
        if (follows_call && is_node_start(program, address)) {
            last->flow = FLOW_TRAP;
            return;
        }
        if (is_marked(program, MARK_DECODED, address)) {
            add_leader(builder, address);
            return;
        }
        if (!left || (follows_call && is_data(program, address))) {
            last->flow = FLOW_TRAP;
            return;
        }
    }
}

static bool is_another_function(const Builder *builder, u64 address) {
    if (address == builder->entry) {
        return false;
    }
    u32 node = node_starting_at(builder->program, address);
    return node != NO_NODE && node_of(builder->program, node)->is_entered;
}

static void add_run(Builder *builder, u64 address) {
    Run run = {.address = address, .first = (u32)builder->lifted.count};
    if (is_another_function(builder, address)) {
        Instruction tail_call = {.flow = FLOW_TAIL_CALL, .via = NONE, .target = address};
        add_instruction(builder, address, &tail_call);
    } else {
        lift_run(builder, address);
    }
    run.stop = (u32)builder->lifted.count;
    PUSH(builder->program->allocator, builder->runs, run);
}

/* Lifts all that `leader` leads to. */
static void follow(Builder *builder, u64 leader) {
    const Program *program = builder->program;
    add_leader(builder, leader);
    while (builder->leaders_followed < builder->leaders.count) {
        u64 address = builder->leaders.items[builder->leaders_followed];
        builder->leaders_followed++;
        if (code_left(program, address) && !is_marked(program, MARK_DECODED, address)) {
            add_run(builder, address);
        }
    }
}

static int compare_runs(const void *left, const void *right) {
    return compare_u64(((const Run *)left)->address, ((const Run *)right)->address);
}

static void sort_runs(Builder *builder) {
    qsort(builder->runs.items, builder->runs.count, sizeof(Run), compare_runs);
}

static const Lifted *last_of_run(const Builder *builder, size_t run) {
    return &builder->lifted.items[builder->runs.items[run].stop - 1];
}

/* The table of a computed goto holds the addresses of labels. Only MSVC keeps the table itself
 * within an unwind entry. */
static bool is_data_in_gap(const Builder *builder, u64 address) {
    const Program *program = builder->program;
    bool may_be_label =
        builder->has_indirect_jump && !program->is_windows && range_at(&program->listed, address);
    return may_be_label ? is_marked(program, MARK_ACCESSED, address) : is_data(program, address);
}

/* Follows what starts from `*address` to `stop`, and moves the address on. False at a table. */
static bool follow_gap(Builder *builder, u64 *address, u64 stop) {
    Program *program = builder->program;
    while (*address < stop) {
        if (program->architecture->has_literal_pools && is_data(program, *address)) {
            return false;
        }
        Instruction instruction;
        lift_at(program, *address, &instruction);
        if (!instruction.is_padding && !is_marked(program, MARK_DECODED, *address)) {
            if (has_trait(instruction.traits, TRAIT_INVALID) || is_data_in_gap(builder, *address)) {
                return false;
            }
            PUSH(program->allocator, builder->indirect_targets, *address);
            follow(builder, *address);
        }
        *address += instruction.length;
    }
    return true;
}

/* What lies between the runs, and is no padding, is an exception's handlers, or the cases of a
 * table that was not read. */
static void follow_gaps(Builder *builder, u32 node) {
    u64 address = builder->entry;
    u64 stop = address + node_size(builder->program, node);
    size_t direct_runs = builder->runs.count;
    sort_runs(builder);
    for (size_t run = 0; run < direct_runs && address < stop; run++) {
        if (!follow_gap(builder, &address, min_u64(builder->runs.items[run].address, stop))) {
            return;
        }
        const Lifted *last = last_of_run(builder, run);
        u64 run_stop = last->address + last->length;
        if (run_stop > address && last->address < stop) {
            address = run_stop;
        }
    }
    follow_gap(builder, &address, stop);
}

static bool may_have_indirect_targets(Builder *builder, u32 node) {
    /* Only a function of the unwind table can have handlers. */
    bool may_have_any = node_of(builder->program, node)->is_listed || builder->has_indirect_jump;
    return may_have_any && !import_behind_stub(builder->program, builder->entry);
}

void discover_code(Builder *builder, u32 node) {
    builder->entry = node_start(builder->program, node);
    builder->lifted.count = 0;
    builder->ops.count = 0;
    builder->runs.count = 0;
    builder->leaders.count = 0;
    builder->leaders_followed = 0;
    builder->indirect_targets.count = 0;
    builder->switches.count = 0;
    builder->cases.count = 0;
    builder->has_indirect_jump = false;
    memset(builder->latest_address, 0, sizeof builder->latest_address);
    builder->table_entries_left = MAX_JUMP_TABLE_ENTRIES;
    follow(builder, builder->entry);
    if (may_have_indirect_targets(builder, node)) {
        follow_gaps(builder, node);
    }
    sort_runs(builder);
}
