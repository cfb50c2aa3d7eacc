#include "policy/caches.h"

#include "policy/relevance.h"
#include "solver/globals.h"

/* Whether a byte is a known answer, where the file starts with another number than 0. */
static bool replaces_sentinel(const Solver *solver, const Word *word, int byte) {
    Value stored = read_bytes(word, byte, 1);
    if (!has_bit(word->written, byte) || !stored.is_answer || !is_number(stored)) {
        return false;
    }
    Word first = initial_word(solver->program, address_of_key(word->key));
    Value sentinel = read_bytes(&first, byte, 1);
    return is_number(sentinel) && sentinel.bits && sentinel.bits != stored.bits;
}

/* NULL for a byte past the image's end. */
static NodeFacts *variable_of_byte(const Solver *solver, const Word *word, int byte) {
    u32 node = node_at(solver->program, address_of_key(word->key) + (u64)byte);
    return node == NO_NODE ? NULL : &solver->nodes[node];
}

/* A value that is still known at the return has been stored on every path. And a cache is read
 * first, with no undecided branch between that and the call that fills it. */
void note_filled_caches(Solver *solver, const Frame *frame) {
    const State *state = frame->result;
    if (!asks_or_calls_question(solver, frame->node)) {
        return;
    }
    for (u32 index = 0; index < state->word_count; index++) {
        const Word *word = &state->words[index];
        for (int byte = 0; byte < 8 && space_of_key(word->key) == SPACE_IMAGE; byte++) {
            NodeFacts *facts = variable_of_byte(solver, word, byte);
            if (facts && facts->variable.last_read >= frame->first_fork &&
                replaces_sentinel(solver, word, byte)) {
                facts->checking.is_cache = true;
            }
        }
    }
}

/* A path that did not store an answer is taken to have found it stored: that is how a lazy
 * initialiser looks. It does not hold of a store that a check may have decided, unless the variable
 * is a cache, which its next reader would fill. */
void assume_initialised(const Solver *solver, Word *unstored, const Word *stored, int level) {
    int bytes = stored->written & stored->answers & ~unstored->written;
    if (space_of_key(stored->key) != SPACE_IMAGE || !bytes) {
        return;
    }
    for (int byte = 0; byte < 8 && !is_taken_for_initialiser(solver, level); byte++) {
        const NodeFacts *facts = variable_of_byte(solver, stored, byte);
        if (!facts || !facts->checking.is_cache) {
            bytes &= ~(1 << byte);
        }
    }
    copy_bytes(unstored, stored, bytes);
}
