/* Text, without <string.h>; system.h says why. Lists are words with spaces between. */

/* Appends at most `length` letters of `text`, and as many as fit. */
static void append(char *buffer, size_t capacity, const char *text, size_t length) {
    size_t at = 0;
    while (buffer[at]) {
        at++;
    }
    for (size_t i = 0; text && i < length && text[i] && at + 1 < capacity; i++) {
        buffer[at] = text[i];
        at++;
    }
    buffer[at] = 0;
}

static int is_among(char letter, const char *letters) {
    while (*letters && *letters != letter) {
        letters++;
    }
    return *letters != 0;
}

static size_t length_until(const char *text, const char *stops) {
    size_t length = 0;
    while (text[length] && !is_among(text[length], stops)) {
        length++;
    }
    return length;
}

/* What follows the first of `stops` in `text`. If there is none, that is the empty end. */
static const char *after(const char *text, const char *stops) {
    const char *stop = text + length_until(text, stops);
    return *stop ? stop + 1 : stop;
}

static int has_word(const char *list, const char *word) {
    for (; *list; list = after(list, " ")) {
        size_t length = length_until(list, " ");
        size_t same = 0;
        while (same < length && list[same] == word[same]) {
            same++;
        }
        if (length && same == length && !word[same]) {
            return 1;
        }
    }
    return 0;
}

static char lower_case(char letter) {
    return letter >= 'A' && letter <= 'Z' ? (char)(letter - 'A' + 'a') : letter;
}

/* The first `length` letters of `text` in lower case, less those in `dropped`. */
static void normalise(char word[TEXT_CAPACITY], const char *text, size_t length,
                      const char *dropped) {
    size_t at = 0;
    for (size_t i = 0; i < length && text[i]; i++) {
        if (!is_among(text[i], dropped)) {
            word[at] = lower_case(text[i]);
            at++;
        }
    }
    word[at] = 0;
}

static int is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static int starts_with(const char *text, const char *start) {
    while (*start && *start == *text) {
        start++;
        text++;
    }
    return !*start;
}

static int is_same(const char *text, const char *other) {
    return starts_with(text, other) && starts_with(other, text);
}

/* Cuts `ending` off `text`. Returns 0 if `text` does not end so. */
static int cut_ending(char *text, const char *ending) {
    size_t length = length_until(text, "");
    size_t cut = length_until(ending, "");
    if (length < cut || !is_same(text + length - cut, ending)) {
        return 0;
    }
    text[length - cut] = 0;
    return 1;
}

static const char *base_name(const char *path) {
    while (*after(path, "/")) {
        path = after(path, "/");
    }
    return path;
}
