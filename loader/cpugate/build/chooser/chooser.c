/* A chooser that stands under the name of a shared library or an extension module. It opens the
 * first of its builds that this CPU can run, and serves that build's symbols as its own.
 *
 * For a module, table.h also defines ENTRY_POINTS and FIRST_ENTRY. If there are other symbols to
 * serve, it defines EXPORTS. */
#include "choice.h"

#if defined(EXPORTS) && defined(__ELF__)
#include "elf_exports.h"
#elif defined(EXPORTS)
#include "thunk_exports.h"
#else
static void withhold_exports(void) {}
static int serve_exports(void *build) {
    (void)build;
    return 1;
}
#endif

/* Python may ask again, for a subinterpreter or a reload, and must get the same build. */
static void *volatile chosen;
static char chosen_file[TEXT_CAPACITY];
static int open_flags;

static int open_build(const Choice *choice, const char *file, char why[TEXT_CAPACITY]) {
    char error[TEXT_CAPACITY] = "";
    void *library = open_sibling(file, open_flags, error);
    if (!library) {
        append(why, TEXT_CAPACITY, "can't be loaded: ", ALL);
        append(why, TEXT_CAPACITY, error, ALL);
        return 0;
    }
#ifdef FIRST_ENTRY
    if (!find_in(library, FIRST_ENTRY)) {
        append(why, TEXT_CAPACITY, "does not export " FIRST_ENTRY, ALL);
        return 0;
    }
#endif
    debug(choice, file, "opened");
    *chosen_file = 0;
    append(chosen_file, sizeof chosen_file, file, ALL);
    chosen = library;
    return 1;
}

/* A library may have a chooser under each of its names, and the variables may have changed since
 * another one chose. The process must not get a second build. */
static int take_open_build(void) {
#ifndef FIRST_ENTRY
    for (size_t i = 1; i < COUNT(RECORDS) && !chosen; i++) {
        Row row = read_row(RECORDS[i]);
        file_of(&row, chosen_file);
        chosen = sibling_if_open(chosen_file);
    }
#endif
    return chosen != NULL;
}

/* Returns 0, with a message, if no build opens. */
static int open_best(Choice *choice, int flags) {
    open_flags = flags;
    withhold_exports();
    int is_open = take_open_build() || choose(choice, open_build);
    if (!serve_exports(chosen)) {
        /* A constructor can't fail a load, and a file that is bound to us would crash. */
        if (is_open) {
            report(chosen_file, "it lacks a symbol that another file links");
        } else {
            report_failure(choice);
        }
        end_process(FAILED_TO_START);
    }
    return is_open;
}

#ifdef EXPORTS
/* No call of ours comes between a load and the first use of a symbol, so the load must choose. */
static int open_at_load(void) {
    Choice choice;
#ifdef FIRST_ENTRY
    open_best(&choice, RTLD_NOW); /* if that fails, the import tries again and says why */
    return 1;
#else
    if (!open_best(&choice, RTLD_LAZY)) {
        report_failure(&choice);
        return 0;
    }
    return 1;
#endif
}

#ifdef _WIN32
int __stdcall DllMain(void *self, unsigned long reason, void *reserved) {
    enum {
        PROCESS_ATTACH = 1
    };
    (void)self;
    (void)reserved;
    return reason != PROCESS_ATTACH || open_at_load();
}
#else
__attribute__((constructor)) static void start(void) {
    open_at_load();
}
#endif
#endif

#ifdef ENTRY_POINTS
#include "python.h"
#endif

/* Keeps the version record in the file, which no code reads. */
EXPORT const char *const *const cpugate_chooser_records = RECORDS;
