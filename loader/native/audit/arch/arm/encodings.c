#include "arch/arm/encodings.h"

void add_encoding(Allocator *allocator, EncodingTable *table, Encoding encoding) {
    for (u32 top = 0; top < TOP_BYTES; top++) {
        if ((top & (encoding.mask >> 24)) == encoding.value >> 24) {
            PUSH(allocator, table->by_top_byte[top], encoding);
        }
    }
}

Traits traits_of_encoding(const EncodingTable *table, u32 word) {
    u32 top = word >> 24;
    for (size_t index = 0; index < table->by_top_byte[top].count; index++) {
        const Encoding *encoding = &table->by_top_byte[top].items[index];
        if ((word & encoding->mask) == encoding->value) {
            return encoding->traits;
        }
    }
    return NO_TRAITS;
}

void free_encodings(EncodingTable *table) {
    for (u32 top = 0; top < TOP_BYTES; top++) {
        free(table->by_top_byte[top].items);
    }
}
