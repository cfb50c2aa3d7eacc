/* The CPU's and the kernel's raw answers. Python decodes them. A primitive that this platform
 * lacks answers zero. */
#include "native.h"

#if defined(__x86_64__) || defined(__i386__) || defined(_M_X64) || defined(_M_IX86)
#define X86 1
#define ISA "x86"
#elif defined(__aarch64__) || defined(_M_ARM64)
#define ISA "aarch64"
#elif defined(__arm__) || defined(_M_ARM)
#define ISA "arm"
#elif defined(__powerpc__) || defined(__ppc__)
#define ISA "power"
#elif defined(__s390__)
#define ISA "s390"
#elif defined(__riscv)
#define ISA "riscv"
#elif defined(__mips__)
#define ISA "mips"
#elif defined(__loongarch__)
#define ISA "loongarch"
#elif defined(__sparc__)
#define ISA "sparc"
#elif defined(__alpha__)
#define ISA "alpha"
#elif defined(__ia64__)
#define ISA "ia64"
#else
#define ISA "unknown"
#endif

#if defined(__ARM_PCS_VFP)
#define FLOAT_ABI "hard"
#elif defined(__arm__)
#define FLOAT_ABI "soft"
#else
#define FLOAT_ABI ""
#endif

#if defined(X86) && defined(_MSC_VER)
#include <intrin.h>
#elif defined(X86)
#include <cpuid.h>
#endif
#if defined(_WIN32)
#include <windows.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

static PyObject *cpuid(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned leaf, subleaf;
    unsigned registers[4] = {0}; /* EAX, EBX, ECX, EDX */
    if (!PyArg_ParseTuple(args, "II", &leaf, &subleaf)) {
        return NULL;
    }
#if defined(X86) && defined(_MSC_VER)
    __cpuidex((int *)registers, (int)leaf, (int)subleaf);
#elif defined(X86)
    __cpuid_count(leaf, subleaf, registers[0], registers[1], registers[2], registers[3]);
#endif
    return Py_BuildValue("IIII", registers[0], registers[1], registers[2], registers[3]);
}

/* Faults unless CPUID reports OSXSAVE. */
static PyObject *xgetbv(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    unsigned long long state = 0;
#if defined(X86) && defined(_MSC_VER)
    state = _xgetbv(0);
#elif defined(X86)
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    state = (unsigned long long)high << 32 | low;
#endif
    return PyLong_FromUnsignedLongLong(state);
}

static PyObject *hwcaps(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
#ifdef __linux__
    enum {
        HWCAP3_KEY = 29
    }; /* AT_HWCAP3, which older C libraries don't name */
    const char *platform = (const char *)getauxval(AT_PLATFORM);
    return Py_BuildValue("kksk", getauxval(AT_HWCAP), getauxval(AT_HWCAP2),
                         platform ? platform : "", getauxval(HWCAP3_KEY));
#else
    return Py_BuildValue("iisi", 0, 0, "", 0);
#endif
}

static PyObject *sve_bits(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    long bits = 0;
#if defined(__linux__) && defined(__aarch64__)
    enum {
        GET_VECTOR_LENGTH = 51,
        LENGTH_MASK = 0xffff
    };
    int answer = prctl(GET_VECTOR_LENGTH, 0, 0, 0, 0);
    if (answer > 0) {
        bits = 8L * (answer & LENGTH_MASK);
    }
#endif
    return PyLong_FromLong(bits);
}

static PyObject *sysctl_number(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) {
        return NULL;
    }
#ifdef __APPLE__
    int value = 0;
    size_t size = sizeof value;
    if (sysctlbyname(name, &value, &size, NULL, 0) == 0) {
        return PyLong_FromLong(value);
    }
#endif
    Py_RETURN_NONE;
}

static PyObject *processor_feature(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned number;
    if (!PyArg_ParseTuple(args, "I", &number)) {
        return NULL;
    }
#ifdef _WIN32
    if (IsProcessorFeaturePresent(number)) {
        Py_RETURN_TRUE;
    }
#endif
    Py_RETURN_FALSE;
}

static PyObject *page_size(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
#ifdef _WIN32
    SYSTEM_INFO info;
    GetSystemInfo(&info);
    return PyLong_FromUnsignedLong(info.dwPageSize);
#else
    return PyLong_FromLong(sysconf(_SC_PAGESIZE));
#endif
}

/* Linux kills a process that touches the AMX tiles without having asked. */
static PyObject *request_amx(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
#if defined(__linux__) && defined(__x86_64__)
    enum {
        REQUEST_STATE_PERMISSION = 0x1023,
        TILE_DATA = 18
    };
    if (syscall(SYS_arch_prctl, REQUEST_STATE_PERMISSION, TILE_DATA)) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
#endif
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"cpuid", cpuid, METH_VARARGS, NULL},
    {"xgetbv", xgetbv, METH_NOARGS, NULL},
    {"hwcaps", hwcaps, METH_NOARGS, NULL},
    {"sve_bits", sve_bits, METH_NOARGS, NULL},
    {"sysctl", sysctl_number, METH_VARARGS, NULL},
    {"processor_feature", processor_feature, METH_VARARGS, NULL},
    {"page_size", page_size, METH_NOARGS, NULL},
    {"request_amx", request_amx, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

/* A 64-bit member is aligned to 4 bytes on i386, and to 8 on most others. */
struct alignment_probe {
    char byte;
    int64_t widest;
};

int add_hardware(PyObject *module) {
    return PyModule_AddFunctions(module, functions) ||
           PyModule_AddStringConstant(module, "ISA", ISA) ||
           PyModule_AddStringConstant(module, "FLOAT_ABI", FLOAT_ABI) ||
           PyModule_AddIntConstant(module, "POINTER_SIZE", sizeof(void *)) ||
           PyModule_AddIntConstant(module, "WIDEST_ALIGNMENT",
                                   offsetof(struct alignment_probe, widest));
}
