/* The file's variables, as they stand between calls.
 *
 * Initialisers change them at once. What a call stores waits until `settle`, so that every entry
 * point is first evaluated as the first call of the process, and then again as a later one.
 */
#include "evaluator.h"

static Word initial_word(const Evaluator *e, u64 address) {
    const Program *p = e->program;
    Word w = {.key = key_of(IMAGE, address), .known = ~(u64)0};
    const Pointer *pointer = pointer_at(p, address);
    if (pointer) {
        Value target = place(pointer->kind == POINTS_TO_IMPORT ? IMPORT : IMAGE, pointer->target);
        write_word(&w, 0, 8, pointer->kind == POINTS_BY_RESOLVER ? unknown(FROM_CPU) : target);
        w.written = 0;
        return w;
    }
    for (int at = 0; at < 8;) { /* a word may straddle segments */
        const Segment *segment = segment_at(p, address + (u64)at);
        if (!segment) at++;
        for (u64 offset;
             segment && at < 8 && (offset = address + (u64)at - segment->address) < segment->size;
             at++)
            if (offset < segment->filled) w.bits |= (u64)segment->bytes[offset] << 8 * at;
    }
    return w;
}

Word global_word(Evaluator *e, u64 address) {
    const u32 *index = map_find(&e->global_of_address, address);
    return index ? e->globals.items[*index].now : initial_word(e, address);
}

static void add_link(Evaluator *e, u32 *list, u32 item) {
    if (!*list || e->links.items[*list].item != item)
        *list = (u32)PUSH(e->program, e->links, (Link){item, *list});
}

/* The bytes must lie within one word. */
Value load_global(Evaluator *e, u64 address, int size) {
    u32 node = node_at(e->program, address);
    if (node == NO_NODE) return unknown(FROM_MEMORY);
    Word w = global_word(e, address & ~(u64)7);
    Value v = read_word(&w, address & 7, size);
    if (!e->program->nodes.items[node].is_writable) return v;
    add_link(e, &e->nodes[node].readers, e->root);
    v.is_answer |= e->nodes[node].is_probed;
    if (!e->nodes[node].is_clobbered || v.is_answer) return v;
    const Pointer *pointer = size == 8 ? pointer_at(e->program, address) : NULL;
    return pointer && pointer->is_linkage ? v : cut(e, blur(e, v, unknown(e->vague)), size);
}

static void wake_readers(Evaluator *e, u32 node) {
    for (u32 at = e->nodes[node].readers; at; at = e->links.items[at].next)
        request_again(e, e->links.items[at].item);
    e->nodes[node].readers = 0;
}

static void set_word(Evaluator *e, u32 index, Word w) {
    Word before = e->globals.items[index].now;
    w.written = 0;
    e->globals.items[index].now = w;
    u64 address = w.key & low_bits(60);
    u32 origin = origin_of(e, read_word(&w, 0, 8)), last = NO_NODE;
    for (int at = 0; at < 8; at++) {
        bool is_same = !(((w.bits ^ before.bits) | (w.known ^ before.known)) >> 8 * at & 0xFF) &&
                       w.origin == before.origin && !((w.sources ^ before.sources) >> 2 * at & 3) &&
                       !((w.answers ^ before.answers) >> at & 1);
        u32 node = is_same ? NO_NODE : node_at(e->program, address + (u64)at);
        if (node == NO_NODE || node == last) continue;
        Progress *object = &e->nodes[last = node];
        wake_readers(e, node);
        if (tells_of_cpu(read_word(&w, at, 1))) {
            object->has_answers = true;
            e->has_leaked |= object->level != UNREACHED; /* others hold its address */
            note_distance(e, node, 0), start_to_matter(e, node, false);
        }
        if (!origin) continue;
        add_link(e, &object->held, (u32)(address - e->program->base));
        FOR_EACH_ORIGIN (each, e, origin)
            if (e->nodes[*each].matters) start_to_matter(e, node, e->nodes[*each].leads);
        if (object->level) request_again(e, node);
    }
}

/* Copy the bytes of `from` that `bytes` selects. */
static void take_bytes(Word *into, const Word *from, int bytes) {
    if (bytes == 0xFF) *into = *from;
    for (int at = 0; at < 8 && bytes != 0xFF; at++)
        if (bytes >> at & 1) write_word(into, at, 1, read_word(from, at, 1));
}

void commit_word(Evaluator *e, const Word *stored, bool at_once) {
    Word w = *stored;
    u64 address = w.key & low_bits(60);
    if (w.space != NUMBER && w.space != IMAGE && w.space != IMPORT)
        write_word(&w, 0, 8, unknown(FROM_MEMORY));
    const u32 *found = map_find(&e->global_of_address, address);
    u32 index = found
                    ? *found
                    : (u32)PUSH(e->program, e->globals, (Global){.now = initial_word(e, address)});
    if (!found) map_add(e->program, &e->global_of_address, address, index);
    Global *global = &e->globals.items[index];
    if (at_once) {
        Word now = global->now;
        take_bytes(&now, &w, w.written);
        set_word(e, index, now);
        return;
    }
    Word later = global->later;
    if (!later.written) later = w, PUSH(e->program, e->changed_globals, index);
    int written = later.written | w.written;
    take_bytes(&later, &w, written & ~later.written), take_bytes(&w, &later, written & ~w.written);
    join_words(e, &later, &w, e->vague, true);
    later.written = (u8)written;
    global = &e->globals.items[index];
    global->later = later, global->source = (u8)most(global->source, e->vague);
}

void note_probe(Evaluator *e) {
    const Program *p = e->program;
    e->asks = e->has_leaked = true, e->vague = FROM_ELSEWHERE;
    for (const Frame *frame = e->frames + 1; frame <= e->frames + e->depth; frame++)
        for (u32 at = p->first_edge.items[frame->node]; at < p->first_edge.items[frame->node + 1];
             at++)
            if ((p->edges.items[at] & 7) == EDGE_STORE)
                e->nodes[p->edges.items[at] >> EDGE_BITS].is_probed = true;
}

/* Code that is not followed may write to this object. */
void clobber(Evaluator *e, u32 node) {
    if (e->nodes[node].will_be_clobbered || !e->program->nodes.items[node].is_writable) return;
    e->nodes[node].will_be_clobbered = true;
    PUSH(e->program, e->clobbers, node);
}

/* Let the stores of all calls take effect. Says whether there was anything to do. */
bool settle(Evaluator *e) {
    bool has_work = e->changed_globals.count || e->clobbers.count || e->deferred.count;
    while (e->changed_globals.count) {
        u32 index = e->changed_globals.items[--e->changed_globals.count];
        Word now = e->globals.items[index].now, later = e->globals.items[index].later, stored = now;
        e->globals.items[index].later.written = 0;
        /* A cached answer replaces the value that stood for "not asked yet". */
        take_bytes(&now, &later, later.written & later.answers & ~now.answers);
        take_bytes(&stored, &later, later.written);
        join_words(e, &now, &stored, e->globals.items[index].source, true);
        set_word(e, index, now);
    }
    while (e->clobbers.count) {
        u32 node = e->clobbers.items[--e->clobbers.count];
        e->nodes[node].is_clobbered = true;
        wake_readers(e, node);
    }
    while (e->deferred.count) {
        u32 node = e->deferred.items[--e->deferred.count];
        e->nodes[node].is_deferred = false;
        request_again(e, node);
    }
    return has_work;
}
