/* Windows has no exec, so a program's chooser waits for its build, and ends with it. */

/* STARTUPINFOW, PROCESS_INFORMATION and JOBOBJECT_EXTENDED_LIMIT_INFORMATION, for 64 bits. */
typedef struct {
    unsigned long size;
    void *rest[12];
} Startup;
typedef struct {
    void *process, *thread;
    unsigned long process_id, thread_id;
} Started;
typedef struct {
    long long times[2];
    unsigned long flags;
    long long rest[15];
} JobLimits;

WINDOWS(wchar_t *) GetCommandLineW(void);
WINDOWS(void) GetStartupInfoW(Startup *);
WINDOWS(int)
CreateProcessW(const wchar_t *, wchar_t *, void *, void *, int, unsigned long, void *,
               const wchar_t *, Startup *, Started *);
WINDOWS(void *) CreateJobObjectW(void *, const wchar_t *);
WINDOWS(int) SetInformationJobObject(void *, int, JobLimits *, unsigned long);
WINDOWS(int) AssignProcessToJobObject(void *, void *);
WINDOWS(int) SetConsoleCtrlHandler(int (*)(unsigned long), int);
WINDOWS(unsigned long) WaitForSingleObject(void *, unsigned long);
WINDOWS(int) GetExitCodeProcess(void *, unsigned long *);

#define FOREVER 0xFFFFFFFFul

static Started started;

/* The build gets the console's events too, and they are its to answer. After any but these two,
 * Windows ends this process as soon as the handler returns, which would kill the build. */
static int leave_event_to_build(unsigned long event) {
    enum {
        CTRL_C = 0,
        CTRL_BREAK = 1
    };
    if (event != CTRL_C && event != CTRL_BREAK) {
        WaitForSingleObject(started.process, FOREVER);
    }
    return 1;
}

/* Whoever kills the chooser means the build, but not the programs that the build starts. */
static void tie_to_this_process(void *process) {
    enum {
        EXTENDED_LIMITS = 9,
        SILENT_BREAKAWAY = 0x1000,
        KILL_ON_CLOSE = 0x2000
    };
    JobLimits limits = {{0}, SILENT_BREAKAWAY | KILL_ON_CLOSE, {0}};
    void *job = CreateJobObjectW(NULL, NULL);
    SetInformationJobObject(job, EXTENDED_LIMITS, &limits, sizeof limits);
    AssignProcessToJobObject(job, process);
}

/* Runs `file`, of the chooser's own folder, and exits as it does. On failure, adds to `why`. */
static void become_sibling(const char *file, char **arguments, char why[TEXT_CAPACITY]) {
    wchar_t path[PATH_CAPACITY];
    Startup startup;
    unsigned long status = FAILED_TO_START;
    (void)arguments; /* the command line is passed on as it is, with its quotes */
    GetStartupInfoW(&startup);
    SetConsoleCtrlHandler(leave_event_to_build, 1);
    if (!sibling_path(file, path) || !CreateProcessW(path, GetCommandLineW(), NULL, NULL, 1, 0,
                                                     NULL, NULL, &startup, &started)) {
        append_last_error(why);
        return;
    }
    tie_to_this_process(started.process);
    WaitForSingleObject(started.process, FOREVER);
    GetExitCodeProcess(started.process, &status);
    end_process((int)status);
}
