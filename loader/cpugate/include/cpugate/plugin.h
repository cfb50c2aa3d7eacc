/* The C interface of a cpugate plugin. A plugin links neither Python nor cpugate.
 *
 *     static int twice(cpugate_call *call) {
 *         call->result.f64 = 2 * call->arguments[0].f64;
 *         return CPUGATE_OK;
 *     }
 *     CPUGATE_PLUGIN(registry) {
 *         CPUGATE_OP(registry, "demo::twice(f64 x) -> f64", twice);
 *         return CPUGATE_OK;
 *     }
 *
 * Structs only grow at their ends. `size` says how much of one the loader has filled in. */
#ifndef CPUGATE_PLUGIN_H
#define CPUGATE_PLUGIN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "stamp.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Define it as 1 for a plugin that cpugate 0.1 and 0.2 load too. It then has only their forms. */
#ifndef CPUGATE_ABI_VERSION
#define CPUGATE_ABI_VERSION 2
#elif CPUGATE_ABI_VERSION != 1 && CPUGATE_ABI_VERSION != 2
#error "CPUGATE_ABI_VERSION is 1 or 2"
#endif

/* A loader of ABI 1 does not set these members, so a kernel that names one must not compile. */
#if CPUGATE_ABI_VERSION == 1
#define CPUGATE_SINCE_2_(member) member##_needs_abi_2
#else
#define CPUGATE_SINCE_2_(member) member
#endif

enum {
    CPUGATE_OK = 0,
    CPUGATE_DECLINED = 1, /* before writing anything: the next kernel gets the call */
    CPUGATE_FAILED = 2    /* see cpugate_fail */
};

/* Aligned for its element, and valid until the kernel returns. It is contiguous in C order, unless
 * the schema says `strided`. */
typedef struct cpugate_array {
    void *data;           /* to be written only if the schema says `mut`, or for a result */
    const int64_t *shape; /* `rank` extents; if it is `strided`, as many strides follow */
    int64_t length;       /* elements in all, not bytes */
    int32_t CPUGATE_SINCE_2_(rank);
} cpugate_array;

/* Of a `strided` array: the distance to the next element along each dimension, in elements. */
static inline const int64_t *cpugate_strides(cpugate_array array) {
    return array.shape + array.CPUGATE_SINCE_2_(rank);
}

/* `str`: UTF-8, with a zero after it. It may hold zeros too. */
typedef struct cpugate_text {
    char *data;     /* to be written only for a result */
    int64_t length; /* in bytes, without the final zero */
} cpugate_text;

/* `handle<Name>`: an object of the plugin's. It only ever reaches the build that made it. */
typedef struct cpugate_handle {
    void *object; /* as a result, not NULL */
    /* Of a result: called once, on any thread. If it is NULL, the result keeps the call's handles
     * alive, so it may be one of them, or a part of one. */
    void (*release)(void *object);
} cpugate_handle;

/* `^qi5`: the value starts `bit` bits above the lowest of the integer at `address`. */
typedef struct cpugate_bit_pointer {
    void *address;
    uintptr_t bit;
} cpugate_bit_pointer;

/* Use the member that the schema names. A quantised scalar is in its compute type's member, and
 * a packed one in its physical type's. */
typedef union cpugate_value {
    uint8_t u1, u8;
    int8_t i8;
    uint16_t u16, f16, bf16; /* f16 and bf16: the number's bits */
    int16_t i16;
    uint32_t u32;
    int32_t i32;
    uint64_t u64;
    int64_t i64;
    float f32;
    double f64;
    float c64[2]; /* the real part, then the imaginary */
    double c128[2];
    void *pointer; /* also a struct, which the loader owns */
    cpugate_bit_pointer bits;
    cpugate_array array;
    cpugate_text str;
    cpugate_handle handle;
    uint64_t reserved[4];
} cpugate_value;

typedef struct cpugate_call cpugate_call;
struct cpugate_call {
    uint32_t version, size;
    cpugate_value result; /* for an array or a struct, fill the memory the loader allocated */
    const cpugate_value *arguments;
    void *data;    /* what the kernel was registered with */
    char *message; /* the loader's buffer for cpugate_fail */
    size_t message_capacity;
    /* Since ABI 2. */
    cpugate_value *CPUGATE_SINCE_2_(results); /* one for each; a single one is `result` */
    int (*allocate)(cpugate_call *call, uint32_t index, uint32_t count, const int64_t *extents);
    uint64_t absent; /* bit i is set if argument i is None; its value is then all zeros */
};

/* May run on any thread, on several at once, and without the GIL. */
typedef int (*cpugate_kernel)(cpugate_call *call);

/* Release the GIL around every call, and not only around those with large arrays. */
#define CPUGATE_LONG_RUNNING 1u

typedef struct cpugate_registry cpugate_registry;
struct cpugate_registry {
    uint32_t version, size;
    /* Both strings are records of the stamp, magic included. Use CPUGATE_OP to call it. */
    void (*add)(cpugate_registry *registry, const char *abi, const char *record,
                cpugate_kernel kernel, void *data, uint32_t flags);
    char *message; /* why the entry point failed */
    size_t message_capacity;
    /* Since ABI 2. Use CPUGATE_DOC and the like, and cpugate_shared_state, to call these. */
    void (*note)(cpugate_registry *registry, const char *record);
    void *(*shared_state)(cpugate_registry *registry, const char *abi, size_t size,
                          int (*initialise)(cpugate_registry *registry, void *state));
};

#define CPUGATE_ASSERT_(name, condition) typedef char cpugate_layout_##name[(condition) ? 1 : -1]
CPUGATE_ASSERT_(array, offsetof(cpugate_array, length) == 2 * sizeof(void *));
CPUGATE_ASSERT_(value, sizeof(cpugate_value) == 32);
CPUGATE_ASSERT_(result, offsetof(cpugate_call, result) == 8);
CPUGATE_ASSERT_(arguments, offsetof(cpugate_call, arguments) == 40);
CPUGATE_ASSERT_(rank, offsetof(cpugate_array, CPUGATE_SINCE_2_(rank)) == 2 * sizeof(void *) + 8);
CPUGATE_ASSERT_(results,
                offsetof(cpugate_call, CPUGATE_SINCE_2_(results)) == 40 + 4 * sizeof(void *));
CPUGATE_ASSERT_(call, sizeof(cpugate_call) == 48 + 6 * sizeof(void *));
CPUGATE_ASSERT_(add, offsetof(cpugate_registry, add) == 8);
CPUGATE_ASSERT_(registry, sizeof(cpugate_registry) == 8 + 5 * sizeof(void *));

static inline int cpugate_leave_message_(char *buffer, size_t capacity, const char *text) {
    size_t i = 0;
    while (text && text[i] && i + 1 < capacity) {
        buffer[i] = text[i];
        i++;
    }
    buffer[i] = 0;
    return CPUGATE_FAILED;
}

/* `return cpugate_fail(call, "why")` in a kernel; with the registry, in the entry point. */
#define cpugate_fail(where, text)                                                                  \
    cpugate_leave_message_((where)->message, (where)->message_capacity, (text))

/* Whether the optional argument at `index` is not None. */
static inline int cpugate_is_given(const cpugate_call *call, uint32_t index) {
    return CPUGATE_ABI_VERSION == 1 || !((call->absent >> index) & 1);
}

/* Makes `call->results[index]`: an array, given an extent for each `*`, or a `str`, given its
 * length. Call it on the thread that the kernel was called on. Unless it returns CPUGATE_OK, the
 * call has failed. A result that is never allocated is empty. */
static inline int cpugate_allocate(cpugate_call *call, uint32_t index, uint32_t count,
                                   const int64_t *extents) {
    return call->allocate(call, index, count, extents);
}

/* A bfloat16 is the upper half of a float. */
static inline float cpugate_bf16_to_float(uint16_t bits) {
    uint32_t wide = bits;
    float number;
    wide <<= 16;
    memcpy(&number, &wide, sizeof number);
    return number;
}

/* Rounds to the nearest, and a tie to the even one. */
static inline uint16_t cpugate_float_to_bf16(float number) {
    uint32_t wide;
    memcpy(&wide, &number, sizeof wide);
    if ((wide & 0x7FFFFFFFu) > 0x7F800000u) {
        wide |= 0x00400000u; /* a NaN must keep a bit of its fraction */
    } else {
        wide += 0x7FFFu + ((wide >> 16) & 1u);
    }
    return (uint16_t)(wide >> 16);
}

#ifdef __cplusplus
}
#define CPUGATE_C_LINKAGE_ extern "C"
#else
#define CPUGATE_C_LINKAGE_
#endif

#ifdef _WIN32
#define CPUGATE_EXPORT_ CPUGATE_C_LINKAGE_ __declspec(dllexport)
#else
#define CPUGATE_EXPORT_ CPUGATE_C_LINKAGE_ __attribute__((visibility("default")))
#endif

#define CPUGATE_ABI_RECORD_ CPUGATE_MAGIC_ "CPUGATE_ABI=" CPUGATE_TEXT_(CPUGATE_ABI_VERSION)
#if CPUGATE_ABI_VERSION == 1
#define CPUGATE_RECORD_HEAD_(schema) CPUGATE_MAGIC_ "CPUGATE_OP=" schema "@"
#else
/* The "2:" keeps a loader of ABI 1 from taking overloads for a clash, and hiding the real cause. */
#define CPUGATE_RECORD_HEAD_(schema) CPUGATE_MAGIC_ "CPUGATE_OP=" schema "@2:"
#endif
#define CPUGATE_RECORD_TAIL_ "@" __FILE__ ":" CPUGATE_TEXT_(__LINE__)

/* The one entry point. Unless it returns CPUGATE_OK, none of its operators is registered. */
#define CPUGATE_PLUGIN(registry)                                                                   \
    CPUGATE_EXPORT_ int cpugate_register(cpugate_registry *registry);                              \
    CPUGATE_EXPORT_ int cpugate_register(cpugate_registry *registry)

/* The records are passed to the loader, so no linker can drop them. */
#define CPUGATE_REGISTER_(registry, schema, flags, kernel)                                         \
    do {                                                                                           \
        static const char cpugate_abi_[] = CPUGATE_ABI_RECORD_;                                    \
        static const char cpugate_record_[] = CPUGATE_RECORD_HEAD_(schema) CPUGATE_RECORD_TAIL_;   \
        (registry)->add((registry), cpugate_abi_, cpugate_record_, (kernel), NULL, (flags));       \
    } while (0)

/* `schema` is a string literal. */
#define CPUGATE_OP(registry, schema, ...) CPUGATE_REGISTER_(registry, schema, 0, __VA_ARGS__)
#define CPUGATE_LONG_OP(registry, schema, ...)                                                     \
    CPUGATE_REGISTER_(registry, schema, CPUGATE_LONG_RUNNING, __VA_ARGS__)

#if CPUGATE_ABI_VERSION >= 2

#define CPUGATE_NOTE_(registry, text)                                                              \
    do {                                                                                           \
        static const char cpugate_note_[] = CPUGATE_ABI_RECORD_ CPUGATE_MAGIC_ text;               \
        (registry)->note((registry), cpugate_note_);                                               \
    } while (0)

/* The docstring of the operator `name`, such as "demo::twice". Both are string literals. */
#define CPUGATE_DOC(registry, name, text) CPUGATE_NOTE_(registry, "CPUGATE_DOC=" name "@" text)

/* Some builds lack the operator `name` on purpose, so `cpugate check` does not ask for it. */
#define CPUGATE_OPTIONAL(registry, name) CPUGATE_NOTE_(registry, "CPUGATE_OPTIONAL=" name)

/* This plugin's `name` comes before that of other folders or packages, which get the calls that it
 * declines or has no build for. It has their schema, or some of their overloads. */
#define CPUGATE_OVERRIDE(registry, name) CPUGATE_NOTE_(registry, "CPUGATE_OVERRIDE=" name)

/* The one block of memory that all builds of this plugin share in a process; statics are each
 * build's own. It is aligned to 64 bytes, and never freed. The first build to ask gets it zeroed,
 * and `initialise`, unless NULL, runs on it. The result is NULL if that does not return CPUGATE_OK,
 * or if builds disagree on the size; the registration has then failed. */
static inline void *cpugate_shared_state(cpugate_registry *registry, size_t size,
                                         int (*initialise)(cpugate_registry *, void *state)) {
    return registry->shared_state(registry, CPUGATE_ABI_RECORD_, size, initialise);
}

#endif

#endif
