#include "program/sweep.h"

static void reset_marks(Program *program, Mark mark) {
    free(program->marks[mark]);
    program->marks[mark] = NULL; /* in case the allocation fails */
    program->marks[mark] = allocate(program->allocator, program->span / 8 + 1, 1);
}

static void drop_readings(Program *program) {
    free(program->readings);
    program->readings = NULL;
    free(program->mentions.items);
    memset(&program->mentions, 0, sizeof program->mentions);
}

void sweep(Program *program) {
    for (Mark mark = 0; mark < MARK_COUNT; mark++) {
        reset_marks(program, mark);
    }
    program->readings = allocate(program->allocator, program->listed.count, sizeof(Reading));
    program->lift_context.wants_only_references = true;
    find_nodes(program);
    reset_marks(program, MARK_START);
    find_edges(program);
    program->lift_context.wants_only_references = false;
    reset_marks(program, MARK_DECODED);
    drop_readings(program);
}
