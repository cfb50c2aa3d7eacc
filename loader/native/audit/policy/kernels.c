#include "policy/kernels.h"

#include "policy/relevance.h"
#include "program/references.h"

/* The address that a block calls first, or else the one that it jumps to. */
static u64 first_destination(const Graph *graph, const Block *block) {
    const Op *ops = block_ops(graph, block);
    for (u32 index = 0; index < block->op_count; index++) {
        if (ops[index].code == OP_CALL && ops[index].left == NONE) {
            return (u64)ops[index].immediate;
        }
    }
    if (block->flow == FLOW_JUMP && block->taken != NO_BLOCK) {
        return graph->blocks[block->taken].address;
    }
    return block->address;
}

/* Whether a block goes straight to another function, which has what the CPU lacks. */
static bool enters_kernel(const Solver *solver, const Graph *graph, u32 block) {
    u32 node = node_at(solver->program, first_destination(graph, &graph->blocks[block]));
    return node != NO_NODE && has_lacking(solver, node);
}

static bool only_leaves(const Graph *graph, const Block *block) {
    return block->flow == FLOW_TRAP ||
           (block->flow == FLOW_RETURN && !has_op(graph, block, OP_CALL));
}

static bool has_two_sides(const Block *block) {
    return block->flow == FLOW_BRANCH && block->next != NO_BLOCK && block->taken != NO_BLOCK;
}

static u32 join_of(Solver *solver, Graph *graph, u32 branch) {
    return post_dominator(&solver->graphs.post_dominators, graph, branch, RETURNING_PATHS);
}

u32 side_with_kernel(Solver *solver, Graph *graph, u32 branch) {
    const Block *block = &graph->blocks[branch];
    bool tests_flag = (block->condition & ~NEGATED) == IF_EQUAL;
    if (!tests_flag || !has_two_sides(block)) {
        return NO_BLOCK;
    }
    if (!solver->relevance[current_frame(solver)->node].leads_to_use ||
        has_lacking(solver, current_frame(solver)->node)) {
        return NO_BLOCK;
    }
    bool next_is_kernel = enters_kernel(solver, graph, block->next);
    if (next_is_kernel == enters_kernel(solver, graph, block->taken)) {
        return NO_BLOCK;
    }
    u32 fallback = next_is_kernel ? block->taken : block->next;
    if (only_leaves(graph, &graph->blocks[fallback]) ||
        fallback == join_of(solver, graph, branch)) {
        return NO_BLOCK;
    }
    return next_is_kernel ? block->next : block->taken;
}

/* What some blocks do. */
typedef struct {
    bool leads_to_use; /* they have a lacking instruction, or name what leads to one */
    bool takes_kernel; /* they take such an address, and do not just call it */
    bool works;        /* they loop, or make a call that returns */
} Deeds;

/* A slot of the loader's stands for what it points to. */
static bool leads_to_use_at(const Solver *solver, u64 address) {
    const Pointer *pointer = pointer_at(solver->program, address);
    if (pointer && pointer->is_linkage && pointer->kind != POINTS_TO_IMPORT) {
        address = pointer->target;
    }
    u32 node = node_at(solver->program, address);
    return node != NO_NODE && solver->relevance[node].leads_to_use;
}

static void add_deeds(const Solver *solver, const Graph *graph, const Block *block, Deeds *deeds) {
    const Op *ops = block_ops(graph, block);
    References references = {0};
    for (u32 index = 0; index < block->op_count; index++) {
        const Op *op = &ops[index];
        find_references_of_op(solver->program, op, &references);
        if (references.count && leads_to_use_at(solver, references.found[0].address)) {
            deeds->leads_to_use = true;
            deeds->takes_kernel = true;
        }
        bool is_direct_call = op->code == OP_CALL && op->left == NONE;
        deeds->leads_to_use |= is_direct_call && leads_to_use_at(solver, (u64)op->immediate);
        deeds->leads_to_use |= op->code == OP_USE;
        deeds->works |= op->code == OP_CALL && block->flow != FLOW_TRAP;
    }
    if (block->flow == FLOW_TAIL_CALL) {
        deeds->leads_to_use |= leads_to_use_at(solver, block->address);
    }
    deeds->works |=
        block->is_loop_head || block->flow == FLOW_TAIL_CALL || block->flow == FLOW_INDIRECT_JUMP;
}

/* Of the blocks that follow from `first`, short of `stop`. */
static Deeds deeds_from(Solver *solver, const Graph *graph, u32 first, u32 stop) {
    Deeds deeds = {0};
    bool is_met[MAX_BLOCKS_OF_SIDE] = {true};
    for (u32 step = 0; step < MAX_BLOCKS_OF_SIDE && first + step < graph->block_count; step++) {
        if (!is_met[step] || first + step == stop) {
            continue;
        }
        const Block *block = &graph->blocks[first + step];
        add_deeds(solver, graph, block, &deeds);
        solver->budget.steps += block->op_count;
        u32 successors[] = {block->next, block->taken};
        for (size_t index = 0; index < COUNT_OF(successors); index++) {
            if (successors[index] - first < MAX_BLOCKS_OF_SIDE) {
                is_met[successors[index] - first] = true;
            }
        }
    }
    return deeds;
}

typedef struct {
    Deeds next;
    Deeds taken;
} Sides;

static Sides sides_of(Solver *solver, Graph *graph, u32 branch) {
    const Block *block = &graph->blocks[branch];
    if (!has_two_sides(block) || !solver->relevance[current_frame(solver)->node].leads_to_use) {
        return (Sides){0};
    }
    u32 join = join_of(solver, graph, branch);
    return (Sides){deeds_from(solver, graph, block->next, join),
                   deeds_from(solver, graph, block->taken, join)};
}

bool stands_before_kernel(Solver *solver, Graph *graph, u32 branch) {
    Sides sides = sides_of(solver, graph, branch);
    return sides.next.takes_kernel || sides.taken.takes_kernel ||
           sides.next.leads_to_use != sides.taken.leads_to_use;
}

bool only_gives_up_otherwise(Solver *solver, Graph *graph, u32 branch) {
    Sides sides = sides_of(solver, graph, branch);
    const Block *block = &graph->blocks[branch];
    u32 other = sides.next.leads_to_use ? block->taken : block->next;
    return !sides.next.takes_kernel && !sides.taken.takes_kernel &&
           !deeds_from(solver, graph, other, NO_BLOCK).works;
}

typedef struct {
    u32 kernels[MIN_KERNELS_OF_INSTALLER];
    int count;
    int edges_left;
} Tally;

static void add_kernel(Tally *tally, u32 kernel) {
    for (int index = 0; index < tally->count; index++) {
        if (tally->kernels[index] == kernel) {
            return;
        }
    }
    tally->kernels[tally->count] = kernel;
    tally->count++;
}

/* `depth` is how many further calls to look through. */
static void tally_kernels(Solver *solver, u32 node, int depth, Tally *tally) {
    Edges edges = edges_from(solver->program, node);
    for (u32 index = 0; index < edges.count; index++) {
        if (!tally->edges_left || tally->count == MIN_KERNELS_OF_INSTALLER) {
            return;
        }
        tally->edges_left--;
        solver->budget.steps++;
        u32 named = edges.items[index].node;
        if (has_lacking(solver, named)) {
            add_kernel(tally, named);
        } else if (depth && is_near_kernel(solver, named)) {
            tally_kernels(solver, named, depth - 1, tally);
        }
    }
}

bool may_install_kernels(Solver *solver, u64 function) {
    u32 node = node_at(solver->program, function);
    if (node == NO_NODE || !is_near_kernel(solver, node) || has_lacking(solver, node)) {
        return false;
    }
    Tally tally = {.edges_left = MAX_EDGES_OF_INSTALLER};
    int depth = 2 * DISTANCE_FROM_DISPATCHER - 1; /* each call may go through a stub */
    tally_kernels(solver, node, depth, &tally);
    return tally.count == MIN_KERNELS_OF_INSTALLER;
}
