/* What the system's functions do, as far as a check of the CPU can depend on it. */
#include "evaluator.h"

enum { SIGILL_NUMBER = 4, LONGEST_NAME = 128 };

/* The same hash as answers.py's. False if the name is not known. */
static bool hash_name(Evaluator *e, State *s, Value name, u64 *hash) {
    *hash = 0;
    for (u64 at = 0; at < LONGEST_NAME; at++) {
        Value letter = load(e, s, moved(name, at), 1);
        if (!is_number(letter)) break;
        if (!letter.bits) return true;
        *hash = (*hash * 257 + letter.bits) & low_bits(56);
    }
    return false;
}

static Value ask_by_number(Evaluator *e, int kind, Value question) {
    question = cut(e, question, 4);
    return is_number(question) ? ask(e, kind, question.bits) : unknown(FROM_CPU);
}

/* sysctlbyname(name, result, size, ...) */
static Value ask_by_name(Evaluator *e, State *s) {
    u64 hash;
    Value answer =
        hash_name(e, s, argument(e, s, 0), &hash) ? ask(e, ASK_SYSCTL, hash) : unknown(FROM_CPU);
    Value size = load(e, s, argument(e, s, 2), 8);
    if (!is_known(answer))
        overwrite(e, s, argument(e, s, 1), is_number(size) && size.bits <= 64 ? size.bits : 8,
                  FROM_CPU);
    else store(e, s, argument(e, s, 1), is_number(size) && size.bits == 8 ? 8 : 4, answer);
    return is_known(answer) ? number(0) : unknown(FROM_CPU);
}

static Value compare(Evaluator *e, State *s, int kind) {
    Value count = kind == IMPORT_STRCMP ? number(LONGEST_NAME) : argument(e, s, 2),
          result = number(0);
    for (u64 at = 0; is_number(count) && at < count.bits && at < LONGEST_NAME; at++) {
        Value a = load(e, s, moved(argument(e, s, 0), at), 1),
              b = load(e, s, moved(argument(e, s, 1), at), 1);
        /* A name that a caller gives may choose a kernel, but it is the caller's choice. */
        if (!is_number(a) || !is_number(b)) return blur(e, blur(e, a, b), unknown(e->vague));
        result.is_answer |= a.is_answer || b.is_answer;
        result.bits = (a.bits - b.bits) & low_bits(32);
        if (result.bits || (!a.bits && kind != IMPORT_MEMCMP)) return result;
    }
    return is_number(count) && count.bits < LONGEST_NAME ? result : unknown(e->vague);
}

/* PyModuleDef.m_slots points to pairs of a number and a function. Python runs the Py_mod_exec ones.
 */
static void define_module(Evaluator *e, State *s) {
    enum { SLOTS_OFFSET = 72, SLOT_BYTES = 16, PY_MOD_EXEC = 2, MOST_SLOTS = 16 };
    Value slot = load(e, s, moved(argument(e, s, 0), SLOTS_OFFSET), 8);
    for (int count = 0; count < MOST_SLOTS && slot.space == IMAGE;
         count++, slot.bits += SLOT_BYTES) {
        Value kind = load(e, s, slot, 4), step = load(e, s, moved(slot, 8), 8);
        if (!is_number(kind) || !kind.bits) break;
        if (kind.bits == PY_MOD_EXEC && step.space == IMAGE && code_left(e->program, step.bits))
            PUSH(e->program, e->module_steps, node_at(e->program, step.bits));
    }
}

static void hand_over(Evaluator *e, State *s, int level) {
    for (int at = 0; at < e->argument_count; at++) {
        /* How many arguments it takes is not known, and past a check the rest may be left over. */
        Value v = argument(e, s, at);
        escape(e, s, v,
               s->is_informed && level < REACHED ? PRESUMED
               : is_known(v)                     ? level
                                                 : least(level, INDIRECT));
    }
}

static bool call_back(Evaluator *e, State *s, Value function, Value result) {
    bool returns = call(e, s, function, false, false);
    return_from_call(e, s, result);
    return returns;
}

/* Says whether the import may return. */
bool call_import(Evaluator *e, State *s, int kind, bool ends_block) {
    Value first = argument(e, s, 0), second = argument(e, s, 1), third = argument(e, s, 2);
    Value result = unknown(e->has_hidden_checks ? FROM_ELSEWHERE : FROM_INPUT);
    switch (kind) {
    case IMPORT_FAILS:
    case IMPORT_EXITS: return false;
    case IMPORT_GETENV: result = number(0); break; /* tuning variables are taken to be unset */
    case IMPORT_GETAUXVAL: result = ask_by_number(e, ASK_AUXV, first); break;
    case IMPORT_PROCESSOR_FEATURE: result = ask_by_number(e, ASK_WINDOWS, first); break;
    case IMPORT_SYSCTL: result = ask_by_name(e, s); break;
    case IMPORT_AUX_INFO:
        store(e, s, second, 8, ask_by_number(e, ASK_AUXV, first)), result = number(0);
        break;
    case IMPORT_ONCE: return call_back(e, s, second, number(0));
    case IMPORT_WINDOWS_ONCE: return call_back(e, s, second, number(1));
    case IMPORT_GUARD: result = number(1); break;
    case IMPORT_NO_EFFECT: result = number(0); break;
    case IMPORT_AT_EXIT: escape(e, s, first, INDIRECT), result = number(0); break;
    case IMPORT_MEMSET: fill_memory(e, s, result = first, third, 1, second); break;
    case IMPORT_MEMCPY: copy_memory(e, s, result = first, second, third, 1); break;
    case IMPORT_MEMCMP:
    case IMPORT_STRCMP:
    case IMPORT_STRNCMP: result = compare(e, s, kind); break;
    case IMPORT_ALLOCATES:
        result = place(HEAP, (u64)(++e->allocations & low_bits(24)) << 32);
        break;
    case IMPORT_SETJMP: s->has_setjmp = true; break;
    case IMPORT_STARTS_MAIN:
        for (int at = 0; at < e->argument_count; at++)
            s->registers[e->argument_registers[at]] = unknown(FROM_INPUT);
        call(e, s, first, false, false);
        return false;
    case IMPORT_SIGNAL:
        /* A probe puts its handler in, and afterwards the old one back. */
        if (is_number(cut(e, first, 4)) && (u32)first.bits == SIGILL_NUMBER &&
            !(is_number(second) && !second.bits && !s->catches_sigill))
            s->catches_sigill = !s->catches_sigill;
        hand_over(e, s, INDIRECT);
        break;
    case IMPORT_DEFINES_MODULE: define_module(e, s); /* fall through */
    case IMPORT_REGISTERS: hand_over(e, s, REACHED), result.hint = HAS_GUESS; break;
    case IMPORT_MAY_FAIL: hand_over(e, s, INDIRECT), result.hint = HAS_GUESS; break;
    case IMPORT_TELLS:
    case IMPORT_FOREIGN:
        hand_over(e, s, INDIRECT);
        result = unknown(kind == IMPORT_TELLS ? FROM_CPU : FROM_ELSEWHERE);
        for (int at = 0; at < e->argument_count; at++) {
            if (argument(e, s, at).space == STACK)
                overwrite(e, s, argument(e, s, at), 16, result.source);
            e->has_leaked |= kind == IMPORT_TELLS && argument(e, s, at).space != STACK && !at;
        }
        /* If it never returns, the code after the call belongs to another path. */
        if (ends_block) lower(s, PRESUMED, NO_BLOCK);
        break;
    default: hand_over(e, s, INDIRECT);
    }
    return_from_call(e, s, result);
    return true;
}
