#include "program/reading.h"

#include "program/references.h"

static bool may_return(const Instruction *instruction) {
    bool may_be_tail_call = instruction->flow == FLOW_JUMP && instruction->via != NONE;
    return instruction->flow == FLOW_RETURN || may_be_tail_call;
}

static void add_mention(Program *program, Range stretch, Reference reference, int flow) {
    bool is_inner_jump = reference.kind == EDGE_JUMP && in_range(stretch, reference.address);
    if (is_inner_jump || !in_image(program, reference.address)) {
        return;
    }
    Mention mention = {
        .offset = (u32)(reference.address - program->base),
        .kind = (u8)reference.kind,
        .is_conditional = flow == FLOW_BRANCH,
    };
    PUSH(program->allocator, program->mentions, mention);
}

static Cursor cursor_at_start(const Program *program, Range stretch) {
    return (Cursor){
        .bytes = code_bytes(program, stretch.start),
        .size = stretch.stop - stretch.start,
        .readable = code_left(program, stretch.start),
        .starts = program->marks[MARK_DECODED],
        .first_bit = stretch.start - program->base,
    };
}

/* Says whether the cursor has moved. */
static bool pass_over(const Program *program, Cursor *cursor) {
    u64 before = cursor->offset;
    if (program->architecture->pass_over) {
        program->architecture->pass_over(&program->lift_context, cursor);
    }
    return cursor->offset != before;
}

/* Some linkers pad with a dozen traps after each function. The cursor stays at the last. */
static void pass_over_copies(Cursor *cursor, int length) {
    while (length == 1 && cursor->offset + 1 < cursor->size &&
           cursor->bytes[cursor->offset + 1] == cursor->bytes[cursor->offset]) {
        cursor->offset++;
        mark_start(cursor);
    }
}

Reading read_stretch(Program *program, Range stretch, u64 size) {
    Cursor cursor = cursor_at_start(program, stretch);
    Reading reading = {.first_mention = (u32)program->mentions.count};
    References references;
    memset(references.held, 0, sizeof references.held);
    int last_flow = FLOW_NEXT;
    u64 bytes_with_traits = 0;
    Instruction instruction;
    for (; cursor.offset < cursor.size; cursor.offset += instruction.length) {
        if (pass_over(program, &cursor)) {
            last_flow = FLOW_NEXT;
        }
        u64 offset = cursor.offset;
        lift_bytes(program, cursor.bytes + offset, size - offset, stretch.start + offset,
                   &instruction);
        mark_start(&cursor);
        if (instruction.is_padding) {
            pass_over_copies(&cursor, instruction.length);
            continue;
        }
        add_traits(&reading.traits, instruction.traits);
        bytes_with_traits += has_any_trait(instruction.traits) ? instruction.length : 0;
        last_flow = instruction.flow;
        reading.returns |= may_return(&instruction);
        find_references(program, &instruction, &references);
        for (int index = 0; index < references.count; index++) {
            add_mention(program, stretch, references.found[index], instruction.flow);
        }
    }
    if (bytes_with_traits && 100 * bytes_with_traits >= DENSE_PERCENT * cursor.size) {
        add_traits(&reading.traits, (Traits){{1 << TRAIT_DENSE, 0}});
    }
    reading.mention_count = (u32)program->mentions.count - reading.first_mention;
    reading.runs_off_end = falls_through(last_flow);
    return reading;
}
