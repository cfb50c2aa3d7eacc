/* What this CPU has. No feature is known here: cpugate writes them all into table.h. */

typedef enum {
    END,
    ALWAYS,
    CPUID,
    AUXV,
    PLATFORM,
    SYSCTL,
    WINDOWS_FEATURE
} Source;

/* One way to see a feature: it is there if (value & mask) >= least. */
typedef struct {
    Source source;
    /* CPUID's leaf, or the key for AUXV, PLATFORM or WINDOWS_FEATURE. For SYSCTL it is the value
     * to assume if the system does not know `name`. */
    unsigned number;
    unsigned subleaf;
    unsigned index; /* of CPUID's register: 0 for EAX, to 3 for EDX */
    const char *name;
    unsigned long long mask;
    unsigned long long least;
} Probe;

typedef struct {
    const char *name;
    const char *spellings;
    const char *prerequisites; /* they stand earlier in the table */
    unsigned long long state;  /* the bits of XCR0 that it needs */
    Probe probes[8];           /* any one suffices; the list stops at END */
} Feature;

/* The values of CPUGATE_MAX that leave these features. */
typedef struct {
    const char *names;
    const char *features;
} Cap;

#include "table.h"

#define COUNT(array) (sizeof array / sizeof *array)

typedef enum {
    USABLE,
    ABSENT,
    NOT_ENABLED,
    CAPPED,
    DISABLED
} Status;

typedef struct {
    Status status[COUNT(FEATURES)];
    int is_debug;
    int only_plainest;
    char message[8192]; /* why no build was taken */
} Choice;

static void say_part(Choice *choice, const char *text, size_t length) {
    append(choice->message, sizeof choice->message, text, length);
}

static void say(Choice *choice, const char *text) {
    say_part(choice, text, ALL);
}

static unsigned long long read_probe(const Probe *probe, Answers *answers) {
    (void)answers;
    switch (probe->source) {
#ifdef IS_X86
    case CPUID:
        return read_cpuid(answers, probe->number, probe->subleaf, probe->index);
#endif
#if defined(__APPLE__)
    case SYSCTL:
        return read_sysctl(probe->name, probe->number);
#elif defined(_WIN32)
    case WINDOWS_FEATURE:
        return IsProcessorFeaturePresent(probe->number) != 0;
#elif defined(__linux__) && !defined(IS_X86)
    case AUXV:
        return getauxval(probe->number);
    case PLATFORM: { /* "v7l" */
        const char *platform = (const char *)getauxval(probe->number);
        return platform && *platform == 'v' ? (unsigned)(platform[1] - '0') : 0;
    }
#endif
    default:
        return probe->source == ALWAYS;
    }
}

static Status status_of(const Feature *feature, Answers *answers, unsigned long long enabled) {
    for (const Probe *probe = feature->probes; probe->source != END; probe++) {
        unsigned long long value = read_probe(probe, answers) & probe->mask;
        if (value >= probe->least) {
            return (feature->state & ~enabled) ? NOT_ENABLED : USABLE;
        }
    }
    return ABSENT;
}

static void detect(Choice *choice) {
    Answers answers;
    answers.count = 0;
    unsigned long long enabled = enabled_state(&answers);
    for (size_t i = 0; i < COUNT(FEATURES); i++) {
        choice->status[i] = status_of(&FEATURES[i], &answers, enabled);
    }
}

static void take_away(Choice *choice, size_t feature, Status why) {
    if (choice->status[feature] == USABLE) {
        choice->status[feature] = why;
    }
}

/* A feature goes with its prerequisite. One pass suffices, since prerequisites stand earlier. */
static void take_away_dependants(Choice *choice) {
    for (size_t i = 0; i < COUNT(FEATURES); i++) {
        for (size_t before = 0; before < i; before++) {
            Status status = choice->status[before];
            if (status != USABLE && has_word(FEATURES[i].prerequisites, FEATURES[before].name)) {
                take_away(choice, i, status == NOT_ENABLED ? ABSENT : status);
            }
        }
    }
}
