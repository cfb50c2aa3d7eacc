#include "policy/classes.h"

#include "policy/leaks.h"
#include "policy/relevance.h"
#include "solver/chains.h"
#include "solver/worklist.h"

/* In the Itanium C++ ABI two words precede its methods: an offset of 0, and the class's type. */
static bool is_virtual_table(const Program *program, u64 address) {
    const Pointer *first_method = pointer_at(program, address);
    if (!first_method || !code_left(program, first_method->target) ||
        pointer_at(program, address - 16)) {
        return false;
    }
    const Segment *segment = segment_at(program, address - 16);
    if (!segment || segment->is_writable || address - segment->address > segment->file_size) {
        return false;
    }
    static const u8 ZERO[8];
    return memcmp(segment->bytes + (address - 16 - segment->address), ZERO, sizeof ZERO) == 0;
}

/* Whether one of its functions may say if the others can be used. */
static bool has_entry_near_check(const Solver *solver, u32 table) {
    Edges entries = edges_from(solver->program, table);
    for (u32 index = 0; index < entries.count; index++) {
        if (leads_to_check(solver, entries.items[index].node)) {
            return true;
        }
    }
    return false;
}

void note_stored_address(Solver *solver, const State *state, Value place, Value address) {
    const Program *program = solver->program;
    if (state->level < LEVEL_REACHED || !is_start_of_allocation(place) ||
        address.space != SPACE_IMAGE || !is_virtual_table(program, address.bits)) {
        return;
    }
    u32 table = node_at(program, address.bits);
    if (!solver->relevance[table].leads_to_use || has_entry_near_check(solver, table)) {
        return;
    }
    MadeClass made = {.table = table, .chain = current_chain(solver)};
    PUSH(solver->allocator, solver->checks.made_classes, made);
}

/* A constructor may go on to check the CPU, and to throw. */
void note_end_of_maker(Solver *solver, const Frame *frame) {
    Checks *checks = &solver->checks;
    bool has_made_any = checks->made_classes.count > frame->first_made_class;
    if (has_made_any && !frame->result && solver->nodes[frame->node].checking.makes_check) {
        checks->made_classes.count = frame->first_made_class;
        note_leak(solver);
    }
}

bool request_made_classes(Solver *solver) {
    Checks *checks = &solver->checks;
    /* An object may be made of every class, and a check then picks the one to call. */
    bool are_used = checks->made_classes.count && !checks->guards_pointer;
    for (size_t index = 0; are_used && index < checks->made_classes.count; index++) {
        MadeClass made = checks->made_classes.items[index];
        set_outer_chain(solver, made.chain);
        solver->way = (Way){LEVEL_REACHED, CAUSE_NONE};
        request(solver, made.table, LEVEL_REACHED, PHASE_IN_CALL);
    }
    checks->made_classes.count = 0;
    return are_used;
}
