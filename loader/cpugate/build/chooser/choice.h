/* The choice that every chooser makes: the first of its rows that this CPU can run.
 *
 * cpugate writes table.h, which defines TITLE, PLAINEST, RECORDS, FEATURES, CAPS and
 * OTHER_SPELLINGS; and in a wheel, NUITKA_FILE. */
#include "system.h"

#include "words.h"

#include "features.h"

#include "variables.h"

#define RECORD_HEAD (sizeof CPUGATE_MAGIC_ "CPUGATE_CHOOSER_BUILD=" - 1)

static const char *const CAUSES[] = {
    [NOT_ENABLED] = "the operating system has not enabled it",
    [CAPPED] = "CPUGATE_MAX takes it away",
    [DISABLED] = "CPUGATE_DISABLE takes it away",
};

/* A build's record is "FILE/SVE_BITS/FEATURE FEATURE ...". Each field points into it. */
typedef struct {
    const char *file;
    const char *sve_bits; /* 0 if any length of vector will do */
    const char *needs;
} Row;

static Row read_row(const char *record) {
    Row row;
    row.file = record + RECORD_HEAD;
    row.sve_bits = after(row.file, "/");
    row.needs = after(row.sve_bits, "/");
    return row;
}

static unsigned read_number(const char *digits) {
    unsigned number = 0;
    for (; is_digit(*digits); digits++) {
        number = 10 * number + (unsigned)(*digits - '0');
    }
    return number;
}

/* Whether this CPU can run the build. If not, fills `why`, which must be empty. */
static int fits(const Choice *choice, const Row *row, char why[TEXT_CAPACITY]) {
    unsigned long long state = 0;
    for (size_t i = 0; i < COUNT(FEATURES); i++) {
        if (!has_word(row->needs, FEATURES[i].name)) {
            continue;
        }
        state |= FEATURES[i].state;
        if (choice->status[i] != USABLE) {
            append(why, TEXT_CAPACITY, *why ? ", " : "needs ", ALL);
            append(why, TEXT_CAPACITY, FEATURES[i].name, ALL);
        }
    }
    if (*why) {
        return 0;
    }
    unsigned bits = read_number(row->sve_bits);
    if (bits && bits != vector_bits()) {
        append(why, TEXT_CAPACITY, "needs SVE vectors of exactly ", ALL);
        append(why, TEXT_CAPACITY, row->sve_bits, length_until(row->sve_bits, "/"));
        append(why, TEXT_CAPACITY, " bits", ALL);
        return 0;
    }
    if (!may_use_state(state)) {
        append(why, TEXT_CAPACITY, "the kernel refuses this process the use of its registers", ALL);
        return 0;
    }
    return 1;
}

/* For each cause, names one feature that the CPU has and that the plainest build can't use. */
static void say_what_is_withheld(Choice *choice, const char *plainest_needs) {
    for (Status cause = NOT_ENABLED; cause <= DISABLED; cause++) {
        for (size_t i = 0; i < COUNT(FEATURES); i++) {
            if (choice->status[i] == cause && has_word(plainest_needs, FEATURES[i].name)) {
                say(choice, "\nThe CPU has ");
                say(choice, FEATURES[i].name);
                say(choice, ", but ");
                say(choice, CAUSES[cause]);
                say(choice, ".");
                break;
            }
        }
    }
}

static void report(const char *file, const char *outcome) {
    char line[2 * TEXT_CAPACITY] = "cpugate: ";
    append(line, sizeof line, file, ALL);
    append(line, sizeof line, ": ", ALL);
    append(line, sizeof line, outcome, ALL);
    append(line, sizeof line, "\n", ALL);
    write_error(line, length_until(line, ""));
}

static void debug(const Choice *choice, const char *file, const char *outcome) {
    if (choice->is_debug) {
        report(file, outcome);
    }
}

static void report_failure(const Choice *choice) {
    write_error("cpugate: ", sizeof "cpugate: " - 1);
    write_error(choice->message, length_until(choice->message, ""));
    write_error("\n", 1);
}

/* Starts or opens a build. Returns 0, and fills `why`, if it can't. */
typedef int Take(const Choice *choice, const char *file, char why[TEXT_CAPACITY]);

static void file_of(const Row *row, char file[TEXT_CAPACITY]) {
    *file = 0;
    append(file, TEXT_CAPACITY, row->file, length_until(row->file, "/"));
}

/* Takes the best build that fits and can be taken. Returns 0, with a message, if there is none. */
static int choose(Choice *choice, Take *take) {
    char refusals[sizeof choice->message] = "";
    const char *plainest_needs = "";
    int has_fitting_build = 0;
    *choice->message = 0;
    choice->only_plainest = 0;
    detect(choice);
    if (!read_variables(choice)) {
        return 0;
    }
    /* The first record is the version, and the rows go from best to plainest. */
    for (size_t i = choice->only_plainest ? COUNT(RECORDS) - 1 : 1; i < COUNT(RECORDS); i++) {
        Row row = read_row(RECORDS[i]);
        char file[TEXT_CAPACITY];
        char why[TEXT_CAPACITY] = "";
        file_of(&row, file);
        if (fits(choice, &row, why)) {
            has_fitting_build = 1;
            if (take(choice, file, why)) {
                return 1;
            }
        }
        debug(choice, file, why);
        append(refusals, sizeof refusals, "\n  ", ALL);
        append(refusals, sizeof refusals, file, ALL);
        append(refusals, sizeof refusals, "  ", ALL);
        append(refusals, sizeof refusals, why, ALL);
        plainest_needs = row.needs;
    }
    say(choice, "no build of '" TITLE "' ");
    say(choice, has_fitting_build ? "can be loaded" : "runs on this CPU");
    say(choice, refusals);
    say_what_is_withheld(choice, plainest_needs);
    if (has_fitting_build) {
        say(choice, "\nThe CPU is not the cause. If a tool such as Nuitka has copied '" TITLE
                    "', have it copy these files too.");
#ifdef NUITKA_FILE
        say(choice,
            "\nFor Nuitka, pass --user-package-configuration-file=SITE_PACKAGES/" NUITKA_FILE);
#endif
    } else {
        say(choice, "\nTo get a build for this CPU, install the package from its source.");
    }
    return 0;
}
