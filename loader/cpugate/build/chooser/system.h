/* What the chooser asks of the CPU and the operating system.
 *
 * Everything is declared here, without system headers. So the chooser names no version of the C
 * library, suits any wheel tag, and can be compiled for macOS without Apple's SDK. */
#include <stddef.h>

#if defined(__x86_64__) || defined(__i386__) || defined(_M_X64) || defined(_M_IX86)
#define IS_X86 1
#endif

enum {
    PATH_CAPACITY = 4096,
    TEXT_CAPACITY = 1024,
    FAILED_TO_START = 127, /* the exit code, as the system's loader has it */
    RTLD_LAZY = 1,
    RTLD_NOW = 2
};
typedef void (*Function)(void);

static void append(char *buffer, size_t capacity, const char *text, size_t length);
#define ALL ((size_t)-1)

#ifdef _WIN32 /* ------------------------------------------------------------------------------ */

#define EXPORT __declspec(dllexport)
#define WINDOWS(type) __declspec(dllimport) type __stdcall
WINDOWS(unsigned long) GetEnvironmentVariableA(const char *, char *, unsigned long);
WINDOWS(int) GetModuleHandleExW(unsigned long, const void *, void **);
WINDOWS(unsigned long) GetModuleFileNameW(void *, wchar_t *, unsigned long);
WINDOWS(int) MultiByteToWideChar(unsigned, unsigned long, const char *, int, wchar_t *, int);
WINDOWS(void *) LoadLibraryExW(const wchar_t *, void *, unsigned long);
WINDOWS(Function) GetProcAddress(void *, const char *);
WINDOWS(unsigned long) GetLastError(void);
WINDOWS(unsigned long)
FormatMessageA(unsigned long, const void *, unsigned long, unsigned long, char *, unsigned long,
               void *);
WINDOWS(void *) GetCurrentProcess(void);
WINDOWS(int) K32EnumProcessModules(void *, void **, unsigned long, unsigned long *);
WINDOWS(int) IsProcessorFeaturePresent(unsigned long);
WINDOWS(unsigned long) GetFileAttributesA(const char *);
WINDOWS(void *) GetStdHandle(unsigned long);
WINDOWS(int) WriteFile(void *, const void *, unsigned long, unsigned long *, void *);
WINDOWS(void) ExitProcess(unsigned);

static void write_error(const char *text, size_t length) {
    const unsigned long standard_error = (unsigned long)-12;
    unsigned long written;
    WriteFile(GetStdHandle(standard_error), text, (unsigned long)length, &written, NULL);
}

static void end_process(int status) {
    ExitProcess((unsigned)status);
}

static int exists(const char *path) {
    return GetFileAttributesA(path) != 0xFFFFFFFF;
}

static void read_variable(const char *name, char value[TEXT_CAPACITY]) {
    unsigned long length = GetEnvironmentVariableA(name, value, TEXT_CAPACITY);
    value[length < TEXT_CAPACITY ? length : 0] = 0;
}

static Function find_in(void *library, const char *name) {
    return GetProcAddress(library, name);
}

/* The interpreter's DLL has another name in each version, so ask every loaded one. */
static Function find_in_python(const char *name) {
    void *modules[2048]; /* a host that embeds Python may have loaded hundreds before it */
    unsigned long bytes = 0;
    K32EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &bytes);
    if (bytes > sizeof modules) {
        bytes = sizeof modules; /* it tells what the whole list would need */
    }
    for (size_t i = 0; i < bytes / sizeof *modules; i++) {
        Function found = find_in(modules[i], name);
        if (found) {
            return found;
        }
    }
    return NULL;
}

/* The path of `file` in the chooser's own folder. Returns 0 if there is none. */
static int sibling_path(const char *file, wchar_t path[PATH_CAPACITY]) {
    enum {
        BY_ADDRESS = 6,
        UTF8 = 65001
    };
    void *self = NULL;
    GetModuleHandleExW(BY_ADDRESS, (const void *)(size_t)sibling_path, &self);
    int end = (int)GetModuleFileNameW(self, path, PATH_CAPACITY);
    while (end && path[end - 1] != '\\' && path[end - 1] != '/') {
        end--;
    }
    return end && MultiByteToWideChar(UTF8, 0, file, -1, path + end, PATH_CAPACITY - end);
}

static void append_last_error(char why[TEXT_CAPACITY]) {
    enum {
        ONE_LINE_FROM_SYSTEM = 0x12FF
    };
    char error[TEXT_CAPACITY] = "";
    FormatMessageA(ONE_LINE_FROM_SYSTEM, NULL, GetLastError(), 0, error, sizeof error, NULL);
    append(why, TEXT_CAPACITY, error, ALL);
}

/* Opens `file` in the chooser's own folder. On failure, fills `why`. */
static void *open_sibling(const char *file, int flags, char why[TEXT_CAPACITY]) {
    enum {
        OWN_FOLDER_AND_DEFAULTS = 0x1100,
        OWN_FOLDER_AND_PATH = 8
    };
    wchar_t path[PATH_CAPACITY];
    void *library = NULL;
    if (sibling_path(file, path)) {
        library = LoadLibraryExW(path, NULL, OWN_FOLDER_AND_DEFAULTS);
        /* That is a library's flag. Its host, unlike Python, may look along PATH. */
        if (!library && flags == RTLD_LAZY) {
            library = LoadLibraryExW(path, NULL, OWN_FOLDER_AND_PATH);
        }
    }
    if (!library) {
        append_last_error(why);
    }
    return library;
}

static void *sibling_if_open(const char *file) {
    wchar_t path[PATH_CAPACITY];
    void *library = NULL;
    if (sibling_path(file, path)) {
        GetModuleHandleExW(0, path, &library);
    }
    return library;
}

#else /* ---------------------------------------------------------------------------------------   \
       */

#define EXPORT __attribute__((visibility("default")))
typedef struct {
    const char *file;
    void *base, *symbol_name, *symbol;
} Dl_info;
char *getenv(const char *);
void *dlopen(const char *, int);
void *dlsym(void *, const char *);
char *dlerror(void);
int dladdr(const void *, Dl_info *);
unsigned long getauxval(unsigned long);
int prctl(int, ...);
int sysctlbyname(const char *, void *, size_t *, void *, size_t);
long syscall(long, ...);
long write(int, const void *, size_t);
int access(const char *, int);
char *realpath(const char *, char *);
void _exit(int);

static void write_error(const char *text, size_t length) {
    write(2, text, length);
}

static void end_process(int status) {
    _exit(status);
}

static int exists(const char *path) {
    return access(path, 0) == 0;
}

static void read_variable(const char *name, char value[TEXT_CAPACITY]) {
    const char *found = getenv(name);
    *value = 0;
    if (found) {
        append(value, TEXT_CAPACITY, found, ALL);
    }
}

static Function find_in(void *library, const char *name) {
    return (Function)dlsym(library, name);
}

static Function find_in_python(const char *name) {
#ifdef __linux__
    return find_in(NULL, name); /* RTLD_DEFAULT */
#else
    return find_in((void *)-2, name); /* RTLD_DEFAULT on macOS */
#endif
}

/* The path of `file` in the folder of `other`. */
static void path_beside(const char *other, const char *file, char path[PATH_CAPACITY]) {
    size_t folder_length = 0;
    for (size_t i = 0; other[i]; i++) {
        if (other[i] == '/') {
            folder_length = i + 1;
        }
    }
    *path = 0;
    if (folder_length) {
        append(path, PATH_CAPACITY, other, folder_length);
    } else {
        append(path, PATH_CAPACITY, "./", ALL);
    }
    append(path, PATH_CAPACITY, file, ALL);
}

/* Opens `file` in the chooser's own folder. On failure, fills `why`. */
static void *open_sibling(const char *file, int flags, char why[TEXT_CAPACITY]) {
    char path[PATH_CAPACITY];
    char real[PATH_CAPACITY];
    Dl_info self = {"", NULL, NULL, NULL};
    dladdr((const void *)open_sibling, &self);
    path_beside(self.file, file, path);
    if (!exists(path) && realpath(self.file, real)) { /* it may be reached through a link */
        path_beside(real, file, path);
    }
    void *library = dlopen(path, flags);
    if (!library) {
        append(why, TEXT_CAPACITY, dlerror(), ALL);
    }
    return library;
}

static void *sibling_if_open(const char *file) {
#ifdef __APPLE__
    const int no_load = 0x10;
#else
    const int no_load = 0x4;
#endif
    char why[TEXT_CAPACITY] = "";
    return open_sibling(file, RTLD_LAZY | no_load, why);
}

#endif /* --------------------------------------------------------------------------------------   \
        */

#ifdef IS_X86

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
static void raw_cpuid(unsigned leaf, unsigned subleaf, unsigned registers[4]) {
    __cpuidex((int *)registers, leaf, subleaf);
}
static unsigned long long raw_xgetbv(void) {
    return _xgetbv(0);
}
#else
static void raw_cpuid(unsigned leaf, unsigned subleaf, unsigned registers[4]) {
    __asm__ volatile("cpuid"
                     : "=a"(registers[0]), "=b"(registers[1]), "=c"(registers[2]),
                       "=d"(registers[3])
                     : "a"(leaf), "c"(subleaf));
}
static unsigned long long raw_xgetbv(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (unsigned long long)high << 32 | low;
}
#endif

typedef struct {
    unsigned leaf;
    unsigned subleaf;
    unsigned registers[4];
} Answer;

/* A virtual machine takes tens of microseconds for each CPUID, so answers are kept. */
enum {
    MAX_ANSWERS = 16
};
typedef struct {
    int count;
    Answer kept[MAX_ANSWERS];
} Answers;

static unsigned ask_cpuid(Answers *answers, unsigned leaf, unsigned subleaf, unsigned index) {
    for (int i = 0; i < answers->count; i++) {
        const Answer *kept = &answers->kept[i];
        if (kept->leaf == leaf && kept->subleaf == subleaf) {
            return kept->registers[index];
        }
    }
    /* When the list is full, its last answer makes way. */
    if (answers->count < MAX_ANSWERS) {
        answers->count++;
    }
    Answer *answer = &answers->kept[answers->count - 1];
    answer->leaf = leaf;
    answer->subleaf = subleaf;
    raw_cpuid(leaf, subleaf, answer->registers);
    return answer->registers[index];
}

/* Zero for a leaf past the highest, where the CPU would repeat another leaf's answer. */
static unsigned read_cpuid(Answers *answers, unsigned leaf, unsigned subleaf, unsigned index) {
    /* The first leaf of the basic range, and that of the extended one, tells its range's end. */
    unsigned first = leaf & 0x80000000u;
    unsigned highest = ask_cpuid(answers, first, 0, 0);
    if (leaf > highest || highest - first > 0xFFFF) {
        return 0;
    }
    if (subleaf && leaf == 7 && subleaf > ask_cpuid(answers, leaf, 0, 0)) {
        return 0;
    }
    return ask_cpuid(answers, leaf, subleaf, index);
}

#else
typedef struct {
    int count;
} Answers;
#endif

#ifdef __APPLE__
static unsigned long long read_sysctl(const char *name, unsigned otherwise) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) ? otherwise : (unsigned)value;
}
#endif

/* XCR0: the sets of registers that the operating system has enabled. */
static unsigned long long enabled_state(Answers *answers) {
    unsigned long long state = 0;
#ifdef IS_X86
    enum {
        OSXSAVE = 1 << 27
    };
    if (read_cpuid(answers, 1, 0, 2) & OSXSAVE) {
        state = raw_xgetbv();
    }
#ifdef __APPLE__
    /* macOS enables AVX-512's three sets at a thread's first use of them. */
    if (state && read_sysctl("hw.optional.avx512f", 0)) {
        state |= 0xE0;
    }
#endif
#endif
    (void)answers;
    return state;
}

/* Linux kills a process that touches the tile registers without having asked for them. */
static int may_use_state(unsigned long long state) {
#if defined(__linux__) && defined(__x86_64__)
    enum {
        ARCH_PRCTL = 158,
        REQUEST_PERMISSION = 0x1023,
        TILE_DATA = 18
    };
    if ((state >> TILE_DATA) & 1) {
        return !syscall(ARCH_PRCTL, (long)REQUEST_PERMISSION, (long)TILE_DATA);
    }
#endif
    (void)state;
    return 1;
}

static unsigned vector_bits(void) {
#if defined(__linux__) && defined(__aarch64__)
    enum {
        GET_VECTOR_LENGTH = 51
    };
    int answer = prctl(GET_VECTOR_LENGTH, 0L, 0L, 0L, 0L);
    if (answer > 0) {
        return 8u * (answer & 0xFFFF);
    }
#endif
    return 0;
}
