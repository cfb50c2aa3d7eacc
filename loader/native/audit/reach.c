/* Find what is reached: from start-up, then from the entry points, until nothing changes. */
#include "evaluator.h"

#define STACK_TOP ((u64)1 << 40)
enum { MOST_BUILT_BYTES = 48 << 20, EVALUATIONS_WITH_CONSTANTS = 2 };
/* So many calls from a check, a function is evaluated for so many times as long as others. */
enum { NEAR_CHECK = 2, NEAR_CHECK_FACTOR = 3, LAST_FACTOR = 6 };

/* The calls that lead to the function being evaluated, as a list from the last to the first. */
u32 current_trail(Evaluator *e) {
    for (int depth = 1; depth <= e->depth; depth++)
        if (!e->frames[depth].trail)
            e->frames[depth].trail = (u32)PUSH(
                e->program, e->links, (Link){e->frames[depth].node, e->frames[depth - 1].trail});
    return e->frames[e->depth].trail;
}

void request_again(Evaluator *e, u32 node) {
    Progress *own = node == NO_NODE ? NULL : &e->nodes[node];
    if (!own || !own->level || own->is_queued || own->is_deferred) return;
    if (!own->matters && e->program->nodes.items[node].is_code) return;
    own->is_queued = true;
    PUSH(e->program, e->queues[most(own->phase, e->phase)][own->level].nodes, node);
}

static bool join_arguments(Evaluator *e, Progress *callee, const State *caller, int level) {
    if (!caller && callee->has_any_arguments && level <= callee->level) return false;
    /* What a less sure caller passed has been seen to, and must not blur what this one does. */
    bool is_first = !callee->arguments || (level > callee->level && !callee->is_queued &&
                                           !callee->is_deferred && callee->matters);
    bool changed = false;
    if (is_first || !caller) callee->has_any_arguments = !caller && level < REACHED;
    if (!callee->arguments) callee->arguments = (u32)PUSH(e->program, e->arguments, (Arguments){0});
    for (int at = 0; at < e->argument_count; at++) {
        Value v =
            caller ? argument(e, caller, at) : unknown(level >= REACHED ? FROM_INPUT : FROM_MEMORY);
        if (v.space > IMAGE && v.space != IMPORT) v = unknown(FROM_MEMORY);
        Value before = e->arguments.items[callee->arguments].arguments[at];
        if (!is_first) {
            if (callee->evaluations >= EVALUATIONS_WITH_CONSTANTS && !is_known(before) &&
                level <= callee->level) {
                /* Rather than evaluate it again for each new address, let the address go. */
                if (caller && (v.space == IMAGE || v.origin))
                    escape(e, (State *)caller, v, level_past(e->vague));
                v = unknown(tells_of_cpu(v) ? FROM_CPU : before.source);
            }
            v = join_values(e, before, v, most(FROM_MEMORY, source_at(least(level, callee->level))),
                            true);
            v.hint = before.hint;
        }
        changed |= memcmp(&v, &before, sizeof v) != 0;
        e->arguments.items[callee->arguments].arguments[at] = v;
    }
    return changed;
}

/* Have a function evaluated apart from its caller, or an object's pointers followed. */
void request(Evaluator *e, u32 node, int level, int phase, const State *caller) {
    const Node *found = &e->program->nodes.items[node];
    Progress *own = &e->nodes[node];
    if (found->is_code && !caller && !found->is_listed) {
        /* An address among the code that no unwind entry covers may be that of a table. */
        if (has_trait(e->program->trait_sets.items[found->traits], TRAIT_INVALID)) return;
        if (found->runs_off) level = PRESUMED;
    }
    bool changed = found->is_code && join_arguments(e, own, caller, level);
    if (caller && caller->is_informed) own->is_informed = true;
    if (level > own->level || (phase < own->phase && level == own->level)) {
        own->level = (u8)level, own->phase = (u8)phase, own->trail = current_trail(e);
        own->is_queued = false, changed = true;
    }
    if (changed) request_again(e, node);
}

void start_to_matter(Evaluator *e, u32 first, bool leads) {
    const Program *p = e->program;
    PUSH(e->program, e->spreading, first);
    while (e->spreading.count) {
        u32 node = e->spreading.items[--e->spreading.count];
        Progress *own = &e->nodes[node];
        if (own->matters && own->leads >= leads) continue;
        bool is_new = !own->matters;
        own->matters = true, own->leads |= leads;
        if (is_new && own->is_skimmed_from) request(e, node, PRESUMED, IN_CALL, NULL);
        if (is_new) request_again(e, node);
        for (u32 at = p->first_source[node]; at < p->first_source[node + 1]; at++)
            if ((p->sources[at] & 7) != EDGE_STORE || !leads)
                PUSH(e->program, e->spreading, p->sources[at] >> EDGE_BITS);
    }
}

static int firm_level(const Evaluator *e) { return e->has_leaked ? REACHED : INDIRECT; }

/* Whatever calls a function with an open use may be a firm way to it, and must not be skimmed. */
static void mark_the_way(Evaluator *e, u32 first) {
    const Program *p = e->program;
    PUSH(e->program, e->spreading, first);
    while (e->spreading.count) {
        u32 node = e->spreading.items[--e->spreading.count];
        if (e->nodes[node].is_on_the_way) continue;
        e->nodes[node].is_on_the_way = true;
        if (e->nodes[node].skimmed_level >= firm_level(e)) request_again(e, node);
        for (u32 at = p->first_source[node]; at < p->first_source[node + 1]; at++)
            if ((p->sources[at] & 7) <= EDGE_JUMP)
                PUSH(e->program, e->spreading, p->sources[at] >> EDGE_BITS);
    }
}

static void note_traits(Evaluator *e, u32 node, Traits traits, Witness witness, int level) {
    level = least(level, e->ceiling);
    e->nodes[node].use_level = (u8)most(e->nodes[node].use_level, level);
    if (!e->nodes[node].is_on_the_way) mark_the_way(e, node);
    for (int half = 0; half < 2; half++) {
        u64 bits = traits.words[half] & e->lacking.words[half];
        for (int trait = 64 * half; bits; bits >>= 1, trait++) {
            Witness *first = &e->witnesses[trait][e->phase][level];
            if (bits & 1 && !first->address) *first = witness, first->trail = current_trail(e);
        }
    }
}

void note_use(Evaluator *e, u64 address, int level, bool is_informed) {
    Instruction in;
    decode(e->program, address, &in);
    note_traits(e, node_at(e->program, address), in.traits, (Witness){address, 0, is_informed},
                level);
}

/* Breadth first. Only what calls a function, or names it or a variable in its code, is near. */
void note_distance(Evaluator *e, u32 first, int distance) {
    const Program *p = e->program;
    if (e->nodes[first].distance <= distance) return;
    e->nodes[first].distance = (u8)distance;
    PUSH(e->program, e->spreading, first);
    for (size_t done = 0; done < e->spreading.count; done++) {
        u32 node = e->spreading.items[done];
        if (e->nodes[node].skimmed_level && e->nodes[node].distance <= NEAR_CHECK)
            request_again(e, node);
        /* One that reads an answer to choose its own instructions tells its callers nothing. */
        if (has_lacking(e, node) && !p->nodes.items[node].asks && e->nodes[node].distance) continue;
        for (u32 at = p->first_source[node]; at < p->first_source[node + 1]; at++) {
            u32 source = p->sources[at] >> EDGE_BITS;
            /* A stub of the linker, and a table of pointers, are no step. */
            bool is_step = p->nodes.items[source].is_code && node_size(p, source) > 16;
            int further = least(e->nodes[node].distance + is_step, UINT8_MAX - 1);
            if (!p->nodes.items[source].is_code && further > 1) continue;
            if (further >= e->nodes[source].distance) continue;
            e->nodes[source].distance = (u8)further;
            PUSH(e->program, e->spreading, source);
        }
    }
    e->spreading.count = 0;
}

static void follow_slot(Evaluator *e, u64 slot, int level) {
    Word w = global_word(e, slot);
    Value v = read_word(&w, 0, 8);
    u32 origin = origin_of(e, v);
    FOR_EACH_ORIGIN (node, e, origin)
        request(e, *node, is_known(v) ? level : least(level, level_past(v.source)), IN_CALL, NULL);
}

/* Others hold this object's address. */
static void follow_object(Evaluator *e, u32 node) {
    const Program *p = e->program;
    Progress *own = &e->nodes[node];
    clobber(e, node);
    e->has_leaked |= own->has_answers;
    for (const Pointer *each = pointers_from(p, node_start(p, node));
         each->slot < node_start(p, node + 1); each++)
        follow_slot(e, each->slot, own->level);
    for (u32 at = own->held; at; at = e->links.items[at].next)
        follow_slot(e, p->base + e->links.items[at].item, own->level);
    if (p->nodes.items[node + 1].is_field)
        request(e, node + 1, least(own->level, level_past(e->vague)), IN_CALL, NULL);
}

static State *entry_state(Evaluator *e, u32 node, int level) {
    if (e->built_bytes > MOST_BUILT_BYTES) {
        while (e->built.count) {
            Progress *built = &e->nodes[e->built.items[--e->built.count]];
            free(built->function), built->function = NULL;
        }
        e->built_bytes = 0;
    }
    State *s = new_state(e);
    s->level = (u8)level, s->forks = ++e->forks;
    s->registers[e->stack_register] = place(STACK, STACK_TOP - (e->program->is_arm ? 0 : 8));
    for (int at = 0; at < e->argument_count; at++)
        s->registers[e->argument_registers[at]] = unknown(FROM_INPUT);
    e->root = node;
    e->frames[0] = (Frame){.node = node, .level = (u8)level};
    return s;
}

/* Keep what a function left in the file's variables, and give its result. */
static Value finish(Evaluator *e, State *s, bool at_once) {
    /* What is stored past something that may be a check may hold its result. */
    u8 vague = e->vague;
    if (s->level == PRESUMED) e->vague = FROM_ELSEWHERE;
    for (const Word *w = s->words; w < s->words + s->count; w++)
        if (space_of(w->key) == IMAGE) commit_word(e, w, at_once);
    e->vague = vague;
    Value result = s->registers[0];
    release(e, s);
    return result;
}

static bool may_skim(const Evaluator *e, u32 node) {
    const Progress *own = &e->nodes[node];
    if (own->is_too_costly) return true;
    if (e->steps < e->thorough_steps || e->program->nodes.items[node].asks) return false;
    if (e->steps > LAST_FACTOR * e->thorough_steps) return true;
    if (own->distance <= NEAR_CHECK && e->steps < NEAR_CHECK_FACTOR * e->thorough_steps)
        return false;
    if (has_lacking(e, node))
        return own->level < firm_level(e) && e->program->nodes.items[node].is_listed;
    bool has_time = e->steps < NEAR_CHECK_FACTOR * e->thorough_steps;
    return !own->is_on_the_way || own->level < (has_time ? firm_level(e) : REACHED);
}

/* Take all that a function names to be used, past a check that may be there but was not seen. */
static void skim(Evaluator *e, u32 node) {
    const Program *p = e->program;
    Progress *own = &e->nodes[node];
    e->has_leaked |= own->distance <= NEAR_CHECK;
    if (own->skimmed_level >= own->level) return;
    own->skimmed_level = own->level;
    int level = least(own->level, level_past(e->vague));
    e->frames[e->depth = 1] = (Frame){.node = node, .level = (u8)level};
    if (has_lacking(e, node))
        note_traits(e, node, p->trait_sets.items[p->nodes.items[node].traits],
                    (Witness){node_start(p, node), 0, false}, PRESUMED);
    for (u32 at = p->first_edge.items[node]; at < p->first_edge.items[node + 1]; at++) {
        u32 kind = p->edges.items[at] & 7, named = p->edges.items[at] >> EDGE_BITS;
        Progress *other = &e->nodes[named];
        if (kind <= EDGE_JUMP)
            other->is_called_apart = true, e->has_leaked |= other->returns_answer;
        /* Its branches are not looked at, and one of them may choose the kernel. */
        int own_level = kind <= EDGE_JUMP && has_lacking(e, named) ? PRESUMED : level;
        if (kind == EDGE_STORE) clobber(e, named);
        else if (kind != EDGE_LOAD || other->matters)
            request(e, named, own_level, kind <= EDGE_JUMP ? e->phase : IN_CALL, NULL);
        if (kind == EDGE_LOAD && !other->matters && p->nodes.items[named].is_writable)
            other->is_skimmed_from = true;
    }
    e->depth = 0;
}

/* Like `evaluate`, from a root. */
static State *evaluate_or_skim(Evaluator *e, u32 node, State *s) {
    int level = s->level;
    s = evaluate(e, node, s);
    if (!e->is_abandoned) return s;
    release(e, s);
    e->is_abandoned = false, e->has_leaked |= e->asks;
    Progress *own = &e->nodes[node];
    own->is_too_costly = true, own->level = (u8)most(own->level, level);
    skim(e, node);
    return NULL;
}

static void follow_function(Evaluator *e, u32 node) {
    Progress *own = &e->nodes[node];
    State *s = entry_state(e, node, own->level);
    e->frames[0].trail = own->trail;
    s->is_informed = own->is_informed;
    for (int at = 0; at < e->argument_count; at++)
        s->registers[e->argument_registers[at]] = e->arguments.items[own->arguments].arguments[at];
    own->evaluations += own->evaluations < UINT8_MAX;
    if (!(s = evaluate_or_skim(e, node, s))) return;
    own->says_no |= s->registers[0].is_answer && (s->registers[0].known & 0xFF) == 0xFF &&
                    !s->registers[0].bits;
    own->returns_answer |= tells_of_cpu(s->registers[0]);
    e->has_leaked |= own->returns_answer && own->is_called_apart;
    escape(e, s, s->registers[0], s->is_informed ? PRESUMED : INDIRECT);
    finish(e, s, false);
}

static bool follow_next(Evaluator *e) {
    for (int level = CERTAIN; level > UNREACHED; level--) {
        Numbers *queue = &e->queues[e->phase][level].nodes;
        size_t *done = &e->queues[e->phase][level].done;
        if (*done == queue->count) {
            *done = queue->count = 0;
            continue;
        }
        u32 node = queue->items[(*done)++];
        Progress *own = &e->nodes[node];
        if (!own->is_queued || own->level != level || own->phase > e->phase) return true;
        own->is_queued = false;
        e->frames[0].trail = own->trail;
        if (!e->program->nodes.items[node].is_code) follow_object(e, node);
        else if (may_skim(e, node)) skim(e, node);
        else follow_function(e, node);
        return true;
    }
    return false;
}

static void follow_all(Evaluator *e) {
    do {
        while (!e->is_exhausted && follow_next(e)) {
        }
    } while (!e->is_exhausted && settle(e));
}

static u32 function_at(const Evaluator *e, u64 address) {
    return code_left(e->program, address) ? node_at(e->program, address) : NO_NODE;
}

/* On AArch64 a resolver gets AT_HWCAP, with a bit that says that a pointer to more follows. */
static Value resolve(Evaluator *e, u32 node) {
    enum { AT_HWCAP = 16, AT_HWCAP2 = 26, HAS_MORE = 62 };
    State *s = entry_state(e, node, CERTAIN);
    if (e->program->is_arm) {
        Value more = s->registers[1] = place(STACK, STACK_TOP + 64);
        s->registers[0] =
            calculate(e, OP_OR, 8, ask(e, ASK_AUXV, AT_HWCAP), number((u64)1 << HAS_MORE), NULL);
        store(e, s, more, 8, number(24));
        store(e, s, moved(more, 8), 8, ask(e, ASK_AUXV, AT_HWCAP));
        store(e, s, moved(more, 16), 8, ask(e, ASK_AUXV, AT_HWCAP2));
    }
    e->root = NO_NODE;
    s = evaluate_or_skim(e, node, s);
    return s ? cut(e, finish(e, s, true), 8) : unknown(FROM_CPU);
}

static void bind_ifuncs(Evaluator *e) {
    const Program *p = e->program;
    for (const Pointer *each = p->pointers.items; each < p->pointers.items + p->pointers.count - 1;
         each++) {
        u32 node = each->kind == POINTS_BY_RESOLVER && each->slot % 8 == 0
                       ? function_at(e, each->target)
                       : NO_NODE;
        if (node == NO_NODE) continue;
        Word w = {.key = key_of(IMAGE, each->slot)};
        write_word(&w, 0, 8, resolve(e, node));
        commit_word(e, &w, true);
    }
}

static void initialise(Evaluator *e, u32 node, int kind) {
    enum { DLL_PROCESS_ATTACH = 1, SMALL_BYTES = 256 };
    bool is_far = e->steps > e->thorough_steps && e->nodes[node].distance == UINT8_MAX &&
                  kind == ROOT_INITIALISER;
    if (is_far || (!e->nodes[node].matters && node_size(e->program, node) > SMALL_BYTES)) {
        request(e, node, CERTAIN, AT_LOAD, NULL);
        return;
    }
    State *s = entry_state(e, node, CERTAIN);
    if (e->program->is_windows) s->registers[e->argument_registers[1]] = number(DLL_PROCESS_ATTACH);
    e->root = NO_NODE; /* it runs once, before anything changes what it reads */
    bool had_seen = e->has_seen_a_check;
    e->has_seen_a_check = false, e->is_in_jni_on_load = kind == ROOT_JNI;
    s = evaluate_or_skim(e, node, s);
    e->is_in_jni_on_load = false;
    /* A file that checks the CPU and then refuses to load has no entry points to speak of. */
    Value result = s ? s->registers[0] : number(0);
    bool refuses =
        !s ? kind != ROOT_PROGRAM && e->has_seen_a_check
           : result.is_answer && is_number(result) &&
                 (kind == ROOT_MODULE ? !result.bits
                                      : kind == ROOT_MODULE_STEP && (u32)result.bits == UINT32_MAX);
    if (refuses && !e->nodes[node].is_too_costly) e->ceiling = PRESUMED;
    e->has_seen_a_check |= had_seen;
    if (s && kind == ROOT_MODULE) escape(e, s, result, REACHED);
    if (s) finish(e, s, true);
}

static void survey(Evaluator *e, const Root *roots, size_t count) {
    const Program *p = e->program;
    for (u32 node = 0; node < p->nodes.count; node++) e->nodes[node].distance = UINT8_MAX;
    for (const Pointer *each = p->pointers.items; each < p->pointers.items + p->pointers.count - 1;
         each++) {
        u32 resolver = each->kind == POINTS_BY_RESOLVER ? function_at(e, each->target) : NO_NODE;
        if (resolver != NO_NODE) e->asks = true, start_to_matter(e, resolver, false);
    }
    for (const Root *root = roots; root < roots + count; root++)
        e->asks |= root->kind == ROOT_RESOLVER;
    for (u32 node = 0; node + 1 < p->nodes.count; node++) {
        const Node *own = &p->nodes.items[node];
        if (has_lacking(e, node)) start_to_matter(e, node, true);
        if (own->asks) e->asks = true, start_to_matter(e, node, false), note_distance(e, node, 0);
    }
    e->vague = e->asks || e->has_hidden_checks ? FROM_ELSEWHERE : FROM_MEMORY;
    e->has_leaked = e->has_hidden_checks;
}

/* Functions that don't matter are not evaluated, so whatever they name may change. */
static void clobber_unseen_stores(Evaluator *e) {
    const Program *p = e->program;
    for (u32 node = 0; node + 1 < p->nodes.count; node++) {
        if (!p->nodes.items[node].is_code || e->nodes[node].matters) continue;
        for (u32 at = p->first_edge.items[node]; at < p->first_edge.items[node + 1]; at++) {
            u32 kind = p->edges.items[at] & 7, object = p->edges.items[at] >> EDGE_BITS;
            if (kind == EDGE_STORE || kind == EDGE_ADDRESS) clobber(e, object);
            if (kind == EDGE_ADDRESS && p->nodes.items[object].is_writable)
                request(e, object, PRESUMED, IN_CALL, NULL);
        }
    }
}

/* What anything leads to, whatever the branches do. The rest is dead code. */
static void mark_live(Evaluator *e, const Root *roots, size_t count) {
    const Program *p = e->program;
    for (const Root *root = roots; root < roots + count; root++)
        if (in_image(p, root->address)) PUSH(e->program, e->spreading, node_at(p, root->address));
    while (e->spreading.count) {
        u32 node = e->spreading.items[--e->spreading.count];
        if (e->nodes[node].is_live) continue;
        e->nodes[node].is_live = true;
        for (u32 at = p->first_edge.items[node]; at < p->first_edge.items[node + 1]; at++)
            PUSH(e->program, e->spreading, p->edges.items[at] >> EDGE_BITS);
    }
}

/* Only a check excuses live code that no path met. Otherwise a pointer to it may have been lost. */
static void presume_the_unexplained(Evaluator *e) {
    const Program *p = e->program;
    for (u32 node = 0; node + 1 < p->nodes.count; node++)
        if (e->nodes[node].makes_a_check) PUSH(e->program, e->spreading, node);
    while (e->spreading.count) {
        u32 node = e->spreading.items[--e->spreading.count];
        if (e->nodes[node].is_closed) continue;
        e->nodes[node].is_closed = true;
        for (u32 at = p->first_edge.items[node]; at < p->first_edge.items[node + 1]; at++) {
            u32 named = p->edges.items[at] >> EDGE_BITS;
            if (!e->nodes[named].is_evaluated && !e->nodes[named].skimmed_level)
                PUSH(e->program, e->spreading, named);
        }
    }
    for (u32 node = 0; node + 1 < p->nodes.count; node++) {
        const Progress *own = &e->nodes[node];
        Traits traits = p->trait_sets.items[p->nodes.items[node].traits];
        if (!own->is_live || own->is_closed || own->use_level || !has_lacking(e, node) ||
            has_trait(traits, TRAIT_INVALID))
            continue;
        if (own->is_evaluated && !p->nodes.items[node].is_listed)
            continue; /* the rest of it is data, or dead */
        if (!is_function(p, node)) continue;
        e->frames[0].trail = 0;
        note_traits(e, node, traits, (Witness){node_start(p, node), 0, false}, PRESUMED);
    }
}

static void choose_convention(Evaluator *e) {
    static const u8 arm[] = {0, 1, 2, 3, 4, 5, 6, 7}, system_v[] = {7, 6, 2, 1, 8, 9},
                    windows[] = {1, 2, 8, 9};
    const Program *p = e->program;
    e->argument_registers = p->is_arm ? arm : p->is_windows ? windows : system_v;
    e->argument_count = p->is_arm ? 8 : p->is_windows ? 4 : 6;
    e->stack_register = p->is_arm ? 31 : 4;
    e->clobbered_by_calls = p->is_arm ? 0x7FFFF : p->is_windows ? 0xF07 : 0xFC7;
}

static void enter_export(Evaluator *e, const Root *root) {
    u32 node = node_at(e->program, root->address);
    if (node == NO_NODE) return;
    Value target = root->kind == ROOT_RESOLVER ? resolve(e, node) : unknown(FROM_INPUT);
    u32 origin = root->kind == ROOT_RESOLVER ? origin_of(e, target) : node + 1;
    e->frames[0].trail = 0;
    int source = root->kind == ROOT_OPTIONAL   ? FROM_ELSEWHERE
                 : root->kind == ROOT_INTERNAL ? e->vague
                                               : target.source;
    FOR_EACH_ORIGIN (each, e, origin) request(e, *each, level_past(source), IN_CALL, NULL);
}

void explore(Evaluator *e, const Root *roots, size_t count) {
    Program *p = e->program;
    e->nodes = allocate(p, p->nodes.count, sizeof(Progress));
    PUSH(p, e->links, (Link){0, 0}), PUSH(p, e->arguments, (Arguments){0});
    e->ceiling = CERTAIN;
    choose_convention(e), survey(e, roots, count), mark_live(e, roots, count);

    bind_ifuncs(e);
    for (const Root *root = roots; root < roots + count; root++) {
        u32 node = function_at(e, root->address);
        if (node != NO_NODE && root->kind == ROOT_RESOLVER) enter_export(e, root);
        else if (node != NO_NODE && root->kind <= ROOT_PROGRAM)
            initialise(e, node, (int)root->kind);
        for (size_t at = 0, steps = e->module_steps.count; at < steps; at++)
            initialise(e, e->module_steps.items[at], ROOT_MODULE_STEP);
        e->module_steps.count = 0;
    }
    follow_all(e);

    e->phase = IN_CALL;
    for (const Root *root = roots; root < roots + count; root++)
        if (root->kind >= ROOT_ENTRY) enter_export(e, root);
    clobber_unseen_stores(e);
    follow_all(e);
    presume_the_unexplained(e);
}

void free_evaluator(Evaluator *e) {
    for (size_t at = 0; at < e->built.count; at++) free(e->nodes[e->built.items[at]].function);
    for (size_t at = 0; at < e->states.count; at++) free(e->states.items[at]);
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        for (int level = 0; level < LEVEL_COUNT; level++) free(e->queues[phase][level].nodes.items);
    void *owned[] = {
        e->answers.items,  e->nodes,          e->built.items,     e->arguments.items,
        e->links.items,    e->origins.items,  e->globals.items,   e->changed_globals.items,
        e->clobbers.items, e->deferred.items, e->spreading.items, e->module_steps.items,
        e->states.items,   e->visits.items,
    };
    for (size_t at = 0; at < sizeof owned / sizeof *owned; at++) free(owned[at]);
    map_free(&e->answer_of_question), map_free(&e->origins_of_hash),
        map_free(&e->global_of_address);
    free_builder(&e->builder);
    free(e);
}
