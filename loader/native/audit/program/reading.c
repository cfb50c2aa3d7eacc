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

Reading read_stretch(Program *program, Range stretch, u64 size) {
    const u8 *bytes = code_bytes(program, stretch.start);
    Reading reading = {.first_mention = (u32)program->mentions.count};
    References references = {0};
    int last_flow = FLOW_NEXT;
    Instruction instruction;
    for (u64 address = stretch.start; address < stretch.stop; address += instruction.length) {
        u64 offset = address - stretch.start;
        lift_bytes(program, bytes + offset, size - offset, address, &instruction);
        set_mark(program, MARK_DECODED, address);
        if (instruction.is_padding) {
            continue;
        }
        add_traits(&reading.traits, instruction.traits);
        last_flow = instruction.flow;
        reading.returns |= may_return(&instruction);
        find_references(program, &instruction, &references);
        for (int index = 0; index < references.count; index++) {
            add_mention(program, stretch, references.found[index], instruction.flow);
        }
    }
    reading.mention_count = (u32)program->mentions.count - reading.first_mention;
    reading.runs_off_end = falls_through(last_flow);
    return reading;
}
