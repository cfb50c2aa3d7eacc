/* A chooser that stands under a program's name. It starts the first of its builds that this CPU
 * can run, with its own arguments, environment and streams. */
#include "choice.h"

#if defined(_WIN32)
#include "program_windows.h"
#elif defined(__APPLE__)
#include "program_macos.h"
#else
#include "program_linux.h"
#endif

static char **own_arguments;

static int start_build(const Choice *choice, const char *file, char why[TEXT_CAPACITY]) {
    debug(choice, file, "starting");
    append(why, TEXT_CAPACITY, "can't be started: ", ALL);
    become_sibling(file, own_arguments, why);
    return 0;
}

int main(int count, char **arguments) {
    /* Keeps the version record in the file, which no code reads. */
    const char *const *volatile records = RECORDS;
    Choice choice;
    (void)records;
    (void)count;
    own_arguments = arguments;
    choose(&choice, start_build);
    report_failure(&choice);
    return FAILED_TO_START;
}
