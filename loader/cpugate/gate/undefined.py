"""Symbols that a plugin uses and that nothing defines, so that it could never be opened. Pure.

The linker gives a version to each symbol that it finds in glibc or the C++ runtime. One without
a version must come from another library of the plugin's, or from the Python process.
"""

from __future__ import annotations

import re
from collections.abc import Collection

from cpugate._text import some_of
from cpugate.dependencies.closure import RUNTIME, Binary, is_the_systems
from cpugate.formats.demangle import demangle
from cpugate.gate.verdict import Reason

_MATH = """
    acos asin atan atan2 cos sin tan sincos acosh asinh atanh cosh sinh tanh exp exp2 exp10 expm1
    frexp ilogb ldexp log log10 log1p log2 logb modf scalb scalbn scalbln cbrt abs fabs hypot pow
    sqrt erf erfc gamma lgamma tgamma ceil floor nearbyint rint lrint llrint round roundeven lround
    llround trunc fmod remainder remquo drem copysign nan nextafter nexttoward nextup nextdown fdim
    fmax fmin fma j0 j1 jn y0 y1 yn arg imag real conj proj finite significand signgam fpclassify
    signbit issignaling iseqsig llogb pow10 fmaximum fminimum fmaxmag fminmag totalorder
"""
# Python has the C library open, with libm and the threads, though a plugin may link none of them.
# A sanitizer's runtime is preloaded.
_IN_THE_PROCESS = re.compile(
    rf"(__)?c?({'|'.join(_MATH.split())})[fl]?(_r|_finite)?"
    r"|fe(get|set|clear|test|raise|hold|update|enable|disable)(round|env|except|exceptflag|mode)"
    r"|mem(cpy|move|set|cmp)|strlen|dl(open|sym|close|error|addr)|__tls_get_addr|__stack_chk_\w+"
    r"|(_?Py|pthread_|sem_|__[a-z]+san_|__sanitizer_)\w+"
)
_MOST_NAMED = 5


def links_only_the_runtime(plugin: Binary) -> bool:
    library = plugin.library
    return all(
        name.startswith(RUNTIME) or is_the_systems(name, library, on_musl=False)
        for name in library.linkage.needed
    )


def undefined_symbols(plugin: Binary, exported: Collection[str]) -> Reason | None:
    """`exported` are the symbols of all the libraries that it links, the runtime aside."""
    if plugin.library.system.libc == "musl" or plugin.library.system.os != "linux":
        return None  # their C libraries have no versions
    names = [
        name
        for name in plugin.library.linkage.unversioned_imports
        if name not in exported and not _IN_THE_PROCESS.fullmatch(name)
    ]
    if not names:
        return None
    shown = some_of(list(map(demangle, names)), _MOST_NAMED)
    message = f"it uses {shown}, which neither it nor a library that it links defines"
    return Reason("undefined-symbol", message, plugin.path)
