/* Cutting a function's instructions into basic blocks, and putting those in order. */
#include "flow/builder.h"

#define UNVISITED UINT32_MAX

static u32 block_at(const Builder *builder, u64 address) {
    size_t low = 0;
    size_t high = builder->blocks.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        u64 start = builder->blocks.items[middle].address;
        if (start == address) {
            return (u32)middle;
        }
        if (start < address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return NO_BLOCK;
}

static u32 end_of_ops(const Builder *builder, u32 lifted) {
    bool is_last = lifted + 1 == builder->lifted.count;
    return is_last ? (u32)builder->ops.count : builder->lifted.items[lifted + 1].first_op;
}

/* Until the blocks are linked, `next` holds the index of a block's last instruction. */
static void cut_run(Builder *builder, Run run) {
    for (u32 index = run.first; index < run.stop; index++) {
        const Lifted *lifted = &builder->lifted.items[index];
        bool starts_block = index == run.first || lifted[-1].flow != FLOW_NEXT ||
                            is_marked(builder->program, MARK_START, lifted->address);
        if (starts_block) {
            Block block = {.address = lifted->address, .first_op = lifted->first_op};
            PUSH(builder->program->allocator, builder->blocks, block);
        }
        Block *current = &LAST(builder->blocks);
        current->op_count = end_of_ops(builder, index) - current->first_op;
        current->next = index;
    }
}

static int compare_blocks(const void *left, const void *right) {
    return compare_u64(((const Block *)left)->address, ((const Block *)right)->address);
}

/* They are in order already, unless runs overlap, as where a branch skips a prefix. */
static void sort_blocks(Builder *builder) {
    Block *blocks = builder->blocks.items;
    for (size_t index = 1; index < builder->blocks.count; index++) {
        if (blocks[index - 1].address >= blocks[index].address) {
            qsort(blocks, builder->blocks.count, sizeof(Block), compare_blocks);
            return;
        }
    }
}

static void link_block(Builder *builder, u32 index) {
    Block *block = &builder->blocks.items[index];
    const Lifted *last = &builder->lifted.items[block->next];
    block->flow = last->flow;
    block->condition = last->condition;
    block->via = last->via;
    block->next = NO_BLOCK;
    block->taken = NO_BLOCK;
    if (falls_through(last->flow)) {
        u64 stop = last->address + last->length;
        bool is_adjacent = index + 1 < builder->blocks.count && block[1].address == stop;
        block->next = is_adjacent ? index + 1 : block_at(builder, stop);
    }
    if (last->flow == FLOW_JUMP || last->flow == FLOW_BRANCH) {
        block->taken = block_at(builder, last->target);
    }
}

static u32 add_more_cases(Builder *builder, u32 taken, u32 next) {
    /* Its address keeps the blocks in order, and is that of no instruction. */
    Block block = {.address = UINT64_MAX, .flow = FLOW_MORE_CASES, .taken = taken, .next = next};
    PUSH(builder->program->allocator, builder->blocks, block);
    return (u32)builder->blocks.count - 1;
}

static int compare_switches(const void *left, const void *right) {
    return compare_u64(((const Switch *)left)->address, ((const Switch *)right)->address);
}

static void link_switch(Builder *builder, u32 index, u64 jump) {
    Switch key = {.address = jump};
    const Switch *found = bsearch(&key, builder->switches.items, builder->switches.count,
                                  sizeof(Switch), compare_switches);
    u32 more = NO_BLOCK;
    for (u32 stop = found->stop; stop > found->first_case + 1; stop--) {
        more = add_more_cases(builder, block_at(builder, builder->cases.items[stop - 1]), more);
    }
    builder->blocks.items[index].next = more;
    builder->blocks.items[index].taken = block_at(builder, builder->cases.items[found->first_case]);
}

static void cut_into_blocks(Builder *builder) {
    builder->blocks.count = 0;
    for (size_t run = 0; run < builder->runs.count; run++) {
        cut_run(builder, builder->runs.items[run]);
    }
    sort_blocks(builder);
    if (builder->switches.count) {
        qsort(builder->switches.items, builder->switches.count, sizeof(Switch), compare_switches);
    }
    size_t blocks_of_code = builder->blocks.count;
    for (u32 index = 0; index < blocks_of_code; index++) {
        const Lifted *last = &builder->lifted.items[builder->blocks.items[index].next];
        link_block(builder, index);
        if (last->flow == FLOW_SWITCH) {
            link_switch(builder, index, last->address);
        }
    }
}

static void clear_marks(Builder *builder) {
    for (size_t index = 0; index < builder->lifted.count; index++) {
        clear_mark(builder->program, MARK_DECODED, builder->lifted.items[index].address);
    }
    for (size_t index = 0; index < builder->leaders.count; index++) {
        clear_mark(builder->program, MARK_START, builder->leaders.items[index]);
    }
}

static bool is_unvisited(const Builder *builder, u32 block) {
    return block != NO_BLOCK && builder->rank.items[block] == UNVISITED;
}

/* The later successor is visited first, so that a loop's exit is ranked after its body. */
static u32 unvisited_successor(const Builder *builder, const Block *block) {
    u32 later = block->taken > block->next ? block->taken : block->next;
    u32 earlier = block->taken > block->next ? block->next : block->taken;
    if (is_unvisited(builder, later)) {
        return later;
    }
    return is_unvisited(builder, earlier) ? earlier : NO_BLOCK;
}

static void start_visit(Builder *builder, u32 block) {
    builder->rank.items[block] = 0;
    PUSH(builder->program->allocator, builder->stack, block);
}

/* A depth-first search, which appends the blocks that it has not met before to `postorder`. */
static void search_from(Builder *builder, u32 root) {
    if (is_unvisited(builder, root)) {
        start_visit(builder, root);
    }
    while (builder->stack.count) {
        u32 successor = unvisited_successor(builder, &builder->blocks.items[LAST(builder->stack)]);
        if (successor != NO_BLOCK) {
            start_visit(builder, successor);
        } else {
            u32 finished = pop_index(&builder->stack);
            PUSH(builder->program->allocator, builder->postorder, finished);
        }
    }
}

/* Ranks the blocks that were appended to `postorder` from `first` on, in reverse. */
static void rank_in_reverse(Builder *builder, size_t first) {
    size_t count = builder->postorder.count;
    for (size_t index = first; index < count; index++) {
        builder->rank.items[builder->postorder.items[index]] = (u32)(first + (count - 1 - index));
    }
}

/* What the entry leads to comes first, and then what only the indirect targets lead to. */
static void rank_blocks(Builder *builder) {
    fill_indices(builder->program->allocator, &builder->rank, builder->blocks.count, UNVISITED);
    builder->postorder.count = 0;
    builder->stack.count = 0;
    search_from(builder, block_at(builder, builder->entry));
    rank_in_reverse(builder, 0);

    size_t direct_blocks = builder->postorder.count;
    for (size_t index = 0; index < builder->indirect_targets.count; index++) {
        u32 block = block_at(builder, builder->indirect_targets.items[index]);
        if (block != NO_BLOCK) {
            builder->blocks.items[block].is_indirect_target = true;
            search_from(builder, block);
        }
    }
    rank_in_reverse(builder, direct_blocks);
}

static u32 rank_of(const Builder *builder, u32 block) {
    return block == NO_BLOCK ? NO_BLOCK : builder->rank.items[block];
}

static Graph *assemble_graph(Builder *builder) {
    u32 count = (u32)builder->postorder.count;
    size_t op_bytes = builder->ops.count * sizeof(Op);
    size_t bytes = sizeof(Graph) + count * sizeof(Block) + op_bytes;
    Graph *graph = allocate(builder->program->allocator, 1, bytes);
    graph->block_count = count;
    graph->has_indirect_targets = builder->indirect_targets.count > 0;
    graph->blocks = (Block *)(graph + 1);
    graph->ops = (Op *)(graph->blocks + count);
    graph->bytes = bytes;
    if (op_bytes) {
        memcpy(graph->ops, builder->ops.items, op_bytes);
    }
    for (u32 index = 0; index < count; index++) {
        u32 original = builder->postorder.items[index];
        Block block = builder->blocks.items[original];
        block.next = rank_of(builder, block.next);
        block.taken = rank_of(builder, block.taken);
        graph->blocks[rank_of(builder, original)] = block;
        graph->has_indirect_jump |= block.flow == FLOW_INDIRECT_JUMP;
    }
    return graph;
}

/* In reverse postorder, only an edge that closes a loop leads backwards. */
static void mark_loop_heads(Graph *graph) {
    for (u32 index = 0; index < graph->block_count; index++) {
        const Block *block = &graph->blocks[index];
        if (block->next <= index) {
            graph->blocks[block->next].is_loop_head = true;
        }
        if (block->taken <= index) {
            graph->blocks[block->taken].is_loop_head = true;
        }
    }
}

Graph *build_graph(Builder *builder, u32 node) {
    discover_code(builder, node);
    cut_into_blocks(builder);
    clear_marks(builder);
    rank_blocks(builder);
    Graph *graph = assemble_graph(builder);
    mark_loop_heads(graph);
    return graph;
}

void free_builder(Builder *builder) {
    free(builder->lifted.items);
    free(builder->ops.items);
    free(builder->runs.items);
    free(builder->leaders.items);
    free(builder->indirect_targets.items);
    free(builder->switches.items);
    free(builder->cases.items);
    free(builder->blocks.items);
    free(builder->postorder.items);
    free(builder->rank.items);
    free(builder->stack.items);
}
