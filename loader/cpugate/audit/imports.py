"""What a file's imports do, as far as a check of the CPU can depend on it. imports.c acts on it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from enum import IntEnum, auto

from cpugate.audit.image import Import


class Kind(IntEnum):
    """The engine's ImportKind."""

    PLAIN = 0  # the system's; its result has nothing to do with the CPU
    FOREIGN = auto()  # another library's; its result may be a check
    TELLS = auto()  # of the CPU, in a way that is not modelled
    FAILS = auto()
    EXITS = auto()
    MAY_FAIL = auto()  # NULL or a negative number means failure
    REGISTERS = auto()  # makes entry points of the functions and tables that it is given
    DEFINES_MODULE = auto()
    GETENV = auto()
    GETAUXVAL = auto()
    AUX_INFO = auto()
    SYSCTL = auto()
    PROCESSOR_FEATURE = auto()
    ONCE = auto()
    WINDOWS_ONCE = auto()
    GUARD = auto()
    NO_EFFECT = auto()
    AT_EXIT = auto()
    SIGNAL = auto()
    SETJMP = auto()
    MEMSET = auto()
    MEMCPY = auto()
    MEMCMP = auto()
    STRCMP = auto()
    STRNCMP = auto()
    ALLOCATES = auto()
    STARTS_MAIN = auto()


# Names are matched whole, without their leading underscores. The first match counts.
_NAMES = {
    Kind.FAILS: r"abort|stack_chk_fail|assert(_fail|_rtn|_perror_fail|2)|chk_fail|fortify_fail"
    r"|cxa_(re)?throw\w*|cxa_(bad_cast|bad_typeid|call_unexpected|call_terminate|pure_virtual)"
    r"|Unwind_Resume|CxxThrowException|ZN?St(3__1)?\d+(__throw_|terminate|rethrow_exception"
    r"|__glibcxx_assert_fail|__libcpp_verbose_abort).*|Py_FatalError\w*|napi_fatal_error"
    r"|invalid_parameter_noinfo_noreturn|invoke_watson|terminate|amsg_exit|\?_X\w+@std@@.*"
    r"|gfortran_(runtime_error|os_error|stop_|error_stop)\w*",
    Kind.EXITS: r"exit|Exit|quick_exit|(sig)?longjmp(_chk)?|Exit(Process|Thread)"
    r"|pthread_exit|v?errx?",
    Kind.GETENV: r"(secure_)?getenv|wgetenv|GetEnvironmentVariable[AW]",
    Kind.GETAUXVAL: r"getauxval",
    Kind.AUX_INFO: r"elf_aux_info",
    Kind.SYSCTL: r"sysctlbyname",
    Kind.PROCESSOR_FEATURE: r"IsProcessorFeaturePresent",
    Kind.TELLS: r"sysctl|GetEnabledXStateFeatures|x86_get_cpu\w+|rtld_global_ro"
    r"|get_cpu_capabilities",
    Kind.ONCE: r"pthread_once|call_once",
    Kind.WINDOWS_ONCE: r"InitOnceExecuteOnce",
    Kind.GUARD: r"cxa_guard_acquire",
    Kind.NO_EFFECT: r"cxa_guard_(release|abort)|pthread_(mutex|rwlock|spin)_(rd|wr|un)?lock|free"
    r"|Zd[la]Pvm?|gmon_start__|cxa_finalize|(Enter|Leave)CriticalSection|sig(empty|fill|add|del)set|sigprocmask",
    Kind.AT_EXIT: r"(cxa_|cxa_thread_)?atexit(_impl)?",
    Kind.SIGNAL: r"sigaction|(sysv_|bsd_)?signal",
    Kind.SETJMP: r"(sig|intrinsic_)?setjmp(ex)?",
    Kind.MEMSET: r"memset(_chk)?",
    Kind.MEMCPY: r"mem(cpy|move)(_chk)?",
    Kind.MEMCMP: r"memcmp|bcmp",
    Kind.STRCMP: r"strcmp",
    Kind.STRNCMP: r"strncmp",
    Kind.ALLOCATES: r"[mc]alloc|Zn[wa][my]|PyMem_(Raw)?[MC]alloc",
    Kind.STARTS_MAIN: r"libc_start_main",
    Kind.DEFINES_MODULE: r"PyModuleDef_Init",
    Kind.REGISTERS: r"PyModule_(Create2|AddFunctions|AddType|FromDefAndSpec2)"
    r"|PyC(Function|Method)_New\w*"
    r"|PyType_(Ready|From\w+)|napi_(module_register|create_function|define_(class|properties))",
    Kind.MAY_FAIL: r"Py(?!Err_)[A-Z_]\w+|realloc",
    Kind.PLAIN: r"Py\w+|napi_\w+|node_api_\w+|\w*(sched_|cpuclock)\w+",
}
_KINDS = re.compile("|".join(f"(?P<{kind.name}>{names})" for kind, names in _NAMES.items()))
# The C and C++ runtimes, and the operating system.
_SYSTEM = re.compile(
    r"(ld-|libc\.musl|api-ms-|vcruntime|msvc[rp]|python\d).*|(ucrtbase|kernel32|ntdll)\.dll"
    r"|lib(c|m|dl|rt|util|pthread|gcc_s\w*|stdc\+\+|c\+\+\w*|system|python[\d.]+\w?)([.-].*)?"
)
# A result of another library is never taken for more than "may be a check" where it is tested. A
# name like these also makes whatever it is stored in suspect.
_ABOUT_THE_CPU = re.compile(r"(?i)cpu|hwcap|simd|avx|sse[2-4]|neon")


def import_kinds(imports: Sequence[Import], needed: Sequence[str]) -> bytes:
    # An import that names no library is the system's only if it has nowhere else to come from.
    has_others = any(each.library for each in imports) or not all(map(_is_system, needed))

    def kind(name: str, library: str) -> Kind:
        if match := _KINDS.fullmatch(name.lstrip("_")):
            return Kind[str(match.lastgroup)]
        if _ABOUT_THE_CPU.search(name):  # also the system's, such as libgcc_s's `__cpu_model`
            return Kind.TELLS
        if library and _is_system(library):
            return Kind.PLAIN
        return Kind.FOREIGN if has_others else Kind.PLAIN

    return bytes(kind(*each) for each in imports)


def _is_system(library: str) -> bool:
    return bool(_SYSTEM.fullmatch(os.path.basename(library).lower()))
