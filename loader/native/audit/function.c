/* Build a function's control-flow graph by following its branches from its entry. */
#include "function.h"

static const Node *node_starting_at(const Program *p, u64 address) {
    u32 node = node_at(p, address);
    return node != NO_NODE && node_start(p, node) == address ? &p->nodes.items[node] : NULL;
}

static bool never_returns(const Program *p, const Instruction *call) {
    u64 target = call->target;
    if (call->via != NONE) {
        const Op *load = &call->ops[0];
        bool is_slot = call->count && load->code == OP_LOAD && load->a == ABSOLUTE;
        const Pointer *pointer = is_slot ? pointer_at(p, (u64)load->immediate) : NULL;
        if (!pointer || !pointer->is_linkage) return false;
        if (pointer->kind == POINTS_TO_IMPORT)
            return import_ends(p->imports.items[pointer->target]);
        target = pointer->target;
    }
    const Node *callee = node_starting_at(p, target);
    return callee && callee->is_code && !callee->returns;
}

/* A table among the code. On AArch64 an address that is only taken is a jump table's base. */
static bool is_data(const Program *p, u64 address) {
    return is_marked(p, MARK_ACCESSED, address) ||
           (!p->is_arm && !p->is_fixed && is_marked(p, MARK_TAKEN, address));
}

static void branch_to(Program *p, Builder *b, u64 address) {
    set_mark(p, MARK_LEADER, address, true);
    PUSH(p, b->pending, address);
}

static void add_step(Program *p, Builder *b, u64 address, const Instruction *in, Traits lacking) {
    PUSH(p, b->steps,
         (Step){address, in->target, (u32)b->ops.count, in->length, in->flow, in->condition,
                in->via});
    set_mark(p, MARK_DECODED, address, true);
    if (share_a_trait(in->traits, lacking))
        PUSH(p, b->ops, (Op){.code = OP_USE, .to = NONE, .immediate = (i64)address});
    for (int at = 0; at < in->count; at++) PUSH(p, b->ops, in->ops[at]);
}

static void add_call(Program *p, Builder *b, int via, u64 target) {
    PUSH(p, b->ops, (Op){.code = OP_CALL, .to = NONE, .a = (u8)via, .immediate = (i64)target});
}

/* Decode from `address` until control leaves, or arrives at what is decoded already. */
static void follow(Program *p, Builder *b, u64 entry, u64 address, Traits lacking) {
    Run run = {address, (u32)b->steps.count, 0};
    Instruction in;
    const Node *other = address == entry ? NULL : node_starting_at(p, address);
    u64 left = code_left(p, address);
    const Segment *segment = segment_at(p, address);
    for (bool follows_call = false;; address += in.length, left -= in.length) {
        if (other && other->is_entered) {
            in = (Instruction){.flow = FLOW_TAIL_CALL, .via = NONE, .target = address};
        } else if (!left ||
                   (follows_call && (node_starting_at(p, address) || is_data(p, address)))) {
            b->steps.items[b->steps.count - 1].flow = FLOW_TRAP; /* the call never returns */
            break;
        } else {
            decode_bytes(p, segment->bytes + (address - segment->address), left, address, &in);
        }
        if (in.flow == FLOW_JUMP && in.via != NONE) in.flow = FLOW_SWITCH;
        add_step(p, b, address, &in, lacking);
        follows_call = in.flow == FLOW_CALL || (follows_call && in.is_padding);
        if (in.flow == FLOW_CALL) {
            add_call(p, b, in.via, in.target);
            b->steps.items[b->steps.count - 1].flow = in.flow =
                never_returns(p, &in) ? FLOW_TRAP : FLOW_NEXT;
        }
        if (in.flow == FLOW_JUMP || in.flow == FLOW_BRANCH) branch_to(p, b, in.target);
        if (in.flow != FLOW_NEXT && in.flow != FLOW_BRANCH) break;
        if (is_marked(p, MARK_DECODED, address + in.length)) {
            if (follows_call && node_starting_at(p, address + in.length))
                b->steps.items[b->steps.count - 1].flow = FLOW_TRAP;
            else branch_to(p, b, address + in.length);
            break;
        }
    }
    run.stop = (u32)b->steps.count;
    PUSH(p, b->runs, run);
}

static void follow_pending(Program *p, Builder *b, u64 entry, size_t *done, Traits lacking) {
    while (*done < b->pending.count) {
        u64 address = b->pending.items[(*done)++];
        if (code_left(p, address) && !is_marked(p, MARK_DECODED, address))
            follow(p, b, entry, address, lacking);
    }
}

static int by_address(const void *a, const void *b) {
    u64 first = ((const Run *)a)->address, second = ((const Run *)b)->address;
    return (first > second) - (first < second);
}

/* What lies between the runs, and is no padding, is a switch's cases or an exception's handlers. */
static void follow_orphans(Program *p, Builder *b, u32 node, size_t *done, Traits lacking) {
    u64 entry = node_start(p, node), stop = entry + node_size(p, node);
    size_t known = b->runs.count;
    qsort(b->runs.items, known, sizeof(Run), by_address);
    u64 at = entry;
    Instruction in;
    for (size_t run = 0; run <= known && at < stop; run++) {
        u64 gap_stop =
            run < known && b->runs.items[run].address < stop ? b->runs.items[run].address : stop;
        for (; at < gap_stop; at += in.length) {
            if (is_data(p, at) && p->is_arm) return;
            decode(p, at, &in);
            if (in.is_padding || is_marked(p, MARK_DECODED, at)) continue;
            if (has_trait(in.traits, TRAIT_INVALID) || is_data(p, at)) return;
            PUSH(p, b->orphans, (u32)(at - entry));
            branch_to(p, b, at);
            follow_pending(p, b, entry, done, lacking);
        }
        if (run == known) break;
        const Step *last = &b->steps.items[b->runs.items[run].stop - 1];
        if (last->address + last->length > at && last->address < stop)
            at = last->address + last->length;
    }
}

static u32 block_at(const Builder *b, u64 address) {
    size_t low = 0, high = b->blocks.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (b->blocks.items[middle].address == address) return (u32)middle;
        if (b->blocks.items[middle].address < address) low = middle + 1;
        else high = middle;
    }
    return NO_BLOCK;
}

/* Until the blocks are linked, `next` holds the index of a block's last step. */
static void cut_into_blocks(Program *p, Builder *b) {
    qsort(b->runs.items, b->runs.count, sizeof(Run), by_address);
    bool is_sorted = true;
    for (const Run *run = b->runs.items; run < b->runs.items + b->runs.count; run++) {
        for (u32 at = run->first; at < run->stop; at++) {
            const Step *step = &b->steps.items[at];
            if (at == run->first || step[-1].flow != FLOW_NEXT ||
                is_marked(p, MARK_LEADER, step->address)) {
                is_sorted &= !b->blocks.count ||
                             b->blocks.items[b->blocks.count - 1].address < step->address;
                PUSH(p, b->blocks, (Block){.address = step->address, .first_op = step->first_op});
            }
            Block *block = &b->blocks.items[b->blocks.count - 1];
            block->op_count =
                (at + 1 < b->steps.count ? step[1].first_op : (u32)b->ops.count) - block->first_op;
            block->next = at;
        }
    }
    /* Runs overlap where a branch skips a prefix. A block, like a run, begins with its address. */
    if (!is_sorted) qsort(b->blocks.items, b->blocks.count, sizeof(Block), by_address);
    for (Block *block = b->blocks.items; block < b->blocks.items + b->blocks.count; block++) {
        const Step *last = &b->steps.items[block->next];
        block->flow = last->flow, block->condition = last->condition, block->via = last->via;
        bool goes_on = last->flow == FLOW_NEXT || last->flow == FLOW_BRANCH;
        bool is_adjacent = block + 1 < b->blocks.items + b->blocks.count &&
                           block[1].address == last->address + last->length;
        block->next = !goes_on      ? NO_BLOCK
                      : is_adjacent ? (u32)(block + 1 - b->blocks.items)
                                    : block_at(b, last->address + last->length);
        block->taken = last->flow == FLOW_JUMP || last->flow == FLOW_BRANCH
                           ? block_at(b, last->target)
                           : NO_BLOCK;
    }
}

static void fill(Program *p, Numbers *numbers, size_t count, u32 value) {
    for (numbers->count = 0; numbers->count < count;) PUSH(p, *numbers, value);
}

/* Append the blocks that `root` leads to, and that have no rank yet, to `order` in postorder. */
static void visit(Program *p, Builder *b, u32 root) {
    if (b->rank.items[root] != NO_BLOCK) return;
    b->rank.items[root] = 0;
    PUSH(p, b->stack, root);
    while (b->stack.count) {
        const Block *block = &b->blocks.items[b->stack.items[b->stack.count - 1]];
        /* The later successor is visited first, so that a loop's exit is ranked after its body. */
        u32 late = block->taken > block->next ? block->taken : block->next,
            early = block->taken ^ block->next ^ late;
        u32 child = late != NO_BLOCK && b->rank.items[late] == NO_BLOCK ? late : early;
        if (child != NO_BLOCK && b->rank.items[child] == NO_BLOCK)
            b->rank.items[child] = 0, PUSH(p, b->stack, child);
        else b->stack.count--, PUSH(p, b->order, b->stack.items[b->stack.count]);
    }
}

static Function *ranked(Program *p, Builder *b, u64 entry) {
    u32 first = block_at(b, entry);
    fill(p, &b->rank, b->blocks.count, NO_BLOCK);
    b->order.count = b->stack.count = 0;
    visit(p, b, first);
    size_t own = b->order.count;
    for (size_t at = 0; at < b->orphans.count; at++) {
        u32 orphan = block_at(b, entry + b->orphans.items[at]);
        if (orphan != NO_BLOCK) b->blocks.items[orphan].is_orphan = true, visit(p, b, orphan);
    }
    u32 count = (u32)b->order.count;
    for (u32 at = 0; at < count; at++)
        b->rank.items[b->order.items[at]] = (u32)(at < own ? own - 1 - at : count - 1 - (at - own));

    size_t bytes = sizeof(Function) + count * sizeof(Block) + b->ops.count * sizeof(Op);
    Function *f = allocate(p, 1, bytes);
    *f = (Function){.count = count,
                    .has_orphans = b->orphans.count > 0,
                    .blocks = (Block *)(f + 1),
                    .bytes = bytes};
    f->ops = (Op *)(f->blocks + count);
    if (b->ops.count) memcpy(f->ops, b->ops.items, b->ops.count * sizeof(Op));
    for (u32 at = 0; at < count; at++) {
        Block *block = &f->blocks[b->rank.items[b->order.items[at]]];
        *block = b->blocks.items[b->order.items[at]];
        if (block->next != NO_BLOCK) block->next = b->rank.items[block->next];
        if (block->taken != NO_BLOCK) block->taken = b->rank.items[block->taken];
        f->has_switch |= block->flow == FLOW_SWITCH;
    }
    for (u32 at = 0; at < count; at++) {
        if (f->blocks[at].next <= at) f->blocks[f->blocks[at].next].is_loop_head = true;
        if (f->blocks[at].taken <= at) f->blocks[f->blocks[at].taken].is_loop_head = true;
    }
    return f;
}

Function *build_function(Program *p, Builder *b, u32 node, Traits lacking) {
    u64 entry = node_start(p, node);
    size_t done = 0;
    b->steps.count = b->runs.count = b->ops.count = b->pending.count = b->blocks.count =
        b->orphans.count = 0;
    branch_to(p, b, entry);
    follow_pending(p, b, entry, &done, lacking);
    bool may_have_orphans = p->nodes.items[node].is_listed;
    for (size_t at = 0; at < b->runs.count; at++)
        may_have_orphans |= b->steps.items[b->runs.items[at].stop - 1].flow == FLOW_SWITCH;
    if (may_have_orphans && import_behind(p, entry) < 0) follow_orphans(p, b, node, &done, lacking);
    cut_into_blocks(p, b);
    for (size_t at = 0; at < b->steps.count; at++)
        set_mark(p, MARK_DECODED, b->steps.items[at].address, false);
    for (size_t at = 0; at < b->pending.count; at++)
        set_mark(p, MARK_LEADER, b->pending.items[at], false);
    return ranked(p, b, entry);
}

/* Post-dominators, by Cooper, Harvey and Kennedy's iteration. Block `count` stands for the exit. */
static void find_meetings(Program *p, Builder *b, Function *f, int paths) {
    u32 exit = f->count;
    fill(p, &b->first_source, exit + 3, 0);
    fill(p, &b->sources, 2 * (size_t)exit, 0);
    for (int pass = 0; pass < 2; pass++) {
        for (u32 at = 0; at < exit; at++) {
            const Block *block = &f->blocks[at];
            bool is_end = block->next == NO_BLOCK && block->taken == NO_BLOCK;
            u32 successors[] = {
                is_end && (paths == ALL_PATHS || block->flow != FLOW_TRAP) ? exit : block->next,
                block->taken};
            for (int which = 0; which < 2; which++) {
                if (successors[which] == NO_BLOCK) continue;
                if (pass) b->sources.items[b->first_source.items[successors[which] + 1]++] = at;
                else b->first_source.items[successors[which] + 2]++;
            }
        }
        for (u32 at = 2; !pass && at < exit + 3; at++)
            b->first_source.items[at] += b->first_source.items[at - 1];
    }
    /* Number the blocks in postorder of the reversed graph. The stack holds a block and a cursor.
     */
    fill(p, &b->rank, exit + 1, NO_BLOCK);
    b->order.count = b->stack.count = 0;
    b->rank.items[exit] = 0, PUSH(p, b->stack, exit),
    PUSH(p, b->stack, b->first_source.items[exit]);
    while (b->stack.count) {
        u32 block = b->stack.items[b->stack.count - 2],
            cursor = b->stack.items[b->stack.count - 1]++;
        if (cursor == b->first_source.items[block + 1]) {
            b->rank.items[block] = (u32)PUSH(p, b->order, block), b->stack.count -= 2;
        } else if (b->rank.items[block = b->sources.items[cursor]] == NO_BLOCK) {
            b->rank.items[block] = 0, PUSH(p, b->stack, block),
            PUSH(p, b->stack, b->first_source.items[block]);
        }
    }
    fill(p, &b->stack, exit + 1, NO_BLOCK);
    u32 *meeting = b->stack.items, *rank = b->rank.items;
    meeting[exit] = exit;
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t at = b->order.count - 1; at-- > 0;) {
            const Block *block = &f->blocks[b->order.items[at]];
            u32 one = block->next != NO_BLOCK && meeting[block->next] != NO_BLOCK ? block->next
                                                                                  : NO_BLOCK;
            u32 other =
                block->taken != NO_BLOCK && meeting[block->taken] != NO_BLOCK ? block->taken : one;
            if (one == NO_BLOCK) one = other = other == NO_BLOCK ? exit : other;
            while (one != other) {
                if (rank[one] < rank[other]) one = meeting[one];
                else other = meeting[other];
            }
            changed |= meeting[b->order.items[at]] != one;
            meeting[b->order.items[at]] = one;
        }
    }
    for (u32 at = 0; at < exit; at++) f->blocks[at].meeting[paths] = meeting[at];
    f->has_meetings[paths] = true;
}

/* `count` for the exit; NO_BLOCK if no such path leads from the block. */
u32 meeting_point(Program *p, Builder *b, Function *f, u32 block, int paths) {
    if (!f->has_meetings[paths]) find_meetings(p, b, f, paths);
    return f->blocks[block].meeting[paths];
}

void free_builder(Builder *b) {
    void *owned[] = {
        b->steps.items,  b->runs.items,         b->ops.items,     b->pending.items,
        b->blocks.items, b->orphans.items,      b->order.items,   b->stack.items,
        b->rank.items,   b->first_source.items, b->sources.items,
    };
    for (size_t at = 0; at < sizeof owned / sizeof *owned; at++) free(owned[at]);
}
