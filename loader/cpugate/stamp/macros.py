"""The macros that a stamp holds, and the meaning of those that no feature table claims."""

from __future__ import annotations

from cpugate.cpu.features import feature_table

TF_VERSION_RECORD = "TF_PLAT_STR_VERSION"  # it begins the table of each translation unit
TF_VERSION = (1, 0)
OWN_VERSION_RECORD = "CPUGATE_STAMP_VERSION"
OWN_VERSION = (1, 1)
GUARDED_RECORD = "CPUGATE_GUARDED"
NEEDS_RECORD = "CPUGATE_NEEDS"  # features that the compiler has no macro for, as in "mops+cssc"

# TensorFlow's platform strings 1.0, in their order and with their mistakes.
_TF_ARM = """
    __ARM_ARCH __ARM_FEATURE_CLZ __ARM_FEATURE_CRC32 __ARM_FEATURE_CRC32 __ARM_FEATURE_CRYPTO
    __ARM_FEATURE_DIRECTED_ROUNDING __ARM_FEATURE_DSP __ARM_FEATURE_FMA __ARM_FEATURE_IDIV
    __ARM_FEATURE_LDREX __ARM_FEATURE_NUMERIC_MAXMIN __ARM_FEATURE_QBIT __ARM_FEATURE_QRDMX
    __ARM_FEATURE_SAT __ARM_FEATURE_SIMD32 __ARM_FEATURE_UNALIGNED __ARM_FP __ARM_NEON_FP
    __ARM_NEON__ __ARM_WMMX __IWMMXT2__ __IWMMXT__ __VFP_FP__
"""
_TF_LISTS = {
    "x86": """
        _M_IX86_FP _NO_PREFETCHW __3dNOW_A__ __3dNOW__ __ABM__ __ADX__ __AES__ __AVX2__
        __AVX512BW__ __AVX512CD__ __AVX512DQ__ __AVX512ER__ __AVX512F__ __AVX512IFMA__ __AVX512PF__
        __AVX512VBMI__ __AVX512VL__ __AVX__ __BMI2__ __BMI__ __CLFLUSHOPT__ __CLZERO__ __F16C__
        __FMA4__ __FMA__ __FP_FAST_FMA __FP_FAST_FMAF __FSGSBASE__ __FXSR__ __LWP__ __LZCNT__
        __MMX__ __MWAITX__ __PCLMUL__ __PKU__ __POPCNT__ __PRFCHW__ __RDRND__ __RDSEED__ __RTM__
        __SHA__ __SSE2_MATH__ __SSE2__ __SSE_MATH__ __SSE__ __SSE3__ __SSE4A__ __SSE4_1__
        __SSE4_2__ __SSSE3__ __TBM__ __XOP__ __XSAVEC__ __XSAVEOPT__ __XSAVES__ __XSAVE__
    """,
    "power": """
        _SOFT_DOUBLE _SOFT_FLOAT __ALTIVEC__ __APPLE_ALTIVEC__ __CRYPTO__ __FLOAT128_HARDWARE__
        __FLOAT128_TYPE__ __FP_FAST_FMA __FP_FAST_FMAF __HTM__ __NO_FPRS__ __NO_LWSYNC__
        __POWER8_VECTOR__ __POWER9_VECTOR__ __PPC405__ __QUAD_MEMORY_ATOMIC__ __RECIPF__
        __RECIP_PRECISION__ __RECIP__ __RSQRTEF__ __RSQRTE__ __TM_FENCE__ __UPPER_REGS_DF__
        __UPPER_REGS_SF__ __VEC__ __VSX__
    """,
    "aarch64": _TF_ARM,
    "arm": _TF_ARM,
    "generic": """
        TARGET_IPHONE_SIMULATOR TARGET_OS_IOS TARGET_OS_IPHONE _MSC_VER _M_ARM _M_ARM64
        _M_ARM_ARMV7VE _M_ARM_FP _M_IX86 _M_X64 _WIN32 _WIN64 __ANDROID__ __APPLE__ __BYTE_ORDER__
        __CYGWIN__ __FreeBSD__ __LITTLE_ENDIAN__ __NetBSD__ __OpenBSD__ ____MSYS__ __aarch64__
        __alpha__ __arm__ __i386__ __i686__ __ia64__ __linux__ __mips32__ __mips64__ __powerpc64__
        __powerpc__ __riscv___ __s390x__ __sparc64__ __sparc__ __x86_64__
    """,
}

# Macros whose value decides; `reading` has the rules.
NUMBERS = {
    "x86": "_M_IX86_FP",
    "aarch64": "__ARM_ARCH __ARM_FEATURE_RCPC __ARM_FEATURE_SVE_BITS",
    "arm": "__ARM_ARCH __ARM_FP",
    "generic": f"__BYTE_ORDER__ {NEEDS_RECORD}",
}

ISA_MACROS = {
    "x86": "__x86_64__ __i386__ _M_X64 _M_IX86",
    "aarch64": "__aarch64__ _M_ARM64",
    "arm": "__arm__ _M_ARM",
    "power": "__powerpc64__ __powerpc__",
    "s390": "__s390x__ __s390__",
    "riscv": "__riscv___ __riscv",
    "mips": "__mips32__ __mips64__ __mips__",
    "loongarch": "__loongarch__",
    "sparc": "__sparc64__ __sparc__",
    "alpha": "__alpha__",
    "ia64": "__ia64__",
}

# The first that is defined, and not as 0, names the system.
SYSTEM_MACROS = {
    "__ANDROID__": "android",
    "__linux__": "linux",
    "__CYGWIN__": "cygwin",
    "_WIN32": "windows",
    "TARGET_OS_IPHONE": "ios",
    "__APPLE__": "macos",
    "__FreeBSD__": "freebsd",
    "__NetBSD__": "netbsd",
    "__OpenBSD__": "openbsd",
}

# Written, but never a need. Each describes the compiler, repeats another macro, is a hint that
# old CPUs ignore, or comes with -march=CPU although no compiler emits it for ordinary code and
# virtual machines often hide it.
_ARM_INFORMATION = """
    __ARM_FEATURE_CLZ __ARM_FEATURE_LDREX __ARM_FEATURE_QBIT __ARM_FEATURE_SAT
    __ARM_FEATURE_UNALIGNED __ARM_NEON_FP __VFP_FP__
"""
INFORMATION = {
    "x86": """
        _NO_PREFETCHW __FP_FAST_FMA __FP_FAST_FMAF __SSE2_MATH__ __SSE_MATH__ __EVEX256__
        __EVEX512__ __AVX10_1__ __PRFCHW__ __PREFETCHI__ __PREFETCHWT1__ __CLDEMOTE__ __CLZERO__
        __ENQCMD__ __FSGSBASE__ __HRESET__ __INVPCID__ __KL__ __LWP__ __MWAITX__ __PCONFIG__ __PKU__
        __PTWRITE__ __RDPRU__ __SGX__ __SHSTK__ __TSXLDTRK__ __UINTR__ __USERMSR__ __WAITPKG__
        __WBNOINVD__ __WIDEKL__ __XSAVEC__ __XSAVEOPT__ __XSAVES__ __USER_MSR__ __AVX10_1_512__
        __AMX_TRANSPOSE__
    """,
    "power": """
        _SOFT_DOUBLE _SOFT_FLOAT __APPLE_ALTIVEC__ __FLOAT128_TYPE__ __FP_FAST_FMA __FP_FAST_FMAF
        __HTM__ __NO_FPRS__ __NO_LWSYNC__ __RECIPF__ __RECIP_PRECISION__ __RECIP__ __RSQRTEF__
        __RSQRTE__ __TM_FENCE__ __UPPER_REGS_DF__ __UPPER_REGS_SF__
    """,
    "aarch64": f"""{_ARM_INFORMATION}
        __ARM_FP __ARM_FEATURE_DIRECTED_ROUNDING __ARM_FEATURE_DSP __ARM_FEATURE_FMA
        __ARM_FEATURE_IDIV __ARM_FEATURE_NUMERIC_MAXMIN __ARM_FEATURE_SIMD32 __ARM_WMMX
        __IWMMXT2__ __IWMMXT__ __ARM_FEATURE_BTI __ARM_FEATURE_LS64 __ARM_FEATURE_MEMORY_TAGGING
        __ARM_FEATURE_PAC_DEFAULT __ARM_FEATURE_PAUTH __ARM_FEATURE_RNG __ARM_FEATURE_TME
        __ARM_FEATURE_GCS __ARM_FEATURE_PAUTH_LR __ARM_FEATURE_SYSREG128
    """,
    "arm": f"{_ARM_INFORMATION} __ARM_PCS_VFP",
    "generic": """
        TARGET_IPHONE_SIMULATOR TARGET_OS_IOS _M_ARM_ARMV7VE _M_ARM_FP _WIN64 __LITTLE_ENDIAN__
        ____MSYS__ _MSC_VER __clang__ __i686__
    """,
}

# MSVC's /arch lets it emit more than it defines macros for.
MSVC_IMPLIES = {
    "__SSE4_2__": "popcnt",
    "__AVX__": "popcnt",
    "__AVX2__": "fma bmi1 bmi2 abm movbe f16c",
    "__AVX512F__": "avx512bw avx512cd avx512dq avx512vl",
}

# Needs that show only in several macros together: the feature, the macros that are all defined,
# and one that is not.
TOGETHER = {
    "aarch64": (
        # With both macros set, compilers emit RETAA, which older CPUs reject.
        ("paca", "__ARM_FEATURE_PAUTH __ARM_FEATURE_PAC_DEFAULT", ""),
        # From ARMv8.4 on they emit STLUR and LDAPUR. Its marks are ARMv8.3's and the dot product.
        # GCC 12 has no macro for RCPC, and clang's tsv110 has the other two without it.
        ("ilrcpc", "__ARM_FEATURE_JCVT __ARM_FEATURE_DOTPROD __ARM_FEATURE_RCPC", ""),
        ("ilrcpc", "__ARM_FEATURE_JCVT __ARM_FEATURE_DOTPROD", "__clang__"),
    )
}

# Ignore each of these macros when the other is defined too: up to GCC 12,
# -march=sapphirerapids claims VP2INTERSECT, which that CPU lacks.
SPURIOUS_MACROS = {"__AVX512VP2INTERSECT__": "__AMX_TILE__"}


def tensorflow_list(isa: str) -> list[str]:
    return _TF_LISTS.get(isa, "").split()


def own_list(isa: str) -> list[str]:
    """What we write for `isa`, or for "generic", after TensorFlow's lists."""
    names = set(NUMBERS.get(isa, "").split())
    names.update(INFORMATION.get(isa, "").split())
    for row in feature_table(isa).rows.values():
        names.update(row.macros.split())
    if isa == "generic":
        names.update(SYSTEM_MACROS)
        for isa_macros in ISA_MACROS.values():
            names.update(isa_macros.split())
    return sorted(names.difference(tensorflow_list(isa), tensorflow_list("generic")))


def known_macros(isa: str) -> set[str]:
    """The name of every record that a table of `isa` may have."""
    names = {TF_VERSION_RECORD, OWN_VERSION_RECORD, GUARDED_RECORD}
    for kind in (isa, "generic"):
        names.update(tensorflow_list(kind), own_list(kind))
    return names
