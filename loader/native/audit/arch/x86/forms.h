/* The forms of x86 instructions, such as `add r/m32, imm8`. iced-x86 describes each once. */
#ifndef CPUGATE_ARCH_X86_FORMS_H
#define CPUGATE_ARCH_X86_FORMS_H

#include "arch/traits.h"
#include "base/containers.h"

/* An operand's role: the field that encodes it, and the kind of register that the field names. */
enum {
    ROLE_REG_GENERAL = 1,
    ROLE_REG_VECTOR = 2,
    ROLE_RM_GENERAL = 4,
    ROLE_RM_VECTOR = 8,
    ROLE_VVVV_GENERAL = 16,
    ROLE_VVVV_VECTOR = 32,
    ROLE_FLAGS = 64,
    ROLE_FLOW = 128, /* among what it reads: it transfers control, or is padding */
    ROLE_RM = ROLE_RM_GENERAL | ROLE_RM_VECTOR,
};

typedef struct {
    Traits traits;
    u32 reads;           /* roles */
    u32 writes;          /* roles */
    u32 implicit_writes; /* a bit for each general register that no operand names */
    u32 memory_size;
} Form;

enum {
    RECENT_FORM_BITS = 12
};

typedef struct {
    /* Fills `form`, and says whether it could. Instructions with equal keys have one form. */
    bool (*describe)(void *context, u32 key, const u8 *bytes, int length, Form *form);
    void *describe_context;
    ARRAY(Form) forms;
    Map index_of_key;
    /* In front of the map, since every instruction of the file is looked up twice. */
    struct {
        u32 key_plus_one;
        u32 index;
    } recent[1 << RECENT_FORM_BITS];
} FormCache;

u32 find_form_index(Allocator *allocator, FormCache *cache, u32 key, const u8 *bytes, int length);
void free_forms(FormCache *cache);

static inline const Form *find_form(Allocator *allocator, FormCache *cache, u32 key,
                                    const u8 *bytes, int length) {
    u32 slot = (key * (u32)(HASH_MULTIPLIER >> 32)) >> (32 - RECENT_FORM_BITS);
    if (cache->recent[slot].key_plus_one != key + 1) {
        cache->recent[slot].index = find_form_index(allocator, cache, key, bytes, length);
        cache->recent[slot].key_plus_one = key + 1;
    }
    return &cache->forms.items[cache->recent[slot].index];
}

#endif
