/* A program's chooser on Linux links no C library, so that it suits glibc and musl of any age, and
 * starts at once. These are the parts of one that it needs, by the psABIs' system calls. */

#ifdef __x86_64__
enum {
    SYS_WRITE = 1,
    SYS_EXECVE = 59,
    SYS_PRCTL = 157,
    SYS_EXIT_GROUP = 231,
    SYS_READLINKAT = 267,
    SYS_FACCESSAT = 269
};
__asm__(".text\n"
        ".globl _start, syscall\n"
        "_start:  mov %rsp, %rdi\n"
        "         call cpugate_start\n"
        "syscall: mov %rdi, %rax\n"
        "         mov %rsi, %rdi\n"
        "         mov %rdx, %rsi\n"
        "         mov %rcx, %rdx\n"
        "         mov %r8, %r10\n"
        "         syscall\n"
        "         ret\n");
#else
enum {
    SYS_FACCESSAT = 48,
    SYS_WRITE = 64,
    SYS_READLINKAT = 78,
    SYS_EXIT_GROUP = 94,
    SYS_PRCTL = 167,
    SYS_EXECVE = 221
};
__asm__(".text\n"
        ".globl _start, syscall\n"
        "_start:  mov x0, sp\n"
        "         bl cpugate_start\n"
        "syscall: mov x8, x0\n"
        "         mov x0, x1\n"
        "         mov x1, x2\n"
        "         mov x2, x3\n"
        "         mov x3, x4\n"
        "         svc 0\n"
        "         ret\n");
#endif

#define AT_FDCWD (-100L)
#define AT_EXECFN 31
#define ENOENT 2

static char **environment;

int main(int count, char **arguments);

/* The kernel's stack has the count, then the arguments, the environment and the auxiliary vector.
 */
__attribute__((used)) void cpugate_start(long *stack) {
    char **arguments = (char **)(stack + 1);
    environment = arguments + stack[0] + 1;
    _exit(main((int)stack[0], arguments));
}

char *getenv(const char *name) {
    size_t length = length_until(name, "");
    for (char **entry = environment; *entry; entry++) {
        if (starts_with(*entry, name) && (*entry)[length] == '=') {
            return *entry + length + 1;
        }
    }
    return NULL;
}

unsigned long getauxval(unsigned long type) {
    char **end = environment;
    while (*end) {
        end++;
    }
    for (unsigned long *entry = (unsigned long *)(end + 1); entry[0]; entry += 2) {
        if (entry[0] == type) {
            return entry[1];
        }
    }
    return 0;
}

int prctl(int option, ...) {
    return (int)syscall(SYS_PRCTL, (long)option, 0L, 0L, 0L);
}

long write(int descriptor, const void *data, size_t size) {
    return syscall(SYS_WRITE, (long)descriptor, data, size);
}

int access(const char *path, int mode) {
    return (int)syscall(SYS_FACCESSAT, AT_FDCWD, path, (long)mode);
}

void _exit(int status) {
    for (;;) {
        syscall(SYS_EXIT_GROUP, (long)status);
    }
}

/* Compilers call these two for plain C. `volatile` keeps them from calling themselves. */
void *memset(void *destination, int byte, size_t size) {
    for (size_t i = 0; i < size; i++) {
        ((volatile char *)destination)[i] = (char)byte;
    }
    return destination;
}

void *memcpy(void *destination, const void *source, size_t size) {
    for (size_t i = 0; i < size; i++) {
        ((volatile char *)destination)[i] = ((const char *)source)[i];
    }
    return destination;
}

/* Runs `file`, of the chooser's own folder, in place of this process. On failure, adds to `why`. */
static void become_sibling(const char *file, char **arguments, char why[TEXT_CAPACITY]) {
    char own[PATH_CAPACITY] = "";
    char path[PATH_CAPACITY];
    /* This follows a link to the chooser. Without /proc, the path that was run must do. */
    if (syscall(SYS_READLINKAT, AT_FDCWD, "/proc/self/exe", own, sizeof own - 1) < 0) {
        append(own, sizeof own, (const char *)getauxval(AT_EXECFN), ALL);
    }
    path_beside(own, file, path);
    long error = -syscall(SYS_EXECVE, path, arguments, environment);
    append(why, TEXT_CAPACITY, error == ENOENT ? "no such file" : "the system refuses it", ALL);
}
