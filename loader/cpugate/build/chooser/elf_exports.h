/* Serves a build's functions and variables on Linux, at no cost for each use.
 *
 * exports.s defines each symbol as a placeholder, for linkers and for the loader to find. Once the
 * build is open, the chooser's own table of symbols is changed to the build's addresses, so every
 * later look-up and load gets those. Files that were loaded together with the chooser are bound to
 * the placeholders by then, and are bound anew. Their constructors have not run yet.
 *
 * This takes no ifunc and no SONAME, so it works with musl as with glibc. */
#include "elf_objects.h"

typedef struct {
    unsigned offset;         /* of its placeholder; they are sorted by it */
    unsigned has_contents;   /* it is a variable that does not start as zeros */
    const char *old_version; /* NULL for the default one */
} Export;

typedef struct {
    Symbol *symbol; /* the chooser's own */
    Word address;   /* in the build; 0 if that lacks it */
    Symbol *copied; /* the program's symbol, if it holds a copy of the variable */
    Word copy;      /* the address of that */
} Served;

static const Export TABLE[] = {EXPORTS};
static Served served[COUNT(TABLE)];
static Loaded self;
static Loaded program; /* only if it links this chooser */
static int has_copies;
static int has_unserved_slot;

extern char cpugate_placeholders[] __attribute__((visibility("hidden")));
void *dlvsym(void *, const char *, const char *) __attribute__((weak)); /* musl has none */

static int is_placeholder(Word address) {
    return address - (Word)cpugate_placeholders < PLACEHOLDERS_SIZE;
}

/* The index of the export whose placeholder holds this address. */
static size_t export_at(Word address) {
    Word offset = address - (Word)cpugate_placeholders;
    size_t low = 0;
    size_t high = COUNT(TABLE);
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (TABLE[middle].offset <= offset) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

static int links_this_chooser(const Loaded *object) {
    for (const Word *entry = dynamic_of(object); entry[0]; entry += 2) {
        if (entry[0] == DT_NEEDED && is_same(base_name(string_of(object, entry[1])), LINK_NAME)) {
            return 1;
        }
    }
    return 0;
}

static int find_self(Loaded *object, size_t size, void *is_first) {
    (void)size;
    if (*(int *)is_first && links_this_chooser(object)) {
        program = *object;
    }
    *(int *)is_first = 0;
    self = *object;
    return segment_at(object, (Word)cpugate_placeholders) != NULL;
}

static void note_copy(const Loaded *object, Word *slot, Symbol *symbol) {
    if (!is_copy(object, slot, symbol)) {
        return;
    }
    for (size_t i = 0; i < COUNT(TABLE); i++) {
        if (is_same(string_of(&self, served[i].symbol->name), string_of(object, symbol->name))) {
            served[i].copied = symbol;
            served[i].copy = (Word)slot;
            has_copies = 1;
        }
    }
}

static size_t own_symbol_count(void) {
    return ((const unsigned *)table_of(&self, DT_HASH))[1];
}

/* The whole table at once, since a call for each symbol would take longer than the load. */
static Symbol *open_own_symbols(void) {
    Symbol *symbols = table_of(&self, DT_SYMTAB);
    make_writable(&self, symbols, own_symbol_count() * sizeof *symbols);
    return symbols;
}

/* Hides the placeholders, so that the build binds to its own symbols. Loaders skip the value 0. */
static void withhold_exports(void) {
    if (served[0].symbol) {
        return; /* an earlier try has failed, and has left them hidden */
    }
    int is_first = 1;
    dl_iterate_phdr(find_self, &is_first);
    Symbol *symbols = open_own_symbols();
    Symbol *end = symbols + own_symbol_count();
    for (Symbol *symbol = symbols; symbol < end; symbol++) {
        Word address = self.base + symbol->value;
        if (symbol->section && is_placeholder(address)) {
            served[export_at(address)].symbol = symbol;
            symbol->value = 0;
        }
    }
    visit_slots(&program, note_copy);
    /* A program's copy is zeros so far. If that is wrong, the build must start with its own. */
    for (size_t i = 0; has_copies && i < COUNT(TABLE); i++) {
        if (served[i].copy && TABLE[i].has_contents) {
            write_word(&program, &served[i].copied->value, 0);
        }
    }
    close_pages();
}

/* Where a slot with this value must point from now on. */
static Word rebound(Word value) {
    if (is_placeholder(value)) {
        size_t i = export_at(value);
        Word within = value - (Word)cpugate_placeholders - TABLE[i].offset;
        has_unserved_slot |= !served[i].address;
        return (served[i].copy ? served[i].copy : served[i].address) + within;
    }
    for (size_t i = 0; has_copies && i < COUNT(TABLE); i++) {
        if (served[i].copy && value - served[i].address < served[i].copied->size) {
            return served[i].copy + (value - served[i].address);
        }
    }
    return value;
}

static void rebind_slot(const Loaded *object, Word *slot, Symbol *symbol) {
    /* A copy, which may be hidden by now, is no address, and may be shorter than one. */
    int is_hidden = symbol->section && !symbol->value;
    if (is_hidden || is_copy(object, slot, symbol)) {
        return;
    }
    Word value = rebound(*slot);
    if (value != *slot) {
        write_word(object, slot, value);
    }
}

static int rebind_object(Loaded *object, size_t size, void *context) {
    (void)size;
    (void)context;
    visit_slots(object, rebind_slot);
    return 0;
}

static void fill_copy(const Served *variable) {
    for (Word at = 0; at < variable->copied->size; at++) {
        char *place = (char *)variable->copy + at;
        make_writable(&program, place, 1);
        *place = ((const char *)variable->address)[at];
    }
    write_word(&program, &variable->copied->value, variable->copy - program.base);
}

static Word address_in(void *build, size_t index) {
    const char *name = string_of(&self, served[index].symbol->name);
    const char *version = TABLE[index].old_version;
    return (Word)(version && dlvsym ? dlvsym(build, name, version) : dlsym(build, name));
}

/* `build` is NULL if none has opened. Returns 0 if a loaded file is left without a symbol. */
static int serve_exports(void *build) {
    for (size_t i = 0; i < COUNT(TABLE); i++) {
        served[i].address = build ? address_in(build, i) : 0;
        if (served[i].copy && !served[i].address) {
            return 0;
        }
    }
    dlerror(); /* forget the symbols that only other builds have */
    open_own_symbols();
    for (size_t i = 0; i < COUNT(TABLE); i++) {
        if (served[i].address) {
            served[i].symbol->value = served[i].address - self.base;
        }
    }
    dl_iterate_phdr(rebind_object, NULL);
    for (size_t i = 0; has_copies && i < COUNT(TABLE); i++) {
        if (served[i].copy && TABLE[i].has_contents) {
            fill_copy(&served[i]);
        }
    }
    close_pages();
    return !has_unserved_slot;
}
