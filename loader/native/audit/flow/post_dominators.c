/* Cooper, Harvey and Kennedy's iteration for dominators, on the reversed graph. The block after
 * the last one stands for the function's exit. */
#include "flow/post_dominators.h"

#define UNVISITED UINT32_MAX

enum {
    MAX_SUCCESSORS = 2
};

/* Fills `successors`, the exit among them, and gives their number. */
static int list_successors(const Graph *graph, u32 index, PathSet paths, u32 *successors) {
    const Block *block = &graph->blocks[index];
    if (!has_successor(block)) {
        successors[0] = graph->block_count;
        return paths == RETURNING_PATHS && block->flow == FLOW_TRAP ? 0 : 1;
    }
    successors[0] = block->next != NO_BLOCK ? block->next : block->taken;
    successors[1] = block->taken;
    return block->next != NO_BLOCK && block->taken != NO_BLOCK ? 2 : 1;
}

/* A counting sort of the edges by their targets. Each count starts two entries late: summing
 * moves it one forward, and filling in the edges moves it the other. */
static void find_predecessors(PostDominatorFinder *finder, const Graph *graph, PathSet paths) {
    size_t blocks = graph->block_count;
    fill_indices(finder->allocator, &finder->first_predecessor, blocks + 3, 0);
    fill_indices(finder->allocator, &finder->predecessors, MAX_SUCCESSORS * blocks, 0);
    u32 *first = finder->first_predecessor.items;
    u32 successors[MAX_SUCCESSORS];
    for (u32 block = 0; block < blocks; block++) {
        int count = list_successors(graph, block, paths, successors);
        for (int index = 0; index < count; index++) {
            first[successors[index] + 2]++;
        }
    }
    for (size_t entry = 2; entry < blocks + 3; entry++) {
        first[entry] += first[entry - 1];
    }
    for (u32 block = 0; block < blocks; block++) {
        int count = list_successors(graph, block, paths, successors);
        for (int index = 0; index < count; index++) {
            finder->predecessors.items[first[successors[index] + 1]] = block;
            first[successors[index] + 1]++;
        }
    }
}

static void start_visit(PostDominatorFinder *finder, u32 block) {
    finder->rank.items[block] = 0;
    SearchFrame frame = {block, finder->first_predecessor.items[block]};
    PUSH(finder->allocator, finder->stack, frame);
}

static void search_backwards(PostDominatorFinder *finder, u32 exit) {
    fill_indices(finder->allocator, &finder->rank, exit + 1, UNVISITED);
    finder->postorder.count = 0;
    finder->stack.count = 0;
    start_visit(finder, exit);
    while (finder->stack.count) {
        SearchFrame *frame = &LAST(finder->stack);
        if (frame->next_predecessor == finder->first_predecessor.items[frame->block + 1]) {
            finder->rank.items[frame->block] = (u32)finder->postorder.count;
            PUSH(finder->allocator, finder->postorder, frame->block);
            finder->stack.count--;
            continue;
        }
        u32 predecessor = finder->predecessors.items[frame->next_predecessor];
        frame->next_predecessor++;
        if (finder->rank.items[predecessor] == UNVISITED) {
            start_visit(finder, predecessor);
        }
    }
}

static u32 common_post_dominator(PostDominatorFinder *finder, u32 left, u32 right) {
    while (left != right) {
        finder->moves++;
        if (finder->rank.items[left] < finder->rank.items[right]) {
            left = finder->post_dominators.items[left];
        } else {
            right = finder->post_dominators.items[right];
        }
    }
    return left;
}

static bool has_estimate(const PostDominatorFinder *finder, u32 block) {
    return block != NO_BLOCK && finder->post_dominators.items[block] != NO_BLOCK;
}

static u32 estimate(PostDominatorFinder *finder, const Block *block, u32 exit) {
    bool has_next = has_estimate(finder, block->next);
    bool has_taken = has_estimate(finder, block->taken);
    if (has_next && has_taken) {
        return common_post_dominator(finder, block->next, block->taken);
    }
    if (has_next) {
        return block->next;
    }
    return has_taken ? block->taken : exit;
}

/* Says whether the estimates have settled within the moves that the graph's size allows. */
static bool iterate(PostDominatorFinder *finder, const Graph *graph) {
    u32 exit = graph->block_count;
    finder->moves = 0;
    fill_indices(finder->allocator, &finder->post_dominators, exit + 1, NO_BLOCK);
    u32 *found = finder->post_dominators.items;
    found[exit] = exit;
    bool has_changed = true;
    while (has_changed) {
        has_changed = false;
        /* In reverse postorder, less the exit, which comes first. */
        for (size_t left = finder->postorder.count - 1; left > 0; left--) {
            u32 block = finder->postorder.items[left - 1];
            u32 better = estimate(finder, &graph->blocks[block], exit);
            has_changed |= found[block] != better;
            found[block] = better;
            finder->moves++;
            if (finder->moves > (u64)MAX_POST_DOMINATOR_MOVES * exit) {
                return false;
            }
        }
    }
    return true;
}

/* The exit post-dominates every block, so it will do where nothing nearer was found. */
static void find_post_dominators(PostDominatorFinder *finder, Graph *graph, PathSet paths) {
    u32 exit = graph->block_count;
    find_predecessors(finder, graph, paths);
    search_backwards(finder, exit);
    bool has_settled = iterate(finder, graph);
    for (u32 block = 0; block < exit; block++) {
        graph->blocks[block].post_dominator[paths] =
            has_settled ? finder->post_dominators.items[block] : exit;
    }
    graph->has_post_dominators[paths] = true;
}

u32 post_dominator(PostDominatorFinder *finder, Graph *graph, u32 block, PathSet paths) {
    if (!graph->has_post_dominators[paths]) {
        find_post_dominators(finder, graph, paths);
    }
    u32 found = graph->blocks[block].post_dominator[paths];
    while (found < graph->block_count && graph->blocks[found].flow == FLOW_MORE_CASES) {
        found = graph->blocks[found].post_dominator[paths];
    }
    return found;
}

void free_post_dominator_finder(PostDominatorFinder *finder) {
    free(finder->predecessors.items);
    free(finder->first_predecessor.items);
    free(finder->stack.items);
    free(finder->postorder.items);
    free(finder->rank.items);
    free(finder->post_dominators.items);
}
