#include "solver/worklist.h"

#include "policy/checks.h"
#include "policy/fields.h"
#include "policy/leaks.h"
#include "solver/chains.h"
#include "solver/escape.h"

void request_again(Solver *solver, u32 node) {
    NodeFacts *facts = &solver->nodes[node];
    Request *wanted = &facts->request;
    if (wanted->level == LEVEL_UNREACHED || wanted->is_queued || wanted->is_deferred) {
        return;
    }
    if (!solver->relevance[node].is_relevant && node_of(solver->program, node)->is_code) {
        return;
    }
    wanted->is_queued = true;
    Queue *queue = &solver->worklist.queues[max_int(wanted->phase, solver->phase)][wanted->level];
    PUSH(solver->allocator, queue->nodes, node);
}

/* An argument, as a callee that has a stack and a heap of its own sees it. */
static Value passed_value(const Solver *solver, const State *caller, int index, int level) {
    if (!caller) {
        return unknown(level >= LEVEL_REACHED ? FROM_INPUT : FROM_MEMORY);
    }
    Value value = argument(solver, caller, index);
    if (outlasts_call(value)) {
        return value;
    }
    Value pointer = unknown(FROM_MEMORY);
    if (value.space == SPACE_HEAP && !is_start_of_allocation(value)) {
        pointer.hints = HINT_INTERIOR;
    }
    return pointer;
}

static Value join_argument(Solver *solver, const Request *wanted, State *caller, int level,
                           Value before, Value passed) {
    if (wanted->evaluations >= MAX_EVALUATIONS_WITH_ADDRESSES && !is_known(before) &&
        level <= wanted->level) {
        /* Rather than evaluate the function again for each new address, let the address escape. */
        if (caller && may_point_into_image(passed)) {
            escape(solver, caller, passed, untracked_level(solver));
        }
        passed = unknown(tells_of_cpu(passed) ? FROM_CPU : before.source);
    }
    int choice = max_int(FROM_MEMORY, source_at(min_int(level, wanted->level)));
    Value joined = join_values(&solver->domain, before, passed, choice, true);
    joined.hints = before.hints;
    return joined;
}

static void set_requested_argument(Solver *solver, Request *wanted, int index, Value value) {
    Worklist *worklist = &solver->worklist;
    if (wanted->arguments < SHARED_ARGUMENTS) {
        Arguments own = worklist->arguments.items[wanted->arguments];
        wanted->arguments = (u32)worklist->arguments.count;
        PUSH(solver->allocator, worklist->arguments, own);
    }
    worklist->arguments.items[wanted->arguments].values[index] = value;
}

/* Says whether the function's arguments changed. `caller` may be NULL. */
static bool join_arguments(Solver *solver, u32 node, State *caller, int level) {
    Worklist *worklist = &solver->worklist;
    Request *wanted = &solver->nodes[node].request;
    if (!caller && wanted->has_any_arguments && level <= wanted->level) {
        return false;
    }
    /* What a less sure caller passed has been seen to, and must not dilute what this one does. */
    bool is_seen_to =
        solver->relevance[node].is_relevant && !wanted->is_queued && !wanted->is_deferred;
    bool replaces = wanted->arguments == NO_ARGUMENTS || (level > wanted->level && is_seen_to);
    if (replaces || !caller) {
        wanted->has_any_arguments = !caller && level < LEVEL_REACHED;
    }
    if (wanted->arguments == NO_ARGUMENTS) {
        wanted->arguments = level >= LEVEL_REACHED ? ARGUMENTS_FROM_INPUT : ARGUMENTS_FROM_MEMORY;
        if (!caller) {
            return true;
        }
    }
    bool has_changed = false;
    for (int index = 0; index < solver->convention->argument_count; index++) {
        /* A join may make other requests, which move the array, so no pointer into it is kept. */
        Value before = worklist->arguments.items[wanted->arguments].values[index];
        Value after = passed_value(solver, caller, index, level);
        if (!replaces) {
            after = join_argument(solver, wanted, caller, level, before, after);
        }
        if (!same_values(&before, &after)) {
            has_changed = true;
            set_requested_argument(solver, wanted, index, after);
        }
    }
    return has_changed;
}

static void update_request(Solver *solver, u32 node, int level, Phase phase,
                           bool has_new_arguments) {
    Request *wanted = &solver->nodes[node].request;
    solver->worklist.has_had_request = true;
    level = level_of_entry(solver, node, level);
    bool is_surer = level > wanted->level || (level == wanted->level && phase < wanted->phase);
    if (is_surer) {
        wanted->level = (u8)level;
        wanted->cause = level < solver->way.level ? CAUSE_POINTER : solver->way.cause;
        wanted->phase = (u8)phase;
        wanted->chain = current_chain(solver);
        wanted->is_queued = false; /* its entry in a less sure queue is now out of date */
    }
    if (is_surer || has_new_arguments) {
        request_again(solver, node);
    }
}

void request_call(Solver *solver, u32 node, State *caller) {
    solver->way = way_of(caller);
    bool has_new_arguments = join_arguments(solver, node, caller, caller->level);
    solver->nodes[node].request.is_past_check |= caller->is_past_check;
    solver->nodes[node].request.serves_check |= callee_serves_check(solver, caller, node);
    solver->nodes[node].request.may_have_started_check |= caller->may_have_started_check;
    update_request(solver, node, caller->level, solver->phase, has_new_arguments);
}

void request(Solver *solver, u32 node, int level, Phase phase) {
    const Node *found = node_of(solver->program, node);
    if (found->is_code && !found->is_listed) {
        /* An address among the code that no unwind entry covers may be that of a table. */
        if (has_trait(node_traits(solver->program, node), TRAIT_INVALID)) {
            return;
        }
        if (found->runs_off_end) {
            level = LEVEL_PRESUMED;
        }
    }
    if (found->is_code) {
        note_escaped_function(solver, node, level);
    }
    bool has_new_arguments = found->is_code && join_arguments(solver, node, NULL, level);
    update_request(solver, node, level, phase, has_new_arguments);
}

void request_pointees(Solver *solver, PointsTo points_to, int level) {
    NodeSet set = pointees(&solver->domain, points_to);
    for (u32 index = 0; index < set.count; index++) {
        request(solver, set.nodes[index], level, PHASE_IN_CALL);
    }
}

void request_target(Solver *solver, Value pointer, int level) {
    if (!is_known(pointer)) {
        level = min_int(level, level_past(pointer.source));
    }
    if (!is_known(pointer) && pointer.source == FROM_MEMORY) {
        note_pointer_picked_by_heap(solver, pointer.points_to);
    }
    request_pointees(solver, points_to_of(&solver->domain, pointer), level);
}

void raise_request_level(Solver *solver, u32 node, int level) {
    Request *wanted = &solver->nodes[node].request;
    wanted->level = (u8)max_int(wanted->level, level);
    solver->worklist.has_had_request = true;
}

void defer(Solver *solver, u32 node) {
    solver->nodes[node].request.is_deferred = true;
    PUSH(solver->allocator, solver->worklist.deferred, node);
}

bool resume_deferred(Solver *solver) {
    bool has_any = solver->worklist.deferred.count > 0;
    while (solver->worklist.deferred.count) {
        u32 node = pop_index(&solver->worklist.deferred);
        solver->nodes[node].request.is_deferred = false;
        request_again(solver, node);
    }
    return has_any;
}

u32 take_request(Solver *solver) {
    for (int level = LEVEL_CERTAIN; level > LEVEL_UNREACHED; level--) {
        Queue *queue = &solver->worklist.queues[solver->phase][level];
        while (queue->done < queue->nodes.count) {
            u32 node = queue->nodes.items[queue->done];
            queue->done++;
            Request *wanted = &solver->nodes[node].request;
            bool is_up_to_date =
                wanted->is_queued && wanted->level == level && wanted->phase <= solver->phase;
            if (is_up_to_date) {
                wanted->is_queued = false;
                return node;
            }
        }
        queue->done = 0;
        queue->nodes.count = 0;
    }
    return NO_NODE;
}

void pass_requested_arguments(Solver *solver, u32 node, State *entry) {
    Request *wanted = &solver->nodes[node].request;
    const Arguments *arguments = &solver->worklist.arguments.items[wanted->arguments];
    for (int index = 0; index < solver->convention->argument_count; index++) {
        set_argument(solver, entry, index, arguments->values[index]);
    }
    entry->is_past_check = wanted->is_past_check;
    entry->serves_check = wanted->serves_check;
    entry->may_have_started_check = wanted->may_have_started_check;
    if (wanted->evaluations < UINT8_MAX) {
        wanted->evaluations++;
    }
}
