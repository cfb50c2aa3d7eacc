/* Calls. A callee that may bear on a check is evaluated in its caller's state; any other apart. */
#include "evaluator.h"

/* How many steps one function may cost in its callers' states, by why it is evaluated there. */
enum { STEPS_IF_SMALL = 300, STEPS_IF_INFORMED = 30000, STEPS_IF_ASKS = 400000 };
enum { STUB_BYTES = 32, SMALL_BYTES = 200, NEAR_CALLS = 3 };

void return_from_call(Evaluator *e, State *s, Value result) {
    for (int at = 0; at < T0; at++) {
        if (!(e->clobbered_by_calls >> at & 1)) continue;
        /* A compiler that sees the callee keeps values in registers that the ABI lets it change. */
        s->registers[at] = unknown(tells_of_cpu(s->registers[at]) ? FROM_ELSEWHERE : FROM_MEMORY);
    }
    drop_words(s, key_of(VECTOR, 0), key_of(VECTOR, 16 * 8));
    s->registers[0] = result;
    s->registers[e->program->is_arm ? 1 : 2] = s->registers[FLAGS] = unknown(result.source);
}

static bool holds_answers(const State *s, int space) {
    for (const Word *w = s->words; w < s->words + s->count; w++)
        if (w->answers && (space == NUMBER || space_of(w->key) == space)) return true;
    return false;
}

static bool is_told_something(Evaluator *e, State *s) {
    for (int at = 0; at < e->argument_count; at++) {
        Value v = argument(e, s, at);
        u32 node = v.space == IMAGE && !(v.hint & IS_STALE) ? node_at(e->program, v.bits) : NO_NODE;
        if (v.is_answer || (node != NO_NODE &&
                            (e->nodes[node].has_answers || e->nodes[node].distance <= NEAR_CALLS)))
            return true;
        if ((v.space == STACK || v.space == HEAP) && holds_answers(s, v.space)) return true;
        /* A helper of a check fills its caller's variables, or picks from a table for it. */
        if ((v.space == STACK || (node != NO_NODE && e->nodes[node].leads)) &&
            e->nodes[e->frames[e->depth].node].distance <= 1)
            return true;
    }
    return false;
}

static bool is_worth_entering(Evaluator *e, State *s, u32 node) {
    const Progress *callee = &e->nodes[node];
    if (callee->is_active || e->depth == MAX_DEPTH) return false;
    u64 size = node_size(e->program, node);
    if (size <= STUB_BYTES && (!callee->function || callee->function->count <= 2)) return true;
    if (2 * e->steps > e->budget) return false;
    if (s->catches_sigill && callee->leads && callee->spent < STEPS_IF_INFORMED) return true;
    if (e->steps > e->thorough_steps)
        return callee->distance <= 2 &&
               callee->spent < (callee->distance ? STEPS_IF_INFORMED : STEPS_IF_ASKS);
    bool asks =
        callee->distance <= NEAR_CALLS || (e->phase == AT_LOAD && callee->distance < UINT8_MAX);
    if (asks && callee->spent < (callee->distance <= 1 || e->phase == AT_LOAD ? STEPS_IF_ASKS
                                                                              : STEPS_IF_INFORMED))
        return true;
    if (callee->spent >= STEPS_IF_INFORMED) return false;
    if (size <= SMALL_BYTES && (callee->spent < STEPS_IF_SMALL || s->has_checked)) return true;
    return is_told_something(e, s) ||
           ((callee->leads || size <= SMALL_BYTES) && holds_answers(s, IMAGE));
}

static bool enter(Evaluator *e, State *s, u32 node, bool is_tail) {
    State *inside = copy_state(e, s);
    if (!is_tail && !e->program->is_arm)
        inside->registers[e->stack_register].bits -= 8; /* the return address */
    State *after = evaluate(e, node, inside);
    if (!after) return false;
    for (int at = 0; at < T0; at++)
        if (e->clobbered_by_calls >> at & 1) s->registers[at] = after->registers[at];
    s->registers[FLAGS] = unknown(FROM_MEMORY);
    memcpy(s->words, after->words, (s->count = after->count) * sizeof(Word));
    s->catches_sigill = after->catches_sigill, s->has_setjmp |= after->has_setjmp;
    lower(s, after->level, NO_BLOCK);
    release(e, after);
    return true;
}

/* What a callee that is not followed can get at, besides its arguments' values. */
static void hand_over_stack(Evaluator *e, State *s) {
    enum { STACK_ARGUMENT_BYTES = 64 };
    u64 first = key_of(STACK, s->registers[e->stack_register].bits);
    bool is_pointed_to = false;
    for (int at = 0; at < e->argument_count; at++) {
        Value v = argument(e, s, at);
        if (v.space == STACK || v.space == STACK_AREA)
            is_pointed_to = true, escape(e, s, v, INDIRECT);
    }
    for (u32 at = 0; at < s->count; at++) {
        const Word *w = &s->words[at];
        if (space_of(w->key) != STACK || !(is_pointed_to || w->key - first < STACK_ARGUMENT_BYTES))
            continue;
        e->has_leaked |= w->answers != 0;
        if (w->key - first < STACK_ARGUMENT_BYTES && (w->space == IMAGE || w->origin))
            escape(e, s, read_word(w, 0, 8), s->is_informed ? PRESUMED : INDIRECT);
    }
}

static void hand_over_arguments(Evaluator *e, State *s) {
    for (int at = 0; at < e->argument_count; at++) {
        Value v = argument(e, s, at);
        if (v.space == IMAGE || v.origin) escape(e, s, v, s->is_informed ? PRESUMED : INDIRECT);
    }
}

static void call_apart(Evaluator *e, State *s, u32 node) {
    Progress *callee = &e->nodes[node];
    callee->is_called_apart = true;
    e->has_leaked |= callee->returns_answer;
    /* It would not see what this path has just stored, so it waits until that has taken effect. */
    if (callee->matters && !callee->level && holds_answers(s, IMAGE))
        callee->is_deferred = true, PUSH(e->program, e->deferred, node);
    request(e, node, s->level, e->phase, s);
    if (!callee->matters) hand_over_arguments(e, s);
    hand_over_stack(e, s);
    Value result = unknown(callee->distance <= 1 ? FROM_ELSEWHERE : FROM_MEMORY);
    /* Where nothing can be a check, start-up tests a result only to see whether it has failed. */
    if (e->phase == AT_LOAD && e->vague == FROM_MEMORY) result.hint = HAS_GUESS;
    return_from_call(e, s, result);
}

/* Where a label that only jumps leads. AArch64's `_start` passes `main` so. */
static u64 past_trampoline(Program *p, u64 address) {
    Instruction in;
    decode(p, address, &in);
    if (in.flow == FLOW_NEXT && !in.count) decode(p, address + in.length, &in);
    return in.flow == FLOW_JUMP && in.target ? in.target : address;
}

/* Whether an unknown pointer is from a table that holds a question: `{is_supported, kernel}`. */
static bool may_be_a_question(Evaluator *e, Value target) {
    const Program *p = e->program;
    if (!e->frames[e->depth].may_test_result) return false; /* `return commands[n]();` */
    FOR_EACH_ORIGIN (table, e, target.origin) {
        if (p->nodes.items[*table].is_code) continue;
        for (u32 at = p->first_edge.items[*table]; at < p->first_edge.items[*table + 1]; at++) {
            u32 entry = p->edges.items[at] >> EDGE_BITS;
            if (p->nodes.items[entry].is_code && e->nodes[entry].matters && !e->nodes[entry].leads)
                return true;
        }
    }
    return false;
}

/* Says whether the callee may return. `ends_block`: other paths join right after the call. */
bool call(Evaluator *e, State *s, Value target, bool is_tail, bool ends_block) {
    const Program *p = e->program;
    if (target.space == IMPORT && target.bits < p->imports.count)
        return call_import(e, s, p->imports.items[target.bits], ends_block);
    if (is_number(target) && p->is_fixed) target.space = IMAGE;
    u32 node = target.space == IMAGE ? node_at(p, target.bits) : NO_NODE;
    if (node != NO_NODE && node_start(p, node) != target.bits)
        node = node_at(p, target.bits = past_trampoline(e->program, target.bits));
    if (node != NO_NODE && p->nodes.items[node].is_code && node_start(p, node) == target.bits) {
        if (node_size(p, node) <= STUB_BYTES) {
            int kind = import_behind(e->program, target.bits);
            if (kind >= 0) return call_import(e, s, kind, ends_block);
        }
        bool was_informed = s->is_informed, returns = p->nodes.items[node].returns;
        s->is_informed |= target.is_answer;
        e->nodes[e->frames[e->depth].node].makes_a_check |= target.is_answer;
        if (is_worth_entering(e, s, node)) returns = enter(e, s, node, is_tail);
        else call_apart(e, s, node);
        s->is_informed = was_informed;
        return returns;
    }
    /* Letting go of such a table must not count as a call of the kernels in it. */
    bool is_question = may_be_a_question(e, target);
    s->is_informed |= is_question;
    if (node != NO_NODE)
        request(e, node, PRESUMED, IN_CALL, NULL); /* into the middle of something */
    else escape(e, s, target, is_question ? PRESUMED : INDIRECT);
    /* JNI's RegisterNatives(env, class, methods, count) is called through a table. */
    if (e->is_in_jni_on_load && is_number(cut(e, argument(e, s, 3), 4))) {
        /* The VM's own calls before it, like GetEnv, are no check of the CPU. */
        u8 level = s->level;
        s->level = (u8)(level == INDIRECT && !s->is_informed ? REACHED : level);
        escape(e, s, argument(e, s, 2), REACHED);
        s->level = level;
    }
    for (int at = 0; at < e->argument_count; at++) e->has_leaked |= argument(e, s, at).is_answer;
    hand_over_arguments(e, s), hand_over_stack(e, s);
    /* One of several functions may be a check: `candidates[i].is_supported()`. */
    return_from_call(
        e, s,
        unknown(target.origin ? most(e->vague, target.source) : most(FROM_MEMORY, target.source)));
    return true;
}
