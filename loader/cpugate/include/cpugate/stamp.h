/* Records the compiler's target macros in the object file, for cpugate to read before a load.
 *
 * Force it into every translation unit: cc $(cpugate flags) ...
 * Compile with -DCPUGATE_GUARDED a unit that the library calls only after its own CPU check.
 *
 * It includes no system header, so a source file's feature-test macros still come first. */
#if !defined(CPUGATE_STAMP_H) && !defined(__ASSEMBLER__) && !defined(__GFORTRAN__) &&              \
    !defined(RC_INVOKED)
#define CPUGATE_STAMP_H

#if defined(__GNUC__) || defined(__clang__)
#pragma GCC system_header /* a project's own warnings are not about this file */
#endif

#define CPUGATE_MAGIC_ "\0S\\s\":^p*L}"
#define CPUGATE_QUOTE_(x) #x
#define CPUGATE_TEXT_(x) CPUGATE_QUOTE_(x)

#include "stamp_macros.h"

/* clang-format off */
#define CPUGATE_TABLE_                                                        \
    CPUGATE_MAGIC_ CPUGATE_TF_VERSION_ CPUGATE_TF_FAMILY_ CPUGATE_TF_GENERIC_ \
    CPUGATE_MAGIC_ CPUGATE_OWN_VERSION_ CPUGATE_OWN_FAMILY_ CPUGATE_OWN_GENERIC_ \
    CPUGATE_R_CPUGATE_GUARDED
/* clang-format on */

#if defined(__ELF__)

/* Every ELF linker keeps notes under --gc-sections; `retain` would need GCC 11. */
static const struct {
    unsigned int name_size, table_size, type;
    char name[8];
    char table[(sizeof(CPUGATE_TABLE_) + 3) / 4 * 4];
} cpugate_stamp_
#if defined(__clang__)
    __attribute__((no_sanitize("address"))) /* padding would break the chain of notes */
#endif
    __attribute__((used, aligned(4), section(".note.cpugate"))) = {
        8, sizeof(CPUGATE_TABLE_), 0x43505547, "cpugate", CPUGATE_TABLE_};

#elif defined(__APPLE__)

/* On Mach-O, `used` also stops -dead_strip. */
static const char cpugate_stamp_[] __attribute__((used, section("__TEXT,__cpugate"))) =
    CPUGATE_TABLE_;

#elif defined(_MSC_VER) && !defined(__clang__)

/* MSVC keeps only what has a name to /include. Units of one /arch have equal tables, so the name
 * says the /arch, and the linker keeps one table of each. */
#if defined(__AVX10_VER__)
#define CPUGATE_ARCH_ __AVX10_VER__
#elif defined(__AVX512F__)
#define CPUGATE_ARCH_ avx512
#elif defined(__AVX2__)
#define CPUGATE_ARCH_ avx2
#elif defined(__AVX__)
#define CPUGATE_ARCH_ avx
#elif defined(__SSE4_2__)
#define CPUGATE_ARCH_ sse4
#elif defined(_M_IX86_FP)
#define CPUGATE_ARCH_ _M_IX86_FP
#elif defined(__ARM_ARCH)
#define CPUGATE_ARCH_ __ARM_ARCH
#else
#define CPUGATE_ARCH_ base
#endif
#define CPUGATE_PASTE_(a, b) a##b
#define CPUGATE_JOIN_(a, b) CPUGATE_PASTE_(a, b)
#ifdef CPUGATE_GUARDED
#define CPUGATE_SYMBOL_ CPUGATE_JOIN_(cpugate_guarded_stamp_, CPUGATE_ARCH_)
#else
#define CPUGATE_SYMBOL_ CPUGATE_JOIN_(cpugate_stamp_, CPUGATE_ARCH_)
#endif
#ifdef __cplusplus
extern "C"
#endif
    __declspec(selectany) char CPUGATE_SYMBOL_[] = CPUGATE_TABLE_;
#ifdef _M_IX86
#pragma comment(linker, "/include:_" CPUGATE_TEXT_(CPUGATE_SYMBOL_))
#else
#pragma comment(linker, "/include:" CPUGATE_TEXT_(CPUGATE_SYMBOL_))
#endif

#else

/* PE. /opt:ref drops only COMDAT sections, and GNU ld's --gc-sections keeps unwind data, which
 * is found through its own table, so that other bytes may lie between. */
static const char cpugate_stamp_[] __attribute__((used, aligned(4), section(".xdata$cpugate"))) =
    CPUGATE_TABLE_;

#endif
#endif
