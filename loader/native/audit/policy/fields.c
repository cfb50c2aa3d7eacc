#include "policy/fields.h"

#include "policy/kernels.h"
#include "policy/leaks.h"
#include "policy/loads.h"
#include "policy/survey.h"

static bool is_in_inner_object(Value address) {
    return address.space == SPACE_FIELD && (address.hints & HINT_INTERIOR);
}

/* False if the address is no field's, or if other code may know the field by another offset. */
static bool find_offset(Value address, u32 *offset) {
    *offset = (u32)address.bits;
    bool is_field = address.space == SPACE_FIELD || address.space == SPACE_HEAP;
    return is_field && !is_in_inner_object(address);
}

static const FieldByte *byte_at(const Solver *solver, u32 offset) {
    const u32 *index = map_find(&solver->fields.index_of_offset, offset);
    return index ? &solver->fields.bytes.items[*index] : NULL;
}

void add_field_byte(Solver *solver, u32 offset, FieldByte byte) {
    Fields *fields = &solver->fields;
    u32 index = (u32)fields->bytes.count;
    PUSH(solver->allocator, fields->bytes, byte);
    map_set(solver->allocator, &fields->index_of_offset, offset, index);
    fields->has_flags |= byte.is_flag;
    fields->has_masks |= byte.known != 0;
}

/* Whether the survey has met this store, or one like it. */
static bool was_surveyed(const Solver *solver, u32 offset, int size, Value stored) {
    for (int index = 0; index < size; index++) {
        const FieldByte *byte = byte_at(solver, offset + (u32)index);
        if (!byte) {
            return false;
        }
        int differing = bit_field(stored.bits, 8 * index, 8) ^ byte->bits;
        int known = bit_field(stored.known, 8 * index, 8) & byte->known;
        if ((differing & known) && !solver->taken_side) {
            return false;
        }
    }
    return true;
}

void store_answer_in_field(Solver *solver, Value address, int size, Value answer) {
    u32 offset;
    bool is_field = find_offset(address, &offset);
    if (solver->survey.is_running) {
        note_surveyed_store(solver, address, is_field ? offset : NO_OFFSET, size, answer);
    } else if (!is_field || !was_surveyed(solver, offset, size, answer)) {
        note_leak(solver);
    }
}

/* How many of the bytes are a flag's. `mask` gets what is known of them. */
static int count_flag_bytes(const Solver *solver, u32 offset, int size, Value *mask) {
    int count = 0;
    *mask = (Value){.known = ~low_bits(8 * size), .is_answer = true};
    for (int index = 0; index < size; index++) {
        const FieldByte *byte = byte_at(solver, offset + (u32)index);
        if (byte && byte->is_flag) {
            count++;
            mask->bits |= (u64)byte->bits << (8 * index);
            mask->known |= (u64)byte->known << (8 * index);
        }
    }
    mask->source = is_known(*mask) ? FROM_INPUT : FROM_CPU;
    return count;
}

int flag_bytes_of_word(const Solver *solver, u32 offset) {
    int bytes = 0;
    for (int index = 0; index < 8; index++) {
        const FieldByte *byte = byte_at(solver, offset + (u32)index);
        bytes |= (byte && byte->is_flag) << index;
    }
    return bytes;
}

bool loads_flag_through_null(const Solver *solver, Value address) {
    /* Start-up is not evaluated again once the object has been made. */
    if (solver->phase == PHASE_AT_LOAD || !is_number(address) || address.bits >= UNMAPPED_BYTES) {
        return false;
    }
    const FieldByte *byte = byte_at(solver, (u32)address.bits);
    return byte && byte->is_flag;
}

/* Whether anything is left to find out. */
static bool may_yet_leak(const Solver *solver) {
    return solver->fields.has_flags && !solver->checks.has_leaked;
}

/* A flag that is tested on the way to a kernel guards that way alone. Any other may guard anything,
 * such as the call of a pointer that was stored long before. */
static Value tainted(Solver *solver, Site site, Value loaded) {
    if (!may_yet_leak(solver)) {
        return loaded;
    }
    if (decides_branch(site) && stands_before_kernel(solver, site.graph, site.block)) {
        loaded.source = is_known(loaded) ? loaded.source : FROM_CPU;
    } else {
        note_leak(solver);
    }
    return loaded;
}

Value load_from_field(Solver *solver, State *state, Site site, Value address, Value loaded) {
    u32 offset;
    if (!solver->fields.has_flags || !find_offset(address, &offset)) {
        return loaded;
    }
    /* What start-up gets from its runtime, such as the module, was not made by this file. */
    if (solver->start_up.is_running && address.space == SPACE_FIELD &&
        address.source == FROM_INPUT) {
        return loaded;
    }
    if (tells_of_cpu(loaded)) {
        return is_in_kept_object(address) ? tainted(solver, site, loaded) : loaded;
    }
    int size = op_at(site)->width;
    Value mask;
    int flag_bytes = count_flag_bytes(solver, offset, size, &mask);
    if (!flag_bytes && may_yet_leak(solver) && decides_branch(site)) {
        solver->fields.test_of_other_field = &site.graph->blocks[site.block];
    }
    if (!flag_bytes || (size == 8 && is_used_as_pointer(site))) {
        return loaded;
    }
    bool has_value = flag_bytes == size && (mask.known & low_bits(8 * size));
    if (has_value && is_passed_to_installer(solver, site)) {
        /* The object may be of another kind, so the value can close a way but make none firm. */
        lower_level(state, LEVEL_PRESUMED, CAUSE_HEAP, NO_BLOCK);
        return mask;
    }
    return tainted(solver, site, loaded);
}

void note_branch_on_heap(Solver *solver, Graph *graph, u32 branch) {
    if (!may_yet_leak(solver) || !stands_before_kernel(solver, graph, branch)) {
        return;
    }
    bool tests_other_field = solver->fields.test_of_other_field == &graph->blocks[branch];
    if (!tests_other_field || !only_gives_up_otherwise(solver, graph, branch)) {
        note_leak(solver);
    }
}

void note_switch_on_heap(Solver *solver) {
    if (may_yet_leak(solver) && solver->relevance[current_frame(solver)->node].leads_to_use) {
        note_leak(solver);
    }
}

void note_pointer_picked_by_heap(Solver *solver, PointsTo candidates) {
    NodeSet nodes = pointees(&solver->domain, candidates);
    for (u32 index = 0; index < nodes.count && may_yet_leak(solver); index++) {
        if (solver->relevance[nodes.nodes[index]].leads_to_use) {
            note_leak(solver);
        }
    }
}

static bool may_load_flag(const Solver *solver, const Op *op) {
    Value mask;
    return op->code == OP_LOAD && op->left < REGISTER_COUNT &&
           op->left != solver->architecture->stack_register &&
           count_flag_bytes(solver, (u32)op->immediate, op->width, &mask);
}

static bool may_read_flag(Solver *solver, u32 function) {
    Program *program = solver->program;
    u64 stop = node_start(program, function + 1);
    Instruction instruction;
    for (u64 address = node_start(program, function); address < stop;
         address += instruction.length) {
        lift_at(program, address, &instruction);
        for (int index = 0; index < instruction.op_count; index++) {
            if (may_load_flag(solver, &instruction.ops[index])) {
                return true;
            }
        }
    }
    return false;
}

void find_unseen_readers(Solver *solver) {
    for (u32 node = 0; node < node_count(solver->program) && may_yet_leak(solver); node++) {
        const NodeFacts *facts = &solver->nodes[node];
        bool is_unseen = !facts->runs.is_evaluated || facts->skimming.level != LEVEL_UNREACHED;
        if (solver->relevance[node].is_live && is_unseen && is_function(solver->program, node) &&
            may_read_flag(solver, node)) {
            note_leak(solver);
        }
    }
}
