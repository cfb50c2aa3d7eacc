/* How a program's chooser starts a build on macOS. */

int _NSGetExecutablePath(char *, unsigned *);
int execv(const char *, char *const *);
int *__error(void);
char *strerror(int);

/* Runs `file`, of the chooser's own folder, in place of this process. On failure, adds to `why`. */
static void become_sibling(const char *file, char **arguments, char why[TEXT_CAPACITY]) {
    char own[PATH_CAPACITY] = "";
    char real[PATH_CAPACITY];
    char path[PATH_CAPACITY];
    unsigned capacity = sizeof own;
    _NSGetExecutablePath(own, &capacity);
    path_beside(realpath(own, real) ? real : own, file, path);
    execv(path, arguments);
    append(why, TEXT_CAPACITY, strerror(*__error()), ALL);
}
