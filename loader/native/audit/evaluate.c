/* Evaluate one function: its operations, its branches, and the places where its paths meet. */
#include "evaluator.h"

/* A loop is followed turn by turn while all its branches are decided, as one over a table is. */
enum { MOST_TURNS = 300, MOST_UNROLLED_STEPS = 50000 };
enum { MOST_STEPS_FROM_A_ROOT = 2000000 };

Value ask(const Evaluator *e, int kind, u64 question) {
    const u32 *index = map_find(&e->answer_of_question, question << 3 | (u64)kind);
    Answer answer = index ? e->answers.items[*index] : (Answer){0, 0};
    Value v = {.bits = answer.bits & answer.known, .known = answer.known, .is_answer = true};
    v.source = is_known(v) ? FROM_INPUT : FROM_CPU;
    return v;
}

static void ask_cpuid(Evaluator *e, State *s) {
    static const u8 results[] = {0, 3, 1, 2}; /* EAX, EBX, ECX, EDX */
    enum { ANY_SUBLEAF = 0xFF };
    Value leaf = cut(e, s->registers[0], 4), subleaf = cut(e, s->registers[1], 4);
    u64 question = is_number(leaf) ? leaf.bits << 16 | ANY_SUBLEAF << 8 : 0;
    if (is_number(leaf) && !map_find(&e->answer_of_question, question << 3 | ASK_CPUID))
        question = leaf.bits << 16 |
                   (is_number(subleaf) && subleaf.bits < ANY_SUBLEAF ? subleaf.bits : ANY_SUBLEAF)
                       << 8;
    for (u64 at = 0; at < 4; at++)
        s->registers[results[at]] = cut(e, ask(e, ASK_CPUID, question | at), 4);
}

static Value operand(const State *s, const Op *op, int which) {
    if (which < REGISTER_COUNT) return s->registers[which];
    return which == IMMEDIATE ? number((u64)op->immediate)
                              : unknown(op->a == op->b ? FROM_MEMORY : FROM_INPUT);
}

static Value address_of(const State *s, const Op *op) {
    if (op->a == ABSOLUTE || op->a == VECTORS)
        return place(op->a == ABSOLUTE ? IMAGE : VECTOR, (u64)op->immediate);
    return moved(s->registers[op->a], (u64)op->immediate);
}

static void pass_check(Evaluator *e, State *s) {
    s->is_informed = s->has_checked = true;
    e->has_seen_a_check = e->nodes[e->frames[e->depth].node].makes_a_check = true;
    for (int at = 0; at < T0; at++)
        if (s->registers[at].space == IMAGE) s->registers[at].hint |= IS_STALE;
}

static Value select_value(Evaluator *e, State *s, const Op *op) {
    Value flags = s->registers[FLAGS], a = cut(e, operand(s, op, op->a), op->width),
          b = cut(e, operand(s, op, op->b), op->width);
    int holds = decide(flags, op->condition);
    if (holds < 0) {
        Value v = join_values(e, a, b, flags.source, false);
        if (!is_known(v)) v.source = (u8)most(v.source, flags.source);
        return v;
    }
    Value v = holds ? a : b;
    if (flags.is_answer) v.is_answer |= is_known(v), pass_check(e, s);
    if (flags.is_answer && !is_known(v))
        v.source = (u8)most(v.source, op->to == FLAGS ? v.source : FROM_MEMORY);
    return v;
}

static Value arithmetic(Evaluator *e, State *s, const Op *op) {
    Value a = operand(s, op, op->a), b = operand(s, op, op->b);
    if (op->a == op->b && (op->code == OP_SUB || op->code == OP_XOR)) a = b = number(0);
    Value v = calculate(e, op->code, op->width, a, b,
                        op->flags == NONE ? NULL : &s->registers[op->flags]);
    /* `alloca` takes an unknown amount. Any will do, as long as the frames stay apart. */
    return v.space == STACK_AREA && op->code == OP_SUB && op->to != NONE && a.space == STACK
               ? moved(a, (u64)-4096)
               : v;
}

static Value extend(Evaluator *e, Value v, int width) {
    v = cut(e, v, width);
    if (v.space == NUMBER)
        v.bits = (u64)sign_extend(v.bits, 8 * width),
        v.known = (u64)sign_extend(v.known, 8 * width);
    return v;
}

static Value insert(Evaluator *e, Value whole, Value part, int width, int shift) {
    u64 mask = low_bits(8 * width) << shift;
    part = cut(e, part, width);
    if (whole.space != NUMBER) whole = unknown(FROM_INPUT);
    Value v = {(whole.bits & ~mask) | part.bits << shift,
               (whole.known & ~mask) | (part.known << shift & mask),
               0,
               NUMBER,
               part.source,
               0,
               part.is_answer};
    /* The rest is nearly always left over and unused when a low byte is set. */
    if (shift || (whole.is_answer && part.is_answer))
        v.source = (u8)most(v.source, whole.source), v.is_answer |= whole.is_answer;
    if (is_known(v)) v.source = FROM_INPUT;
    return v;
}

static void mix_vector(Evaluator *e, State *s, const Op *op) {
    u64 key = key_of(VECTOR, 16 * (u64)op->to);
    Value v =
        op->a == NONE ? unknown(FROM_MEMORY) : blur(e, s->registers[op->a], unknown(FROM_MEMORY));
    for (const Word *w = s->words + s->count; w-- > s->words && space_of(w->key) == VECTOR;) {
        u64 vector = (w->key & low_bits(60)) / 16;
        if (vector == op->b || (vector == op->to && op->width)) v = blur(e, v, read_word(w, 0, 8));
    }
    drop_words(s, key, key + 16);
    if (v.origin || v.source > FROM_MEMORY)
        for (u64 at = 0; at < 16; at += 8) write_word(word_to_write(e, s, key + at), 0, 8, v);
}

/* Says whether the path goes on. */
static bool meet_use(Evaluator *e, State *s, u64 address) {
    if (s->catches_sigill) { /* a probe: the handler jumps back, or steps over it */
        pass_check(e, s), note_probe(e);
        if (!s->has_setjmp) lower(s, PRESUMED, NO_BLOCK);
        return !s->has_setjmp;
    }
    note_use(e, address, s->level, s->is_informed);
    return true;
}

/* Says whether the path goes on. */
static bool run_block(Evaluator *e, State *s, const Function *f, const Block *block) {
    const Op *stop = f->ops + block->first_op + block->op_count;
    e->steps += block->op_count + 8;
    for (const Op *op = f->ops + block->first_op; op < stop; op++) {
        Value v;
        switch (op->code) {
        case OP_MOVE: v = cut(e, operand(s, op, op->a), op->width); break;
        case OP_EXTEND: v = extend(e, s->registers[op->a], op->width); break;
        case OP_INSERT:
            v = insert(e, s->registers[op->to], s->registers[op->a], op->width, (int)op->immediate);
            break;
        case OP_ADDRESS: v = place(IMAGE, (u64)op->immediate); break;
        case OP_PAGE: v = place(PAGE, (u64)op->immediate); break;
        case OP_SELECT: v = select_value(e, s, op); break;
        case OP_OPAQUE: v = blur(e, operand(s, op, op->a), operand(s, op, op->b)); break;
        case OP_LOAD: v = load(e, s, address_of(s, op), op->width); break;
        case OP_ASK: v = cut(e, ask(e, op->condition, (u64)op->immediate), op->width); break;
        case OP_STORE:
            store(e, s, address_of(s, op), op->width, cut(e, s->registers[op->b], op->width));
            continue;
        case OP_MIX_VECTOR: mix_vector(e, s, op); continue;
        case OP_FILL:
            fill_memory(e, s, s->registers[op->a], s->registers[T0], op->width,
                        s->registers[op->b]);
            continue;
        case OP_COPY:
            copy_memory(e, s, s->registers[op->a], s->registers[op->b], s->registers[T0],
                        op->width);
            continue;
        case OP_CPUID: ask_cpuid(e, s); continue;
        case OP_USE:
            if (!e->unshadowed && !meet_use(e, s, (u64)op->immediate)) return false;
            continue;
        case OP_CALL:
            v = op->a == NONE ? place(IMAGE, (u64)op->immediate) : s->registers[op->a];
            if (e->unshadowed) return_from_call(e, s, unknown(FROM_MEMORY));
            else if (!call(e, s, v, false, op + 1 == stop && block->flow == FLOW_NEXT))
                return false;
            continue;
        default: v = arithmetic(e, s, op);
        }
        if (op->to != NONE && (op->to != e->stack_register || v.space == STACK))
            s->registers[op->to] = v;
    }
    return true;
}

/* What the untaken side of a check would have changed depends on the check as well. */
static void shadow(Evaluator *e, State *s, Function *f, u32 index, u32 untaken) {
    enum { MOST_BLOCKS = 4 };
    State *other = copy_state(e, s);
    u32 meeting = meeting_point(e->program, &e->builder, f, index, RETURNING_PATHS);
    e->unshadowed = s;
    for (int count = 0; count < MOST_BLOCKS && untaken != NO_BLOCK && untaken != meeting; count++) {
        const Block *block = &f->blocks[untaken];
        run_block(e, other, f, block);
        /* A further check would have to hold too, which is mostly the way straight on. */
        untaken = block->flow == FLOW_JUMP ? block->taken : block->next;
    }
    e->unshadowed = NULL;
    for (int at = 0; at < T0; at++) {
        Value *own = &s->registers[at], theirs = other->registers[at];
        if (own->known && own->space <= IMAGE &&
            (theirs.bits ^ own->bits) & theirs.known & own->known)
            own->is_answer = true;
    }
    release(e, other);
}

/* Lower a path's level, until it gets to the block `until`. */
void lower(State *s, int level, u32 until) {
    for (; s->level > level; s->level--) s->regains[s->level] = until;
}

static void go_to(Evaluator *e, State *s, u32 block) {
    Frame *frame = &e->frames[e->depth];
    Visit *visit = block == NO_BLOCK ? NULL : &e->visits.items[frame->first_visit + block];
    if (visit) visit->is_repeated |= block <= frame->current;
    if (visit && visit->pending) join_states(e, visit->pending, s, false);
    if (!visit || visit->pending) release(e, s);
    else visit->pending = s;
    if (block < frame->earliest) frame->earliest = block;
}

static void leave(Evaluator *e, State *s) {
    Frame *frame = &e->frames[e->depth];
    frame->returns_data |= (s->registers[0].known & 0xFF) != 0xFF;
    drop_words(s, key_of(STACK, 0), key_of(STACK, frame->stack_top));
    if (frame->result) join_states(e, frame->result, s, false), release(e, s);
    else frame->result = s;
}

/* Whether a block goes straight to another function, which has what the CPU lacks. */
static bool enters_kernel(const Evaluator *e, const Function *f, const Block *block) {
    u64 target = block->flow == FLOW_JUMP && block->taken != NO_BLOCK
                     ? f->blocks[block->taken].address
                     : block->address;
    for (const Op *op = f->ops + block->first_op + block->op_count;
         op-- > f->ops + block->first_op;)
        if (op->code == OP_CALL && op->a == NONE) target = (u64)op->immediate;
    u32 node = node_at(e->program, target);
    return node != NO_NODE && has_lacking(e, node);
}

/* `if (context->fast) kernel(); else ...` is a check, even if nothing was seen to set the flag. */
static bool chooses_kernel(Evaluator *e, Function *f, u32 index) {
    const Block *block = &f->blocks[index];
    u32 node = e->frames[e->depth].node;
    if ((block->condition & ~1) != IF_EQUAL || !e->nodes[node].leads || has_lacking(e, node) ||
        block->next == NO_BLOCK || block->taken == NO_BLOCK)
        return false;
    bool is_next = enters_kernel(e, f, &f->blocks[block->next]);
    if (is_next == enters_kernel(e, f, &f->blocks[block->taken])) return false;
    u32 other = is_next ? block->taken : block->next;
    const Block *fallback = &f->blocks[other];
    bool is_empty = fallback->flow == FLOW_RETURN || fallback->flow == FLOW_TRAP;
    for (u32 at = 0; at < fallback->op_count && fallback->flow == FLOW_RETURN; at++)
        is_empty &= f->ops[fallback->first_op + at].code != OP_CALL;
    return !is_empty && other != meeting_point(e->program, &e->builder, f, index, RETURNING_PATHS);
}

static void branch(Evaluator *e, State *s, Function *f, u32 index) {
    const Block *block = &f->blocks[index];
    Value flags = s->registers[block->via];
    int holds = decide(flags, block->condition);
    if (holds >= 0) {
        if (flags.is_answer)
            pass_check(e, s), shadow(e, s, f, index, holds ? block->next : block->taken);
        go_to(e, s, holds ? block->taken : block->next);
        return;
    }
    int level = level_past(flags.source);
    if (level == INDIRECT && s->level > PRESUMED && chooses_kernel(e, f, index)) level = PRESUMED;
    int likely = flags.hint & HAS_GUESS ? decide(number(flags.hint & 15), block->condition) : -1;
    if (flags.source == FROM_CPU) s->is_informed = s->has_checked = true;
    s->forks = ++e->forks;
    State *sides[] = {s, copy_state(e, s)};
    for (int side = 0; side < 2; side++) {
        if (side == likely || sides[side]->level <= level) continue;
        /* A path that aborts is no way round an instruction, unless a check may have chosen it. */
        u32 until = meeting_point(e->program, &e->builder, f, index,
                                  level == REACHED ? RETURNING_PATHS : ALL_PATHS);
        lower(sides[side], level, until);
        e->frames[e->depth].has_open_check |= flags.source == FROM_CPU && until >= f->count;
    }
    go_to(e, sides[0], block->next), go_to(e, sides[1], block->taken);
}

static void tail_call(Evaluator *e, State *s, Value target) {
    if (call(e, s, target, true, false)) leave(e, s);
    else release(e, s);
}

static void jump_indirectly(Evaluator *e, State *s, Function *f, u32 index) {
    Value target = s->registers[f->blocks[index].via];
    u32 node = target.space == IMAGE ? node_at(e->program, target.bits) : NO_NODE;
    bool is_function = node != NO_NODE && node_start(e->program, node) == target.bits &&
                       e->program->nodes.items[node].is_entered;
    if (target.is_answer) pass_check(e, s);
    for (u32 at = 0; node != NO_NODE && !is_function && at < f->count; at++) {
        if (f->blocks[at].address != target.bits) continue;
        f->blocks[at].is_loop_head = true;
        go_to(e, s, at);
        return;
    }
    if (!is_function && target.space != IMPORT && f->has_orphans) {
        /* The table is not read, so every case of the function counts, of a closed switch too. */
        lower(s, s->has_checked || is_known(target) ? PRESUMED : level_past(target.source),
              NO_BLOCK);
        s->forks = ++e->forks;
        for (u32 at = 0; at < f->count; at++)
            if (f->blocks[at].is_orphan)
                f->blocks[at].is_loop_head |= at <= index, go_to(e, copy_state(e, s), at),
                    e->steps += 8;
    }
    tail_call(e, s, target);
}

/* The state to go on with from a loop's head; NULL if it holds nothing new. */
static State *enter_loop(Evaluator *e, Visit *visit, State *s) {
    const Frame *frame = &e->frames[e->depth];
    bool is_near_a_check = s->has_checked || e->nodes[frame->node].distance <= 3;
    bool may_unroll = (is_near_a_check || e->depth > 1) && visit->visits++ < MOST_TURNS &&
                      e->steps - frame->first_step < MOST_UNROLLED_STEPS;
    /* An inner loop starts anew at each turn of the outer one, whose own head ends them. */
    bool starts_anew = is_near_a_check && !visit->is_repeated;
    visit->is_repeated = false;
    if (!visit->seen || (may_unroll && (starts_anew || visit->seen->forks == s->forks))) {
        release(e, visit->seen);
        visit->seen = copy_state(e, s);
        return s;
    }
    bool changed = join_states(e, visit->seen, s, true);
    release(e, s);
    return changed ? copy_state(e, visit->seen) : NULL;
}

/* Whether a block leaves the function, with no branch or conditional move on the way. */
static bool runs_straight_out(const Function *f, const Block *block) {
    if (block->next != NO_BLOCK || block->taken != NO_BLOCK) return false;
    for (u32 at = 0; at < block->op_count; at++)
        if (f->ops[block->first_op + at].code == OP_SELECT) return false;
    return true;
}

static void run_pending(Evaluator *e, Function *f) {
    Frame *frame = &e->frames[e->depth];
    while (frame->earliest < f->count) {
        u32 index = frame->current = frame->earliest++;
        Visit *visit = &e->visits.items[frame->first_visit + index];
        State *s = visit->pending;
        if (!s) continue;
        visit->pending = NULL;
        e->is_exhausted |= e->steps > e->budget;
        e->is_abandoned |= e->steps - e->frames[1].first_step > MOST_STEPS_FROM_A_ROOT;
        if (e->is_exhausted || e->is_abandoned) {
            release(e, s);
            continue;
        }
        for (int level = CERTAIN; level > s->level; level--)
            if (s->regains[level] == index) s->level = (u8)level;
        const Block *block = &f->blocks[index];
        if (block->is_loop_head && !(s = enter_loop(e, visit, s))) continue;
        frame->may_test_result = frame[-1].may_test_result || !runs_straight_out(f, block);
        if (!run_block(e, s, f, block) || block->flow == FLOW_TRAP)
            frame->may_stop |= s->level == PRESUMED, release(e, s);
        else if (block->flow == FLOW_BRANCH) branch(e, s, f, index);
        else if (block->flow == FLOW_RETURN) leave(e, s);
        else if (block->flow == FLOW_TAIL_CALL) tail_call(e, s, place(IMAGE, block->address));
        else if (block->flow == FLOW_SWITCH) jump_indirectly(e, s, f, index);
        else go_to(e, s, block->flow == FLOW_JUMP ? block->taken : block->next);
    }
    for (Visit *visit = e->visits.items + frame->first_visit;
         visit < e->visits.items + e->visits.count; visit++)
        release(e, visit->seen), *visit = (Visit){0};
}

/* An exception's handlers may run, but nothing is known of the state that they find. */
static void run_handlers(Evaluator *e, Function *f, Value stack) {
    Frame *frame = &e->frames[e->depth], before = *frame;
    frame->result = NULL;
    for (u32 at = 0; at < f->count; at++) {
        if (!f->blocks[at].is_orphan) continue;
        State *s = new_state(e);
        s->level = PRESUMED, s->registers[e->stack_register] = moved(stack, (u64)-4096),
        s->forks = ++e->forks;
        go_to(e, s, at);
    }
    run_pending(e, f);
    release(e, frame->result);
    *frame = before;
}

/* A function that makes a check, and returns nothing but constants, returns the check's result. */
static void flag_results(const Evaluator *e, State *s) {
    for (int at = 0; at < 2; at++) {
        Value *result = &s->registers[e->program->is_arm ? at : 2 * at];
        if (result->space > IMAGE || (at && !is_known(*result))) continue;
        result->is_answer = true;
        if ((result->known & 0xFF) != 0xFF) result->source = FROM_CPU;
    }
}

/* Takes the state at the function's entry. Gives the one after it, or NULL if it never returns. */
State *evaluate(Evaluator *e, u32 node, State *s) {
    Progress *own = &e->nodes[node];
    if (!own->function) {
        PUSH(e->program, e->built, node);
        own->function = build_function(e->program, &e->builder, node, e->lacking);
        e->built_bytes += own->function->bytes, e->steps += own->function->bytes / 32;
    }
    Function *f = own->function;
    Value stack = s->registers[e->stack_register];
    Frame *frame = &e->frames[++e->depth];
    *frame = (Frame){.node = node,
                     .stack_top = stack.bits,
                     .first_step = e->steps,
                     .first_visit = e->visits.count,
                     .level = s->level};
    for (u32 at = 0; at < f->count; at++) PUSH(e->program, e->visits, (Visit){0});
    memset(s->regains, 0xFF, sizeof s->regains);
    s->has_checked = false;
    own->is_active = own->is_evaluated = true;
    go_to(e, s, 0);
    run_pending(e, f);
    if (f->has_orphans && !f->has_switch && own->leads && !own->has_met_orphans)
        own->has_met_orphans = true, run_handlers(e, f, stack);
    own->is_active = false;
    own->spent =
        (u32)least(1 << 30, (int)((e->steps - frame->first_step) & low_bits(29)) + (int)own->spent);
    e->visits.count = frame->first_visit;
    if (frame->result && frame->result->has_checked && !frame->returns_data)
        flag_results(e, frame->result);
    /* `require_avx2()` returns only on some CPUs. */
    if (frame->result)
        frame->result->level = frame->has_open_check && frame->may_stop ? PRESUMED : frame->level;
    e->depth--;
    return frame->result;
}
