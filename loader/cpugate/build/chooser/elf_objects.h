/* The ELF files of this process, as the loader has mapped them, by the System V gABI. */

typedef size_t Word;

#if __SIZEOF_POINTER__ == 8
typedef struct {
    unsigned type, flags;
    Word offset, address, physical_address, file_size, size, alignment;
} Segment;
typedef struct {
    unsigned name;
    unsigned char info, other;
    unsigned short section;
    Word value, size;
} Symbol;
#define SYMBOL_SHIFT 32
#else
typedef struct {
    Word type, offset, address, physical_address, file_size, size, flags, alignment;
} Segment;
typedef struct {
    Word name, value, size;
    unsigned char info, other;
    unsigned short section;
} Symbol;
#define SYMBOL_SHIFT 8
#endif

/* The start of `struct dl_phdr_info`. */
typedef struct {
    Word base;
    const char *name;
    const Segment *segments;
    unsigned short segment_count;
} Loaded;

/* The start of Elf_Rel and of Elf_Rela. */
typedef struct {
    Word offset, info;
} Relocation;

enum {
    PT_LOAD = 1,
    PT_DYNAMIC = 2,
    PT_GNU_RELRO = 0x6474E552,
    PF_X = 1,
    PF_W = 2,
    DT_NEEDED = 1,
    DT_PLTRELSZ = 2,
    DT_HASH = 4,
    DT_STRTAB = 5,
    DT_SYMTAB = 6,
    DT_RELA = 7,
    DT_RELASZ = 8,
    DT_REL = 17,
    DT_RELSZ = 18,
    DT_PLTREL = 20,
    DT_JMPREL = 23,
    DT_RELACOUNT = 0x6FFFFFF9,
    PROT_READ = 1,
    PROT_WRITE = 2,
    PROT_EXEC = 4,
    AT_PAGESZ = 6
};

int dl_iterate_phdr(int (*visit)(Loaded *, size_t, void *), void *context);
int mprotect(void *, size_t, int);

/* Its entries are pairs of a tag and a value, up to the tag 0. */
static const Word *dynamic_of(const Loaded *object) {
    static const Word none[2];
    for (size_t i = 0; i < object->segment_count; i++) {
        if (object->segments[i].type == PT_DYNAMIC) {
            return (const Word *)(object->base + object->segments[i].address);
        }
    }
    return none;
}

static Word tag_value(const Loaded *object, Word tag) {
    for (const Word *entry = dynamic_of(object); entry[0]; entry += 2) {
        if (entry[0] == tag) {
            return entry[1];
        }
    }
    return 0;
}

static void *table_of(const Loaded *object, Word tag) {
    Word address = tag_value(object, tag);
    /* glibc has added the base to these addresses, and musl has not. */
    return (void *)(address && address < object->base ? object->base + address : address);
}

static const char *string_of(const Loaded *object, Word index) {
    return (const char *)table_of(object, DT_STRTAB) + index;
}

static const Segment *segment_at(const Loaded *object, Word address) {
    for (size_t i = 0; i < object->segment_count; i++) {
        const Segment *segment = &object->segments[i];
        if (segment->type == PT_LOAD && address - object->base - segment->address < segment->size) {
            return segment;
        }
    }
    return NULL;
}

/* ---- Writing to memory that the loader has made read-only ---- */

/* One run of pages at a time is writable, until `close_pages` or a write elsewhere. */
static Word open_start, open_size;
static int open_protection;

static Word page_of(Word address) {
    static Word size;
    if (!size) {
        size = getauxval(AT_PAGESZ);
    }
    return address & -size;
}

static int protection_at(const Loaded *object, Word address) {
    for (size_t i = 0; i < object->segment_count; i++) {
        const Segment *segment = &object->segments[i];
        Word start = object->base + segment->address;
        int is_inside = address >= page_of(start) && address < page_of(start + segment->size);
        if (segment->type == PT_GNU_RELRO && is_inside) {
            return PROT_READ;
        }
    }
    Word flags = segment_at(object, address)->flags;
    return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
}

static void close_pages(void) {
    if (open_size && !(open_protection & PROT_WRITE)) {
        mprotect((void *)open_start, open_size, open_protection);
    }
    open_size = 0;
}

/* All of these bytes must have one protection. */
static void make_writable(const Loaded *object, const void *place, size_t size) {
    Word first = (Word)place;
    Word last = first + size - 1;
    if (open_size && first >= open_start && page_of(last) < open_start + open_size) {
        return;
    }
    close_pages();
    open_start = page_of(first);
    open_size = last + 1 - open_start;
    open_protection = protection_at(object, first);
    int is_writable = open_protection & PROT_WRITE;
    if (!is_writable && mprotect((void *)open_start, open_size, open_protection | PROT_WRITE)) {
        report(TITLE, "the system forbids it to change a table of symbols");
        end_process(FAILED_TO_START);
    }
}

static void write_word(const Loaded *object, Word *place, Word value) {
    make_writable(object, place, 1);
    *place = value;
}

/* ---- Relocations ---- */

typedef void Visit(const Loaded *object, Word *slot, Symbol *symbol);

static void visit_table(const Loaded *object, Word tag, Word size_tag, Word kind, Visit *visit) {
    const char *table = table_of(object, tag);
    Symbol *symbols = table_of(object, DT_SYMTAB);
    Word size = table ? tag_value(object, size_tag) : 0;
    Word stride = (kind == DT_RELA ? 3 : 2) * sizeof(Word);
    /* These have no symbols, and are most of a large file's. */
    Word skipped = tag == DT_RELA ? tag_value(object, DT_RELACOUNT) : 0;
    for (Word at = skipped * stride; at < size; at += stride) {
        const Relocation *relocation = (const Relocation *)(table + at);
        Word index = relocation->info >> SYMBOL_SHIFT;
        if (index) {
            visit(object, (Word *)(object->base + relocation->offset), &symbols[index]);
        }
    }
}

/* Visits each place that the loader has filled from a symbol. */
static void visit_slots(const Loaded *object, Visit *visit) {
    visit_table(object, DT_RELA, DT_RELASZ, DT_RELA, visit);
    visit_table(object, DT_REL, DT_RELSZ, DT_REL, visit);
    visit_table(object, DT_JMPREL, DT_PLTRELSZ, tag_value(object, DT_PLTREL), visit);
}

/* Whether the slot is the file's own copy of another file's variable. Only programs have those. */
static int is_copy(const Loaded *object, const Word *slot, const Symbol *symbol) {
    enum {
        STT_OBJECT = 1
    };
    int is_variable = (symbol->info & 0xF) == STT_OBJECT;
    return is_variable && symbol->section && object->base + symbol->value == (Word)slot;
}
