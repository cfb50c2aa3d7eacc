/* The table that gives an AArch64 instruction its traits. arm.py gives its rows. */
#ifndef CPUGATE_ARCH_ARM_ENCODINGS_H
#define CPUGATE_ARCH_ARM_ENCODINGS_H

#include "arch/traits.h"
#include "base/containers.h"

typedef struct {
    u32 mask;
    u32 value;
    Traits traits;
} Encoding;

enum {
    TOP_BYTES = 256
};

/* An instruction is compared only with the rows that its top byte can match. */
typedef struct {
    ARRAY(Encoding) by_top_byte[TOP_BYTES];
} EncodingTable;

void add_encoding(Allocator *allocator, EncodingTable *table, Encoding encoding);

/* Those of the first row that matches. */
Traits traits_of_encoding(const EncodingTable *table, u32 word);

void free_encodings(EncodingTable *table);

#endif
