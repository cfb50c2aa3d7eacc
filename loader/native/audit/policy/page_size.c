/* Each function of start-up that asks for the page size is evaluated with one size after another.
 * It refuses a size if with that one alone it never returns, or passes on a complaint. */
#include "policy/page_size.h"

#include "models/libc.h"
#include "policy/relevance.h"
#include "policy/roots.h"
#include "solver/fixpoint.h"

/* Those that Linux offers on AArch64. */
static const u64 PAGE_SIZES[] = {4 << 10, 16 << 10, 64 << 10};

Value page_size_or(const Solver *solver, Value otherwise) {
    if (!solver->pages.size) {
        return otherwise;
    }
    Value size = number(solver->pages.size);
    size.is_answer = true;
    return size;
}

static bool is_complaint(const Solver *solver, Value value) {
    u32 node = value.space == SPACE_IMAGE ? node_at(solver->program, value.bits) : NO_NODE;
    return node != NO_NODE && solver->nodes[node].checking.is_complaint;
}

bool note_call_for_page_size(Solver *solver, const State *state) {
    if (!solver->pages.size) {
        return false;
    }
    for (int index = 0; index < solver->convention->argument_count; index++) {
        solver->pages.has_complained |= is_complaint(solver, argument(solver, state, index));
    }
    /* A static program has its own `sysconf`, with no name. */
    Value first = argument(solver, state, 0);
    return !solver->program->imports.count && is_number(first) && first.bits == SYSCONF_PAGE_SIZE;
}

/* What start-up calls directly. */
static void mark_start_up(Solver *solver) {
    for (size_t index = 0; index < solver->roots.count; index++) {
        Root root = solver->roots.items[index];
        u32 node = node_at(solver->program, root.address);
        if (runs_at_load(root) && node != NO_NODE) {
            PUSH(solver->allocator, solver->spreading, node);
        }
    }
    while (solver->spreading.count) {
        u32 node = pop_index(&solver->spreading);
        if (solver->nodes[node].checking.is_in_start_up) {
            continue;
        }
        solver->nodes[node].checking.is_in_start_up = true;
        Edges edges = edges_from(solver->program, node);
        for (u32 index = 0; index < edges.count; index++) {
            if (is_transfer(edges.items[index])) {
                PUSH(solver->allocator, solver->spreading, edges.items[index].node);
            }
        }
    }
}

static bool refuses(Solver *solver, u32 node, u64 size) {
    solver->pages = (Pages){.size = size};
    State *after = evaluate_outermost(solver, node, start_up_state(solver, node));
    release_state(&solver->states, after);
    bool is_cut_short = solver->budget.is_exhausted || solver->nodes[node].skimming.is_too_costly;
    return !is_cut_short && (!after || solver->pages.has_complained);
}

/* 0 if the function takes every size, or none. */
static u64 largest_page_of(Solver *solver, u32 node) {
    for (size_t index = 0; index < COUNT_OF(PAGE_SIZES); index++) {
        if (refuses(solver, node, PAGE_SIZES[index])) {
            return index ? PAGE_SIZES[index - 1] : 0;
        }
    }
    return 0;
}

PageLimit find_page_limit(Solver *solver) {
    const Program *program = solver->program;
    forget_distances(solver);
    for (u32 node = 0; node < node_count(program); node++) {
        if (node_of(program, node)->asks_page_size || solver->nodes[node].checking.is_complaint) {
            spread_distance(solver, node);
        }
    }
    mark_start_up(solver);
    PageLimit limit = {0};
    for (u32 node = 0; node < node_count(program); node++) {
        if (!solver->nodes[node].checking.is_in_start_up || !is_function(program, node) ||
            !is_within(solver, node, DISTANCE_FROM_PAGE_SIZE)) {
            continue;
        }
        u64 largest = largest_page_of(solver, node);
        if (largest && (!limit.function || largest < limit.largest_page)) {
            limit = (PageLimit){node_start(program, node), largest};
        }
    }
    return limit;
}
