/* A chooser stands under an extension module's name. It opens the first of the module's builds
 * that this CPU can run, and hands Python that build's own answer.
 *
 * It knows no CPU feature. cpugate writes them all into table.h, which defines MODULE, RECORDS,
 * FEATURES, CAPS, OTHER_SPELLINGS and ENTRY_POINTS. Lists there are words with spaces between. */
#include "system.h"

typedef enum { END, ALWAYS, CPUID, AUXV, PLATFORM, SYSCTL, WINDOWS_FEATURE } Source;

/* One way to see a feature: it is there if (value & mask) >= least. */
typedef struct {
    Source source;
    unsigned number, subleaf, index; /* for SYSCTL, `number` is the value if the name is unknown */
    const char *name;
    unsigned long long mask, least;
} Probe;

typedef struct {
    const char *name, *spellings, *prerequisites; /* prerequisites stand earlier in the table */
    unsigned long long state;                     /* the bits of XCR0 that it needs */
    Probe probes[8];
} Feature;

/* The values of CPUGATE_MAX that leave these features. */
typedef struct {
    const char *names, *features;
} Cap;

#include "table.h"

#define COUNT(array) (sizeof array / sizeof *array)
#define RECORD_HEAD (sizeof CPUGATE_MAGIC_ "CPUGATE_CHOOSER_BUILD=" - 1)

typedef enum { USABLE, ABSENT, NOT_ENABLED, CAPPED, DISABLED } Status;
static const char *const CAUSES[] = {
    NULL, NULL, "the operating system has not enabled it", "CPUGATE_MAX takes it away",
    "CPUGATE_DISABLE takes it away",
};

typedef struct {
    Status status[COUNT(FEATURES)];
    int is_debug;
    char message[8192];
} Choice;

#define SAY(choice, text, length) append((choice)->message, sizeof(choice)->message, text, length)

/* ---- Words ---- */

static void append(char *buffer, size_t capacity, const char *text, size_t length) {
    size_t at = 0;
    while (buffer[at]) at++;
    for (; text && length && *text && at + 1 < capacity; length--) buffer[at++] = *text++;
    buffer[at] = 0;
}

static int is_among(char letter, const char *letters) {
    while (*letters && *letters != letter) letters++;
    return *letters != 0;
}

static size_t length_until(const char *text, const char *stops) {
    size_t length = 0;
    while (text[length] && !is_among(text[length], stops)) length++;
    return length;
}

static int has_word(const char *list, const char *word) {
    while (*list) {
        size_t length = length_until(list, " "), same = 0;
        while (same < length && list[same] == word[same]) same++;
        if (length && same == length && !word[same]) return 1;
        list += length + (list[length] != 0);
    }
    return 0;
}

/* The first `length` letters of `text` in lower case, less those in `dropped`. */
static void squeeze(char word[TEXT_CAPACITY], const char *text, size_t length, const char *dropped) {
    for (; length && *text; length--, text++)
        if (!is_among(*text, dropped)) *word++ = *text >= 'A' && *text <= 'Z' ? (char)(*text + 32) : *text;
    *word = 0;
}

/* ---- What the CPU has, less what the variables take away ---- */

static unsigned long long read_probe(const Probe *probe, Answers *answers) {
    (void)answers;
    switch (probe->source) {
#ifdef IS_X86
    case CPUID: return read_cpuid(answers, probe->number, probe->subleaf, probe->index);
#endif
#if defined(__APPLE__)
    case SYSCTL: return read_sysctl(probe->name, probe->number);
#elif defined(_WIN32)
    case WINDOWS_FEATURE: return IsProcessorFeaturePresent(probe->number) != 0;
#elif defined(__linux__) && !defined(IS_X86)
    case AUXV: return getauxval(probe->number);
    case PLATFORM: { /* "v7l" */
        const char *platform = (const char *)getauxval(probe->number);
        return platform && *platform == 'v' ? (unsigned)(platform[1] - '0') : 0;
    }
#endif
    default: return probe->source == ALWAYS;
    }
}

static void detect(Choice *choice) {
    Answers answers;
    answers.count = 0;
    unsigned long long state = enabled_state(&answers);
    for (size_t i = 0; i < COUNT(FEATURES); i++) {
        const Probe *probe = FEATURES[i].probes;
        while (probe->source && (read_probe(probe, &answers) & probe->mask) < probe->least) probe++;
        choice->status[i] = !probe->source ? ABSENT : FEATURES[i].state & ~state ? NOT_ENABLED : USABLE;
    }
}

static void take_away(Choice *choice, size_t feature, Status why) {
    if (choice->status[feature] == USABLE) choice->status[feature] = why;
}

/* Takes away each feature in a user's list. Returns 0, with a message, if one is unknown. */
static int take_away_named(Choice *choice, const char *list, Status why) {
    while (*list) {
        char word[TEXT_CAPACITY];
        size_t length = length_until(list, ", \t\r\n");
        squeeze(word, list, length, "_-.");
        int is_known = !length || has_word(OTHER_SPELLINGS, word);
        for (size_t i = 0; i < COUNT(FEATURES); i++)
            if (has_word(FEATURES[i].spellings, word)) take_away(choice, i, why), is_known = 1;
        if (!is_known) {
            SAY(choice, why == CAPPED ? "CPUGATE_MAX" : "CPUGATE_DISABLE", ALL);
            SAY(choice, ": unknown CPU feature '", ALL), SAY(choice, list, length), SAY(choice, "'", ALL);
            return 0;
        }
        list += length + (list[length] != 0);
    }
    return 1;
}

static int apply_cap(Choice *choice, const char *value) {
    char name[TEXT_CAPACITY];
    size_t length = 0;
    /* First try the whole text as a name, which may have commas. Then try up to the first comma. */
    for (int pass = 0; pass < 2; pass++) {
        length = length_until(value, pass ? "," : "");
        squeeze(name, value, length, "_- \t\r\n");
        if (!*name && !pass) return 1;
        for (const Cap *cap = CAPS; cap < CAPS + COUNT(CAPS); cap++)
            if (has_word(cap->names, name)) {
                for (size_t i = 0; i < COUNT(FEATURES); i++)
                    if (!has_word(cap->features, FEATURES[i].name)) take_away(choice, i, CAPPED);
                return take_away_named(choice, value + length, CAPPED);
            }
    }
    SAY(choice, "CPUGATE_MAX: unknown target '", ALL), SAY(choice, value, length);
    SAY(choice, "'; the module " MODULE " knows the CPUs of its architecture by name, such as " PLAINEST, ALL);
    return 0;
}

static int read_variables(Choice *choice) {
    char value[TEXT_CAPACITY], word[TEXT_CAPACITY];
    read_variable("CPUGATE_DEBUG", value);
    squeeze(word, value, ALL, " \t\r\n");
    choice->is_debug = *word && !has_word("0 off false no", word);
    read_variable("CPUGATE_MAX", value);
    if (!apply_cap(choice, value)) return 0;
    read_variable("CPUGATE_DISABLE", value);
    if (!take_away_named(choice, value, DISABLED)) return 0;
    for (size_t i = 0; i < COUNT(FEATURES); i++)
        for (size_t before = 0; before < i; before++)
            if (choice->status[before] && has_word(FEATURES[i].prerequisites, FEATURES[before].name))
                take_away(choice, i, choice->status[before] == NOT_ENABLED ? ABSENT : choice->status[before]);
    return 1;
}

/* ---- Python's C API, found by name so that one chooser serves every version ---- */

typedef struct Object Object;
#define PYTHON(type, name, parameters) ((type(*) parameters)find_in_python(#name))

static int dlopen_flags(void) {
    enum { RTLD_NOW = 2 };
    Object *function = PYTHON(Object *, PySys_GetObject, (const char *))("getdlopenflags");
    Object *flags = function ? PYTHON(Object *, PyObject_CallObject, (Object *, Object *))(function, NULL) : NULL;
    long value = flags ? PYTHON(long, PyLong_AsLong, (Object *))(flags) : -1;
    PYTHON(void, Py_DecRef, (Object *))(flags);
    if (value < 0) PYTHON(void, PyErr_Clear, (void))();
    return value < 0 ? RTLD_NOW : (int)value;
}

static void debug(const Choice *choice, const char *file, const char *outcome) {
    if (choice->is_debug) PYTHON(void, PySys_FormatStderr, (const char *, ...))("cpugate: %s: %s\n", file, outcome);
}

static void raise_import_error(const char *text) {
    Object *message = PYTHON(Object *, PyUnicode_FromFormat, (const char *, ...))("%s", text);
    Object *name = message ? PYTHON(Object *, PyUnicode_FromString, (const char *))(MODULE) : NULL;
    if (name) PYTHON(Object *, PyErr_SetImportError, (Object *, Object *, Object *))(message, name, NULL);
    PYTHON(void, Py_DecRef, (Object *))(message);
    PYTHON(void, Py_DecRef, (Object *))(name);
}

/* ---- The choice ---- */

/* `row` is "SVE_BITS/FEATURE FEATURE ...". Returns whether it fits, and otherwise fills `why`. */
static int fits(const Choice *choice, const char *row, char why[TEXT_CAPACITY]) {
    const char *needs = row + length_until(row, "/") + 1;
    unsigned long long state = 0;
    unsigned bits = 0;
    for (size_t i = 0; i < COUNT(FEATURES); i++) {
        if (!has_word(needs, FEATURES[i].name)) continue;
        state |= FEATURES[i].state;
        if (choice->status[i]) {
            append(why, TEXT_CAPACITY, *why ? ", " : "needs ", ALL);
            append(why, TEXT_CAPACITY, FEATURES[i].name, ALL);
        }
    }
    for (const char *digit = row; *digit != '/'; digit++) bits = 10 * bits + (unsigned)(*digit - '0');
    if (!*why && bits && bits != vector_bits()) {
        append(why, TEXT_CAPACITY, "needs SVE vectors of exactly ", ALL);
        append(why, TEXT_CAPACITY, row, length_until(row, "/"));
        append(why, TEXT_CAPACITY, " bits", ALL);
    }
    if (!*why && !may_use_state(state))
        append(why, TEXT_CAPACITY, "the kernel refuses this process the use of its registers", ALL);
    return !*why;
}

static void say_what_is_withheld(Choice *choice, const char *plainest_needs) {
    for (Status cause = NOT_ENABLED; cause <= DISABLED; cause++)
        for (size_t i = 0; i < COUNT(FEATURES); i++)
            if (choice->status[i] == cause && has_word(plainest_needs, FEATURES[i].name)) {
                SAY(choice, "\nThe CPU has ", ALL), SAY(choice, FEATURES[i].name, ALL);
                SAY(choice, ", but ", ALL), SAY(choice, CAUSES[cause], ALL), SAY(choice, ".", ALL);
                break;
            }
}

/* The best build that opens and has `entry`. Otherwise NULL, with a message. */
static void *open_best(Choice *choice, const char *entry) {
    const char *row = "";
    int lacks_features = 1;
    detect(choice);
    if (!read_variables(choice)) return NULL;
    SAY(choice, "no build of '" MODULE "' runs on this CPU", ALL);
    for (size_t i = 1; i < COUNT(RECORDS); i++) { /* the first record is the version */
        char file[TEXT_CAPACITY] = "", why[TEXT_CAPACITY] = "", error[TEXT_CAPACITY] = "";
        row = RECORDS[i] + RECORD_HEAD;
        append(file, sizeof file, row, length_until(row, "/"));
        row += length_until(row, "/") + 1;
        if (fits(choice, row, why)) {
            void *library = open_sibling(file, dlopen_flags(), error);
            if (library && find_in(library, entry)) {
                debug(choice, file, "opened");
                return library;
            }
            lacks_features = 0;
            append(why, sizeof why, library ? "does not export " : "can't be loaded: ", ALL);
            append(why, sizeof why, library ? entry : error, ALL);
        }
        debug(choice, file, why);
        SAY(choice, "\n  ", ALL), SAY(choice, file, ALL), SAY(choice, "  ", ALL), SAY(choice, why, ALL);
    }
    say_what_is_withheld(choice, row + length_until(row, "/") + 1);
    if (lacks_features) SAY(choice, "\nTo get a build for this CPU, install the package from its source.", ALL);
    return NULL;
}

/* Python may ask again, for a subinterpreter or a reload, and must get the same build. */
static void *volatile chosen;

static void *forward(const char *entry) {
    void *library = chosen;
    if (!library) {
        Choice choice;
        *choice.message = 0;
        if (!(library = open_best(&choice, entry))) {
            raise_import_error(choice.message);
            return NULL;
        }
        chosen = library;
    }
    Function function = find_in(library, entry);
    if (!function) raise_import_error("the builds of '" MODULE "' do not export the same entry points");
    return function ? ((void *(*)(void))function)() : NULL;
}

#define FORWARD(entry) \
    EXPORT void *entry(void); \
    EXPORT void *entry(void) { return forward(#entry); }
ENTRY_POINTS

/* Keeps the version record in the file, which no code reads. */
EXPORT const char *const *const cpugate_chooser_records = RECORDS;
