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

#include "stamp.h"

#ifdef __cplusplus
extern "C" {
#endif

#define CPUGATE_ABI_VERSION 1

enum {
    CPUGATE_OK = 0,
    CPUGATE_DECLINED = 1, /* before writing anything: the next kernel gets the call */
    CPUGATE_FAILED = 2    /* see cpugate_fail */
};

/* Contiguous in C order, aligned for its element, and valid until the kernel returns. */
typedef struct cpugate_array {
    void *data;           /* to be written only if the schema says `mut`, or for a result */
    const int64_t *shape; /* one extent for each dimension of the schema */
    int64_t length;       /* elements in all, not bytes */
} cpugate_array;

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
    uint16_t u16, f16; /* f16: IEEE half-precision bits */
    int16_t i16;
    uint32_t u32;
    int32_t i32;
    uint64_t u64;
    int64_t i64;
    float f32;
    double f64;
    void *pointer; /* also a struct, which the loader owns */
    cpugate_bit_pointer bits;
    cpugate_array array;
    uint64_t reserved[4];
} cpugate_value;

typedef struct cpugate_call {
    uint32_t version, size;
    cpugate_value result; /* for an array or a struct, fill the memory the loader allocated */
    const cpugate_value *arguments;
    void *data;    /* what the kernel was registered with */
    char *message; /* the loader's buffer for cpugate_fail */
    size_t message_capacity;
} cpugate_call;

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
};

#define CPUGATE_ASSERT_(name, condition) typedef char cpugate_layout_##name[(condition) ? 1 : -1]
CPUGATE_ASSERT_(array, offsetof(cpugate_array, length) == 2 * sizeof(void *));
CPUGATE_ASSERT_(value, sizeof(cpugate_value) == 32);
CPUGATE_ASSERT_(result, offsetof(cpugate_call, result) == 8);
CPUGATE_ASSERT_(arguments, offsetof(cpugate_call, arguments) == 40);
CPUGATE_ASSERT_(call, sizeof(cpugate_call) == 40 + 4 * sizeof(void *));
CPUGATE_ASSERT_(add, offsetof(cpugate_registry, add) == 8);
CPUGATE_ASSERT_(registry, sizeof(cpugate_registry) == 8 + 3 * sizeof(void *));

static inline int cpugate_leave_message_(char *buffer, size_t capacity, const char *text) {
    size_t i = 0;
    for (; text && text[i] && i + 1 < capacity; i++) buffer[i] = text[i];
    buffer[i] = 0;
    return CPUGATE_FAILED;
}

/* `return cpugate_fail(call, "why")` in a kernel; with the registry, in the entry point. */
#define cpugate_fail(where, text) \
    cpugate_leave_message_((where)->message, (where)->message_capacity, (text))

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
#define CPUGATE_RECORD_HEAD_(schema) CPUGATE_MAGIC_ "CPUGATE_OP=" schema "@"
#define CPUGATE_RECORD_TAIL_ "@" __FILE__ ":" CPUGATE_TEXT_(__LINE__)

/* The one entry point. Unless it returns CPUGATE_OK, none of its operators is registered. */
#define CPUGATE_PLUGIN(registry)                                      \
    CPUGATE_EXPORT_ int cpugate_register(cpugate_registry *registry); \
    CPUGATE_EXPORT_ int cpugate_register(cpugate_registry *registry)

/* The records are passed to the loader, so no linker can drop them. */
#define CPUGATE_REGISTER_(registry, schema, flags, kernel)                                       \
    do {                                                                                         \
        static const char cpugate_abi_[] = CPUGATE_ABI_RECORD_;                                  \
        static const char cpugate_record_[] = CPUGATE_RECORD_HEAD_(schema) CPUGATE_RECORD_TAIL_; \
        (registry)->add((registry), cpugate_abi_, cpugate_record_, (kernel), NULL, (flags));     \
    } while (0)

/* `schema` is a string literal. */
#define CPUGATE_OP(registry, schema, ...) CPUGATE_REGISTER_(registry, schema, 0, __VA_ARGS__)
#define CPUGATE_LONG_OP(registry, schema, ...) \
    CPUGATE_REGISTER_(registry, schema, CPUGATE_LONG_RUNNING, __VA_ARGS__)

#endif
