#include "policy/needs.h"

#include "policy/checks.h"
#include "policy/relevance.h"
#include "solver/chains.h"

static bool has_other_lacking(const Solver *solver, Traits traits, Traits known) {
    Traits others = solver->lacking;
    for (size_t word = 0; word < COUNT_OF(others.words); word++) {
        others.words[word] &= ~known.words[word];
    }
    return share_a_trait(traits, others);
}

/* These features are needs. No steps need go to finding other ways to them, or to what they imply.
 */
static void settle(Solver *solver, Traits traits) {
    Needs *needs = &solver->needs;
    for (int trait = 0; trait < TRAIT_COUNT; trait++) {
        if (has_trait(traits, trait)) {
            add_traits(&needs->settled, solver->program->prerequisites[trait]);
        }
    }
    add_traits(&needs->settled, traits);
    forget_open_uses(solver);
    for (size_t index = 0; index < needs->open_uses.count; index++) {
        if (lacks_beyond(solver, needs->open_uses.items[index], needs->settled)) {
            spread_open_use(solver, needs->open_uses.items[index]);
        }
    }
}

/* Keeps the first witness for each lacking trait, phase and level. */
static void record(Solver *solver, u32 node, Traits traits, Witness witness, int level) {
    if (solver->needs.refuses_to_load && level > LEVEL_PRESUMED) {
        level = LEVEL_PRESUMED;
        witness.cause = CAUSE_REFUSAL;
    }
    NodeFacts *facts = &solver->nodes[node];
    if (level > facts->usage.level) {
        facts->usage.level = (u8)level;
        facts->usage.cause = witness.cause;
    }
    add_traits(&solver->needs.met, traits);
    if (level >= LEVEL_REACHED && has_other_lacking(solver, traits, solver->needs.settled)) {
        settle(solver, traits);
    }
    if (!facts->usage.is_open && has_other_lacking(solver, traits, solver->needs.settled)) {
        facts->usage.is_open = true;
        PUSH(solver->allocator, solver->needs.open_uses, node);
        spread_open_use(solver, node);
    }
    if (level > LEVEL_PRESUMED) {
        add_traits(&solver->needs.past_no_check, traits);
    }
    for (size_t word = 0; word < COUNT_OF(traits.words); word++) {
        u64 lacking = traits.words[word] & solver->lacking.words[word];
        for (size_t trait = 64 * word; lacking; trait++) {
            Witness *first = &solver->needs.witnesses[trait][solver->phase][level];
            if (has_bit(lacking, 0) && !first->address) {
                *first = witness;
                first->chain = current_chain(solver);
            }
            lacking >>= 1;
        }
    }
}

bool lacks_beyond(const Solver *solver, u32 node, Traits known) {
    return has_other_lacking(solver, node_traits(solver->program, node), known);
}

void note_use(Solver *solver, const State *state, u64 address) {
    Instruction instruction;
    lift_at(solver->program, address, &instruction);
    Witness witness = {
        .address = address,
        .cause = way_of(state).cause,
        .is_past_check = state->is_past_check,
    };
    /* A function that is only jumped to is evaluated as a part of its caller. */
    u32 node = node_at(solver->program, address);
    record(solver, node, instruction.traits, witness, level_of_entry(solver, node, state->level));
}

void note_unfollowed_uses(Solver *solver, u32 node) {
    /* Without an unwind entry, only a path can show that the instructions are code. */
    int level = node_of(solver->program, node)->is_listed ? solver->way.level : LEVEL_PRESUMED;
    Witness witness = {.address = node_start(solver->program, node), .cause = solver->way.cause};
    record(solver, node, node_traits(solver->program, node), witness, level);
}

void note_refusal_to_load(Solver *solver) {
    solver->needs.refuses_to_load = true;
}

/* What a function that makes a check leads to, through nodes that no path has met. */
static void mark_behind_checks(Solver *solver) {
    const Program *program = solver->program;
    for (u32 node = 0; node < node_count(program); node++) {
        if (solver->nodes[node].checking.makes_check) {
            PUSH(solver->allocator, solver->spreading, node);
        }
    }
    while (solver->spreading.count) {
        u32 node = pop_index(&solver->spreading);
        if (solver->nodes[node].usage.is_behind_check) {
            continue;
        }
        solver->nodes[node].usage.is_behind_check = true;
        Edges edges = edges_from(program, node);
        for (u32 index = 0; index < edges.count; index++) {
            const NodeFacts *named = &solver->nodes[edges.items[index].node];
            if (!named->runs.is_evaluated && named->skimming.level == LEVEL_UNREACHED) {
                PUSH(solver->allocator, solver->spreading, edges.items[index].node);
            }
        }
    }
}

/* A way that is only presumed is none: such as the second turn of a loop round the check. */
static bool is_unmet(const NodeFacts *facts) {
    return facts->request.level <= LEVEL_PRESUMED && facts->runs.level <= LEVEL_PRESUMED &&
           facts->usage.level <= LEVEL_PRESUMED;
}

void mark_guarded(Solver *solver) {
    const Program *program = solver->program;
    for (u32 node = 0; node < node_count(program); node++) {
        if (solver->nodes[node].checking.makes_open_check) {
            PUSH(solver->allocator, solver->spreading, node);
        }
    }
    while (solver->spreading.count) {
        Edges edges = edges_from(program, pop_index(&solver->spreading));
        for (u32 index = 0; index < edges.count; index++) {
            u32 node = edges.items[index].node;
            NodeFacts *named = &solver->nodes[node];
            if (named->usage.is_guarded || !solver->relevance[node].leads_to_use ||
                !is_unmet(named)) {
                continue;
            }
            named->usage.is_guarded = true;
            if (!node_of(program, node)->is_code) {
                PUSH(solver->allocator, solver->spreading, node);
            }
        }
    }
}

/* Only a check excuses live code that no path met. Otherwise a pointer to it may have been lost. */
static bool has_unexplained_use(const Solver *solver, u32 node) {
    const Program *program = solver->program;
    const NodeFacts *facts = &solver->nodes[node];
    if (!solver->relevance[node].is_live || facts->usage.is_behind_check ||
        facts->usage.level != LEVEL_UNREACHED) {
        return false;
    }
    if (!has_lacking(solver, node) || has_trait(node_traits(program, node), TRAIT_INVALID)) {
        return false;
    }
    /* Without an unwind entry, what its evaluation did not meet is data, or dead. */
    if (facts->runs.is_evaluated && !node_of(program, node)->is_listed) {
        return false;
    }
    return is_function(program, node);
}

void presume_unexplained_uses(Solver *solver) {
    find_live_nodes(solver);
    mark_behind_checks(solver);
    set_outer_chain(solver, 0);
    solver->way = (Way){LEVEL_PRESUMED, CAUSE_NO_PATH};
    for (u32 node = 0; node < node_count(solver->program); node++) {
        if (has_unexplained_use(solver, node)) {
            note_unfollowed_uses(solver, node);
        }
    }
}
