/* Serves a build's functions on Windows and macOS. exports.s defines each as a jump through its
 * slot in `cpugate_addresses`. */

static const char *const NAMES[] = {EXPORTS};
#ifdef __APPLE__
__attribute__((visibility("hidden")))
#endif
Function cpugate_addresses[COUNT(NAMES)];

static void lacks_a_build(void) {
    report(TITLE, "a function was called, and no build that has it is open");
    end_process(FAILED_TO_START);
}

static void withhold_exports(void) {}

/* `build` is NULL if none has opened. */
static int serve_exports(void *build) {
    for (size_t i = 0; i < COUNT(NAMES); i++) {
        Function found = build ? find_in(build, NAMES[i]) : NULL;
        cpugate_addresses[i] = found ? found : lacks_a_build;
    }
    return 1;
}
