/* What the chooser asks of the CPU and the operating system.
 *
 * Everything is declared here, without system headers. So the chooser names no version of the C
 * library, suits any wheel tag, and can be compiled for macOS without Apple's SDK. */
#include <stddef.h>

#if defined(__x86_64__) || defined(__i386__) || defined(_M_X64) || defined(_M_IX86)
#define IS_X86 1
#endif

enum { PATH_CAPACITY = 4096, TEXT_CAPACITY = 1024 };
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
WINDOWS(unsigned long) FormatMessageA(unsigned long, const void *, unsigned long, unsigned long, char *,
                                      unsigned long, void *);
WINDOWS(void *) GetCurrentProcess(void);
WINDOWS(int) K32EnumProcessModules(void *, void **, unsigned long, unsigned long *);
WINDOWS(int) IsProcessorFeaturePresent(unsigned long);

static void read_variable(const char *name, char value[TEXT_CAPACITY]) {
    unsigned long length = GetEnvironmentVariableA(name, value, TEXT_CAPACITY);
    value[length < TEXT_CAPACITY ? length : 0] = 0;
}

static Function find_in(void *library, const char *name) { return GetProcAddress(library, name); }

/* The interpreter's DLL has another name in each version, so ask every loaded one. */
static Function find_in_python(const char *name) {
    void *modules[256];
    unsigned long bytes = 0;
    Function found = NULL;
    K32EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &bytes);
    for (size_t i = 0; !found && i < bytes / sizeof *modules && i < 256; i++) found = find_in(modules[i], name);
    return found;
}

static void *open_sibling(const char *file, int flags, char why[TEXT_CAPACITY]) {
    enum { BY_ADDRESS = 6, UTF8 = 65001, OWN_FOLDER_AND_DEFAULTS = 0x1100, ONE_LINE_FROM_SYSTEM = 0x12FF };
    wchar_t path[PATH_CAPACITY];
    void *self = NULL, *library = NULL;
    (void)flags;
    GetModuleHandleExW(BY_ADDRESS, (const void *)(size_t)open_sibling, &self);
    int end = (int)GetModuleFileNameW(self, path, PATH_CAPACITY);
    while (end && path[end - 1] != '\\' && path[end - 1] != '/') end--;
    if (end && MultiByteToWideChar(UTF8, 0, file, -1, path + end, PATH_CAPACITY - end))
        library = LoadLibraryExW(path, NULL, OWN_FOLDER_AND_DEFAULTS);
    if (!library) FormatMessageA(ONE_LINE_FROM_SYSTEM, NULL, GetLastError(), 0, why, TEXT_CAPACITY, NULL);
    return library;
}

#else /* --------------------------------------------------------------------------------------- */

#define EXPORT __attribute__((visibility("default")))
typedef struct {
    const char *file;
    void *base, *symbol_name, *symbol;
} Dl_info;
char *getenv(const char *);
void *dlopen(const char *, int), *dlsym(void *, const char *);
char *dlerror(void);
int dladdr(const void *, Dl_info *);
unsigned long getauxval(unsigned long);
int prctl(int, ...), sysctlbyname(const char *, void *, size_t *, void *, size_t);
long syscall(long, ...);

static void read_variable(const char *name, char value[TEXT_CAPACITY]) {
    const char *found = getenv(name);
    *value = 0;
    if (found) append(value, TEXT_CAPACITY, found, ALL);
}

static Function find_in(void *library, const char *name) { return (Function)dlsym(library, name); }

static Function find_in_python(const char *name) {
#ifdef __linux__
    return find_in(NULL, name); /* RTLD_DEFAULT */
#else
    return find_in((void *)-2, name);
#endif
}

static void *open_sibling(const char *file, int flags, char why[TEXT_CAPACITY]) {
    char path[PATH_CAPACITY] = "";
    Dl_info self = {"", NULL, NULL, NULL};
    size_t folder = 0;
    dladdr((const void *)open_sibling, &self);
    for (size_t i = 0; self.file[i]; i++)
        if (self.file[i] == '/') folder = i + 1;
    append(path, sizeof path, folder ? self.file : "./", folder ? folder : ALL);
    append(path, sizeof path, file, ALL);
    void *library = dlopen(path, flags);
    if (!library) append(why, TEXT_CAPACITY, dlerror(), ALL);
    return library;
}

#endif /* -------------------------------------------------------------------------------------- */

#ifdef IS_X86

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
static void raw_cpuid(unsigned leaf, unsigned subleaf, unsigned r[4]) { __cpuidex((int *)r, leaf, subleaf); }
static unsigned long long raw_xgetbv(void) { return _xgetbv(0); }
#else
static void raw_cpuid(unsigned leaf, unsigned subleaf, unsigned r[4]) {
    __asm__ volatile("cpuid" : "=a"(r[0]), "=b"(r[1]), "=c"(r[2]), "=d"(r[3]) : "a"(leaf), "c"(subleaf));
}
static unsigned long long raw_xgetbv(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (unsigned long long)high << 32 | low;
}
#endif

/* A virtual machine takes tens of microseconds for each CPUID, so answers are kept. */
typedef struct {
    int count;
    struct {
        unsigned leaf, subleaf, r[4];
    } kept[16];
} Answers;

static unsigned ask_cpuid(Answers *answers, unsigned leaf, unsigned subleaf, unsigned index) {
    int at = 0;
    while (at < answers->count && (answers->kept[at].leaf != leaf || answers->kept[at].subleaf != subleaf)) at++;
    if (at == answers->count) {
        at = answers->count < 16 ? answers->count++ : 15;
        answers->kept[at].leaf = leaf;
        answers->kept[at].subleaf = subleaf;
        raw_cpuid(leaf, subleaf, answers->kept[at].r);
    }
    return answers->kept[at].r[index];
}

/* Zero for a leaf past the highest, where the CPU would repeat another leaf's answer. */
static unsigned read_cpuid(Answers *answers, unsigned leaf, unsigned subleaf, unsigned index) {
    unsigned first = leaf & 0x80000000u, highest = ask_cpuid(answers, first, 0, 0);
    if (leaf > highest || highest - first > 0xFFFF) return 0;
    if (subleaf && leaf == 7 && subleaf > ask_cpuid(answers, leaf, 0, 0)) return 0;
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
    enum { OSXSAVE = 1 << 27 };
    if (read_cpuid(answers, 1, 0, 2) & OSXSAVE) state = raw_xgetbv();
#ifdef __APPLE__
    /* macOS enables these three at a thread's first use of them. */
    if (state && read_sysctl("hw.optional.avx512f", 0)) state |= 0xE0;
#endif
#endif
    (void)answers;
    return state;
}

/* Linux kills a process that touches the tile registers without having asked for them. */
static int may_use_state(unsigned long long state) {
#if defined(__linux__) && defined(__x86_64__)
    enum { ARCH_PRCTL = 158, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    if (state >> TILE_DATA & 1) return !syscall(ARCH_PRCTL, (long)REQUEST_PERMISSION, (long)TILE_DATA);
#endif
    (void)state;
    return 1;
}

static unsigned vector_bits(void) {
#if defined(__linux__) && defined(__aarch64__)
    enum { GET_VECTOR_LENGTH = 51 };
    int answer = prctl(GET_VECTOR_LENGTH, 0L, 0L, 0L, 0L);
    if (answer > 0) return 8u * (answer & 0xFFFF);
#endif
    return 0;
}
