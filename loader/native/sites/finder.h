/* Find the instructions of an x86-64 file that `cpugate run` must mark.
 *
 * A mark overwrites an instruction's first byte, so a mark among constants would change the
 * program's results. Bytes therefore count as code only if control flow leads to them from a known
 * function, or if nothing speaks against it: see gaps.c.
 */
#ifndef CPUGATE_SITES_FINDER_H
#define CPUGATE_SITES_FINDER_H

#include "arch/x86/decode.h"
#include "base/containers.h"

/* What Python says of each form of instruction. The lowest bits hold one of the flows. */
enum {
    GOES_ON,
    CALLS,
    JUMPS,
    BRANCHES,
    CALLS_INDIRECTLY,
    JUMPS_INDIRECTLY,
    STOPS,
    FLOW_BITS = 7,
    IS_INVALID = 1 << 3,
    IS_UNLIKELY = 1 << 4, /* no compiler emits it, but data often decodes as it */
    IS_PADDING = 1 << 5,
    IS_SITE = 1 << 6,
    ACCESSES_MEMORY = 1 << 7,
    WRITES_REG = 1 << 8, /* the general register in ModRM's `reg` */
    WRITES_RM = 1 << 9,
    WRITES_OPCODE_REG = 1 << 10, /* the one in the opcode's low bits, as POP does */
    WRITES_RAX = 1 << 11,        /* though no field names it */
};

/* What is known of each byte of code. */
enum {
    STARTS_INSTRUCTION = 1 << 0,
    IN_INSTRUCTION = 1 << 1,
    STARTS_FUNCTION = 1 << 2,
    IN_KNOWN_FUNCTION = 1 << 3, /* by an unwind table */
    STARTS_DATA = 1 << 4,
    MAY_START_DATA = 1 << 5, /* its address is taken, and how that is used can't be seen */
    MAY_START_FUNCTION = 1 << 6,
    HOLDS_SITE = 1 << 7,
};

/* In place of an address in a slot: an imported function that reads what its arguments point to. */
enum {
    READING_IMPORT = 1
};

typedef struct {
    u64 address;
    u64 offset; /* in the file */
    u64 size;
    const u8 *bytes;
    u8 *states; /* one for each byte */
} Section;

typedef struct {
    X86Instruction fields;
    u32 form;
    u64 address;
    u64 next;
} Decoded;

/* An instruction that names an address in the code, other than to go there. */
typedef struct {
    u64 from;
    u64 to;
    int holder; /* the register that gets the address, or NONE if the instruction reads there */
} Reference;

typedef enum {
    READS_ITSELF,
    READS_BY_IMPORT,     /* it hands the address to another library */
    READS_TABLE_OF_CODE, /* it reads the list of the ranges that the program hashes */
} ReadKind;

/* The instruction at `reader` may read through the address that `reference` takes. */
typedef struct {
    Reference reference;
    u64 reader;
    ReadKind kind;
    int argument; /* for READS_BY_IMPORT, the register with the address */
} Read;

typedef struct {
    Allocator allocator;
    bool (*describe)(void *context, const u8 *bytes, int length, u32 *form);
    void *describe_context;
    Map forms; /* by the decoder's key */

    ARRAY(Section) sections; /* in the order of their addresses */
    u64 base;                /* of the file in memory */
    u64 entry;
    bool is_fixed;            /* it is not relocated, so a plain number may be an address */
    bool names_all_functions; /* it has a full table of symbols */
    bool has_unwind_tables;   /* for more than the start-up code that every file gets */
    u64 table_of_code;        /* the list of the ranges that it hashes, and the size of that */
    u64 table_of_code_size;
    Map slots; /* where the loader leaves a pointer: its target less `base`, or READING_IMPORT */

    Addresses pending;
    Addresses explored; /* the instructions of a trial, so that it can be undone */
    ARRAY(Reference) references;
    size_t settled_references;
    Addresses callees; /* that are still to be explored */
    ARRAY(Read) reads;
    Addresses ends_of_code; /* the instructions that take the address at which all code ends */
    u64 doubtful_bytes;     /* that may be code with a site, and are left alone */
} Finder;

/* code.c */
Section *section_at(const Finder *finder, u64 address);
u8 *state_at(const Finder *finder, u64 address);           /* NULL outside the code */
bool decode_at(Finder *finder, u64 address, Decoded *out); /* false if it is no instruction */
u64 direct_target(const Decoded *instruction);
u64 slot_value(const Finder *finder, const Decoded *instruction); /* or 0 */

/* explore.c */
void explore_function(Finder *finder, u64 address);
typedef enum {
    NOT_CODE,
    SHORT_CODE,
    SHORT_CODE_WITH_SITE,
    CODE
} Trial;
Trial try_exploring(Finder *finder, u64 address, size_t least_instructions);
void settle_references(Finder *finder);

/* uses.c */
typedef enum {
    USE_UNSEEN,
    USE_RUNS,
    USE_READS
} Use;
Use use_of(Finder *finder, Read *read); /* given its reference, it fills in the rest */

/* readers.c */
bool reads_code(const Finder *finder, Read read);
u64 function_around(const Finder *finder, u64 address);
void spare_constants(Finder *finder);

/* gaps.c */
void explore_gaps(Finder *finder);

#endif
