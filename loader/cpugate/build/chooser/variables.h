/* CPUGATE_MAX, CPUGATE_DISABLE and CPUGATE_DEBUG, read as cpugate's loader reads them. */

#define SPACES " \t\r\n"
#define IGNORED_IN_NAMES "_-" SPACES

/* Undoes a cap for this feature and its prerequisites, which stand earlier. */
static void give_back(Choice *choice, size_t feature) {
    if (choice->status[feature] == CAPPED) {
        choice->status[feature] = USABLE;
    }
    for (size_t before = 0; before < feature; before++) {
        if (has_word(FEATURES[feature].prerequisites, FEATURES[before].name)) {
            give_back(choice, before);
        }
    }
}

/* Applies each word of a user's list: `fma`, `-fma` or `fma=off`, and in a cap also `+fma` or
 * `fma=on`. Returns 0, with a message, if a feature is unknown. */
static int apply_changes(Choice *choice, const char *list, Status why) {
    for (; *list; list = after(list, "," SPACES)) {
        char word[TEXT_CAPACITY];
        size_t length = length_until(list, "," SPACES);
        normalise(word, list, length, "_-.+");
        int is_added = why == CAPPED && (*list == '+' || cut_ending(word, "=on"));
        cut_ending(word, "=off");
        int is_known = !length || has_word(OTHER_SPELLINGS, word);
        for (size_t i = 0; i < COUNT(FEATURES); i++) {
            if (!has_word(FEATURES[i].spellings, word)) {
                continue;
            }
            is_known = 1;
            if (is_added) {
                give_back(choice, i);
            } else {
                take_away(choice, i, why);
                take_away_dependants(choice);
            }
        }
        if (!is_known) {
            say(choice, why == CAPPED ? "CPUGATE_MAX" : "CPUGATE_DISABLE");
            say(choice, ": unknown CPU feature '");
            say_part(choice, list, length);
            say(choice, "'");
            return 0;
        }
    }
    return 1;
}

/* `prefix` and `text` together are the name, less what IGNORED_IN_NAMES has. */
static const Cap *find_cap(const char *prefix, const char *text, size_t length) {
    char squeezed[TEXT_CAPACITY];
    char name[TEXT_CAPACITY] = "";
    normalise(squeezed, text, length, IGNORED_IN_NAMES);
    cut_ending(squeezed, ":32");
    append(name, sizeof name, prefix, ALL);
    append(name, sizeof name, squeezed, ALL);
    for (size_t i = 0; i < COUNT(CAPS); i++) {
        if (has_word(CAPS[i].names, name)) {
            return &CAPS[i];
        }
    }
    return NULL;
}

/* The series of `standard_d4as_v5` is "dav5": its family, "a" or "p" for the CPU, its version. */
static const Cap *find_azure_cap(const char *name) {
    char series[TEXT_CAPACITY] = "";
    const char *at = starts_with(name, "standard_") ? after(name, "_") : name;
    append(series, sizeof series, at, 1);
    at += length_until(at, "0123456789");
    while (is_digit(*at) || *at == '-') {
        at++;
    }
    if (is_among(*at, "ap")) {
        append(series, sizeof series, at, 1);
    }
    append(series, sizeof series, after(at, "_"), ALL);
    return find_cap("azure:", series, ALL);
}

/* An instance type goes by its series, as `m5` of `m5.large`, and `n2` of `n2-standard-4`. */
static const Cap *find_cloud_cap(const char *name) {
    if (*after(name, ".")) {
        return find_cap("aws:", name, length_until(name, "."));
    }
    if (*after(name, "_")) {
        return find_azure_cap(name);
    }
    return *after(name, "-") ? find_cap("googlecloud:", name, length_until(name, "-")) : NULL;
}

/* `value` is CPUGATE_MAX: a target's name, perhaps with changes after a comma.
 * Returns 0, with a message, if a name is unknown. */
static int apply_cap(Choice *choice, const char *value) {
    char name[TEXT_CAPACITY];
    normalise(name, value, ALL, IGNORED_IN_NAMES);
    if (!*name) {
        return 1;
    }
    /* A name may itself have commas, so try the whole text first. */
    size_t length = length_until(value, "");
    const Cap *cap = find_cap("", value, length);
    if (!cap) {
        length = length_until(value, ",");
        cap = find_cap("", value, length);
    }
    if (!cap) {
        normalise(name, value, length, SPACES);
        cap = find_cloud_cap(name);
    }
    char file[TEXT_CAPACITY] = "";
    append(file, sizeof file, value, length);
    if (!cap && (exists(value) || exists(file))) {
        /* Only cpugate can read a machine's description. No cap allows less than this. */
        choice->only_plainest = 1;
        return 1;
    }
    if (!cap) {
        say(choice, "CPUGATE_MAX: unknown target '");
        say_part(choice, value, length);
        say(choice, "'; " TITLE " knows the CPUs of its architecture by name, such as " PLAINEST);
        return 0;
    }
    for (size_t i = 0; i < COUNT(FEATURES); i++) {
        if (!has_word(cap->features, FEATURES[i].name)) {
            take_away(choice, i, CAPPED);
        }
    }
    return apply_changes(choice, value + length, CAPPED);
}

static int read_variables(Choice *choice) {
    char value[TEXT_CAPACITY], word[TEXT_CAPACITY];
    read_variable("CPUGATE_DEBUG", value);
    normalise(word, value, ALL, SPACES);
    choice->is_debug = *word && !has_word("0 off false no", word);
    read_variable("CPUGATE_MAX", value);
    if (!apply_cap(choice, value)) {
        return 0;
    }
    read_variable("CPUGATE_DISABLE", value);
    if (!apply_changes(choice, value, DISABLED)) {
        return 0;
    }
    take_away_dependants(choice);
    return 1;
}
