"""What a file's imports do, as far as a check of the CPU can depend on it.

This picks a model for each by its name. The models are in the engine's models/imports.c.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence, Set

from cpugate.audit._engine import IMPORT_MODELS
from cpugate.audit.image import Import
from cpugate.formats.library import Library

# Names are matched whole, without their leading underscores. The first match counts.
_NAMES_BY_MODEL = {
    "never_returns": r"abort|stack_chk_fail|assert(_fail|_rtn|_perror_fail|2)|chk_fail|fortify_fail"
    r"|cxa_(re)?throw\w*|cxa_(bad_cast|bad_typeid|call_unexpected|call_terminate|pure_virtual)"
    r"|Unwind_Resume|CxxThrowException|ZN?St(3__1)?\d+(__throw_|terminate|rethrow_exception"
    r"|__glibcxx_assert_fail|__libcpp_verbose_abort).*|Py_FatalError\w*|napi_fatal_error"
    r"|invalid_parameter_noinfo_noreturn|invoke_watson|terminate|amsg_exit|\?_X\w+@std@@.*"
    r"|gfortran_(runtime_error|os_error|stop_|error_stop)\w*"
    r"|exit|Exit|quick_exit|(sig)?longjmp(_chk)?|Exit(Process|Thread)"
    r"|pthread_exit|v?errx?",
    "getenv": r"(secure_)?getenv|wgetenv|GetEnvironmentVariable[AW]",
    "getauxval": r"getauxval",
    "elf_aux_info": r"elf_aux_info",
    "sysctlbyname": r"sysctlbyname",
    "processor_feature": r"IsProcessorFeaturePresent",
    "tells_of_cpu": r"sysctl|GetEnabledXStateFeatures|x86_get_cpu\w+|rtld_global_ro"
    r"|get_cpu_capabilities",
    "sysconf": r"sysconf",
    "getpagesize": r"getpagesize",
    "once": r"pthread_once|call_once",
    "windows_once": r"InitOnceExecuteOnce",
    "guard_acquire": r"cxa_guard_acquire",
    "guard_release": r"cxa_guard_release",
    "no_effect": r"cxa_guard_abort|pthread_(mutex|rwlock|spin)_(rd|wr|un)?lock|free"
    r"|Zd[la]Pvm?|gmon_start__|cxa_finalize"
    r"|(Enter|Leave)CriticalSection|sig(empty|fill|add|del)set|sigprocmask",
    "atexit": r"(cxa_|cxa_thread_)?atexit(_impl)?",
    "pthread_create": r"pthread_create",
    "pthread_join": r"pthread_join",
    "openmp_region": r"GOMP_parallel(_start|_sections|_reductions|_loop\w*)?",
    "signal": r"sigaction|(sysv_|bsd_)?signal",
    "setjmp": r"(sig|intrinsic_)?setjmp(ex)?",
    "memset": r"memset(_chk)?",
    "memcpy": r"mem(cpy|move)(_chk)?",
    "memcmp": r"memcmp|bcmp",
    "strcmp": r"strcmp",
    "strncmp": r"strncmp",
    "matches_name": r"strn?(case|i)cmp|str(case)?str"
    r"|ZNKS(s|t\w+basic_string\w+EE)(7compare|4find)E\w+",
    "get_specific": r"pthread_getspecific|TlsGetValue",
    "set_specific": r"pthread_setspecific|TlsSetValue",
    "malloc": r"[mc]alloc|Zn[wa][my]|PyMem_(Raw)?[MC]alloc",
    "start_main": r"libc_start_main",
    "define_module": r"PyModuleDef_Init",
    "register_functions": r"PyModule_(Create2|AddFunctions|AddType|FromDefAndSpec2)"
    r"|PyC(Function|Method)_New\w*"
    r"|PyType_(Ready|From\w+)|napi_(module_register|create_function|define_(class|properties))",
    "may_fail": r"Py(?!Err_)[A-Z_]\w+|realloc",
    "plain": r"Py\w+|napi_\w+|node_api_\w+|\w*(sched_|cpuclock)\w+",
}
_MODEL_PATTERN = re.compile(
    "|".join(f"(?P<{model}>{names})" for model, names in _NAMES_BY_MODEL.items())
)
_MODEL_NUMBERS = {model: number for number, model in enumerate(IMPORT_MODELS)}
FOREIGN = "foreign"
REPLIES = "replies"
ASKING = ("getauxval", "elf_aux_info", "sysctlbyname", "processor_feature", "tells_of_cpu", REPLIES)
# The C and C++ runtimes, and the operating system.
_SYSTEM = re.compile(
    r"(ld-|libc\.musl|api-ms-|vcruntime|msvc[rp]|python\d).*|(ucrtbase|kernel32|ntdll)\.dll"
    r"|lib(c|m|dl|rt|util|pthread|gcc_s\w*|stdc\+\+|c\+\+\w*|system|python[\d.]+\w?)([.-].*)?"
)
# A result of another library is never taken for more than "may be a check" where it is tested. A
# name like these also makes whatever it is stored in suspect.
_ABOUT_THE_CPU = re.compile(r"(?i)cpu|hwcap|simd|avx|sse[2-4]|neon")


def import_models(imports: Sequence[Import], library: Library, replying: Set[str]) -> list[str]:
    """The name of each import's model. For the names in `replying`, the results are known."""
    # An import that names no library is the system's only if it has nowhere else to come from.
    names_libraries = any(symbol.library for symbol in imports)
    may_be_foreign = names_libraries or not all(map(_is_system, library.linkage.needed))
    models = [
        REPLIES if symbol.name in replying else _model_of(symbol, may_be_foreign)
        for symbol in imports
    ]
    if library.arch == "x86_64":
        # There the auxiliary vector reports no feature that a CPU may lack.
        return ["plain" if model == "getauxval" else model for model in models]
    return models


def model_numbers(models: Sequence[str]) -> bytes:
    return bytes(_MODEL_NUMBERS[model] for model in models)


def _model_of(symbol: Import, may_be_foreign: bool) -> str:
    if match := _MODEL_PATTERN.fullmatch(symbol.name.lstrip("_")):
        return str(match.lastgroup)
    if _ABOUT_THE_CPU.search(symbol.name):  # also the system's, such as libgcc_s's `__cpu_model`
        return "tells_of_cpu"
    if symbol.library and _is_system(symbol.library):
        return "plain"
    return FOREIGN if may_be_foreign else "plain"


def _is_system(library: str) -> bool:
    return bool(_SYSTEM.fullmatch(os.path.basename(library).lower()))
