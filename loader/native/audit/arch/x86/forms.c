#include "arch/x86/forms.h"

u32 find_form_index(Allocator *allocator, FormCache *cache, u32 key, const u8 *bytes, int length) {
    const u32 *found = map_find(&cache->index_of_key, key);
    if (found) {
        return *found;
    }
    Form form;
    if (!cache->describe(cache->describe_context, key, bytes, length, &form)) {
        fail(allocator);
    }
    u32 index = (u32)cache->forms.count;
    PUSH(allocator, cache->forms, form);
    map_set(allocator, &cache->index_of_key, key, index);
    return index;
}

void free_forms(FormCache *cache) {
    free(cache->forms.items);
    map_free(&cache->index_of_key);
}
