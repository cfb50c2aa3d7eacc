/* The sweep's first pass: where functions and data objects start. */
#include "program/reading.h"
#include "program/sweep.h"

static bool is_listed(const Program *program, u64 address) {
    return range_at(&program->listed, address) != NULL;
}

/* Callees wait in the worklist, as offsets, until it is known where all instructions start. */
static void note_callee(Program *program, u64 address) {
    PUSH(program->allocator, program->worklist, (u32)(address - program->base));
}

/* A jump from one listed function to another may only lead to the first one's cold part. */
static bool is_tail_call(Program *program, u64 target, bool is_conditional) {
    if (!is_conditional && !is_listed(program, target)) {
        return true;
    }
    return pointer_behind_stub(program, target) != NULL;
}

/* The reading is of a function of the unwind table, or of a gap between two. */
static void mark_mentions(Program *program, Reading reading, bool is_function) {
    for (u32 index = 0; index < reading.mention_count; index++) {
        Mention mention = program->mentions.items[reading.first_mention + index];
        u64 address = program->base + mention.offset;
        switch (mention.kind) {
        case EDGE_CALL:
            note_callee(program, address);
            break;
        case EDGE_JUMP:
            if (is_function && is_tail_call(program, address, mention.is_conditional)) {
                note_callee(program, address);
            }
            break;
        case EDGE_ADDRESS:
            set_mark(program, MARK_TAKEN, address);
            break;
        default:
            set_mark(program, MARK_ACCESSED, address);
        }
    }
}

/* `next_listed` moves through the unwind table, from one part of the code to the next. */
static void read_code_part(Program *program, Range part, size_t *next_listed) {
    const Ranges *listed = &program->listed;
    u64 start = part.start;
    while (start < part.stop) {
        while (*next_listed < listed->count && listed->items[*next_listed].stop <= start) {
            (*next_listed)++;
        }
        bool is_function = false;
        u64 stop = part.stop;
        if (*next_listed < listed->count) {
            Range function = listed->items[*next_listed];
            is_function = function.start <= start;
            stop = min_u64(stop, is_function ? function.stop : function.start);
        }
        if (is_function || start == part.start || stop - start >= MIN_UNLISTED_FUNCTION_BYTES) {
            set_mark(program, MARK_START, start);
        }
        Reading reading = read_stretch(program, (Range){start, stop}, stop - start);
        mark_mentions(program, reading, is_function);
        if (is_function) {
            program->readings[*next_listed] = reading;
        } else {
            program->mentions.count = reading.first_mention;
        }
        start = stop;
    }
    set_mark(program, MARK_START, part.stop);
}

static void mark_callees(Program *program) {
    while (program->worklist.count) {
        u64 callee = program->base + pop_index(&program->worklist);
        bool is_done =
            is_marked(program, MARK_TAKEN, callee) && is_marked(program, MARK_START, callee);
        if (is_done || !code_left(program, callee)) {
            continue;
        }
        /* Data that is read as code calls anywhere, even into the middle of an instruction. */
        if (is_marked(program, MARK_DECODED, callee) || !is_listed(program, callee)) {
            set_mark(program, MARK_START, callee);
            set_mark(program, MARK_TAKEN, callee);
        }
    }
}

static void mark_what_the_tables_name(Program *program) {
    for (size_t index = 0; index < pointer_count(program); index++) {
        const Pointer *pointer = &program->pointers.items[index];
        if (pointer->kind != POINTS_TO_IMPORT) {
            set_mark(program, MARK_TAKEN, pointer->target);
        }
    }
    for (size_t index = 0; index < program->boundaries.count; index++) {
        set_mark(program, MARK_START, program->boundaries.items[index]);
    }
    for (size_t index = 0; index < program->segments.count; index++) {
        set_mark(program, MARK_START, program->segments.items[index].address);
    }
    set_mark(program, MARK_START, program->base);
}

static void add_node_at_mark(Program *program, u64 address) {
    bool is_start = is_marked(program, MARK_START, address);
    bool is_in_function = is_listed(program, address);
    if (is_in_function && !is_start) {
        return; /* a label or a table of that function */
    }
    const Segment *segment = segment_at(program, address);
    Node node = {.start = (u32)(address - program->base)};
    node.is_code = code_left(program, address) > 0;
    node.is_listed = node.is_code && is_in_function;
    node.is_entered = is_marked(program, MARK_TAKEN, address);
    node.is_field = !node.is_code && !node.is_entered && !is_start;
    node.is_writable = segment && segment->is_writable;
    PUSH(program->allocator, program->nodes, node);
}

static void add_nodes(Program *program) {
    u8 **marks = program->marks;
    for (u64 byte = 0; byte * 8 < program->span; byte++) {
        int bits = marks[MARK_START][byte] | marks[MARK_TAKEN][byte] | marks[MARK_ACCESSED][byte];
        for (int bit = 0; bits >> bit; bit++) {
            if (has_bit((u64)bits, bit)) {
                add_node_at_mark(program, program->base + byte * 8 + (u64)bit);
            }
        }
    }
    PUSH(program->allocator, program->nodes, (Node){.start = (u32)program->span});
}

static void index_nodes(Program *program) {
    u64 entries = (program->span >> NODE_INDEX_SHIFT) + 2;
    program->node_index = allocate_table(program->allocator, entries, sizeof(u32));
    u32 node = 0;
    for (u64 entry = 0; entry < entries; entry++) {
        u64 offset = entry << NODE_INDEX_SHIFT;
        while (node + 1 < node_count(program) && node_of(program, node + 1)->start <= offset) {
            node++;
        }
        program->node_index[entry] = node;
    }
}

void find_nodes(Program *program) {
    size_t next_listed = 0;
    for (size_t index = 0; index < program->code.count; index++) {
        read_code_part(program, program->code.items[index], &next_listed);
    }
    for (size_t index = 0; index < program->entries.count; index++) {
        note_callee(program, program->entries.items[index]);
    }
    mark_callees(program);
    mark_what_the_tables_name(program);
    add_nodes(program);
    index_nodes(program);
}
