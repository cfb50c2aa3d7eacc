#include "solver/solver.h"

#include "policy/checks.h"
#include "solver/function.h"
#include "solver/worklist.h"

static bool is_relevant(void *context, u32 node) {
    const Solver *solver = context;
    return solver->relevance[node].is_relevant;
}

static void request_untracked(void *context, u32 node) {
    Solver *solver = context;
    int level = min_int(untracked_level(solver), current_frame(solver)->way.level);
    request(solver, node, level, PHASE_IN_CALL);
}

void init_solver(Solver *solver, Program *program, Traits lacking) {
    Allocator *allocator = program->allocator;
    solver->program = program;
    solver->allocator = allocator;
    solver->architecture = program->architecture;
    solver->convention = program->convention;
    solver->lacking = lacking;
    solver->domain = (Domain){
        .program = program,
        .context = solver,
        .is_relevant = is_relevant,
        .on_overflow = request_untracked,
    };
    solver->states.allocator = allocator;
    solver->graphs.builder.program = program;
    solver->graphs.builder.lacking = lacking;
    solver->graphs.post_dominators.allocator = allocator;
    solver->nodes = allocate_table(allocator, program->nodes.count, sizeof(NodeFacts));
    solver->relevance = allocate(allocator, program->nodes.count, sizeof(Relevance));
    solver->start_up.exposures = allocate(allocator, program->nodes.count, sizeof(u8));
    PUSH(allocator, solver->links, (Link){0}); /* index 0 stands for none */
    for (int shared = 0; shared < SHARED_ARGUMENTS; shared++) {
        Arguments arguments;
        for (int index = 0; index < MAX_ARGUMENT_REGISTERS; index++) {
            bool is_from_memory = shared == ARGUMENTS_FROM_MEMORY;
            arguments.values[index] = unknown(is_from_memory ? FROM_MEMORY : FROM_INPUT);
        }
        PUSH(allocator, solver->worklist.arguments, arguments);
    }
}

u32 prepend(Solver *solver, u32 item, u32 list) {
    PUSH(solver->allocator, solver->links, (Link){item, list});
    return (u32)solver->links.count - 1;
}

void free_solver(Solver *solver) {
    drop_graphs(solver);
    free(solver->graphs.built.items);
    free_builder(&solver->graphs.builder);
    free_post_dominator_finder(&solver->graphs.post_dominators);

    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        for (int level = 0; level < LEVEL_COUNT; level++) {
            free(solver->worklist.queues[phase][level].nodes.items);
        }
    }
    free(solver->worklist.arguments.items);
    free(solver->worklist.deferred.items);

    free(solver->globals.words.items);
    map_free(&solver->globals.index_of_address);
    free(solver->globals.pending_words.items);
    free(solver->globals.pending_clobbers.items);

    free(solver->start_up.exposures);
    free(solver->start_up.exposures_before_program);

    free(solver->objects.kept.items);
    free(solver->objects.words.items);
    map_free(&solver->objects.index_of_slot);

    free(solver->models.answers.items);
    map_free(&solver->models.answer_of_question);
    free(solver->models.module_steps.items);

    free(solver->checks.made_classes.items);
    free(solver->fields.bytes.items);
    map_free(&solver->fields.index_of_offset);
    free(solver->survey.candidates.items);
    free(solver->survey.stores.items);
    free(solver->survey.replies.items);

    free(solver->needs.open_uses.items);
    free(solver->roots.items);
    free(solver->nodes);
    free(solver->relevance);
    free_domain(&solver->domain);
    free_state_pool(&solver->states);
    free(solver->links.items);
    free(solver->spreading.items);
    free(solver->visits.items);
    free(solver->chain_starts.items);
}
