"""`cpugate flags`: what a build system needs to know if cpugate has no support for it.

In each function, `cc` is the compiler that the user named, if any.
"""

from __future__ import annotations

from cpugate.build.compiler import Compiler, find_command, identify
from cpugate.build.flags import stamp_flags
from cpugate.build.plan import default_targets, environment_flags, flatten, plan, targets_for
from cpugate.build.rust import find_rustc, rust_flags

_FLAG_VARIABLES = ("CPPFLAGS", "CFLAGS", "CXXFLAGS")


def target_names(cc: str | None) -> list[str]:
    return targets_for(_identify(cc), ())


def c_flags(cc: str | None, target: str | None) -> list[str]:
    """The flags that stamp a unit, and that build it for `target` if there is one."""
    if target is None:
        # The stamp alone takes no compiler, so none need be installed.
        return stamp_flags(_identify(cc).msvc_syntax) if cc else stamp_flags()
    given = environment_flags(*_FLAG_VARIABLES)
    given["the compiler's command"] = find_command(cc)[1:]
    (planned,) = plan(_identify(cc), [target], given)
    return list(planned.flags)


def rustc_flags(cc: str | None, target: str | None) -> list[str]:
    """The flags for RUSTFLAGS; by default for the lowest level. `cc` is the linker."""
    compiler = _identify(cc)
    (planned,) = plan(compiler, [target or default_targets(compiler)[0]], {})
    return rust_flags(planned, compiler, find_rustc())


def _identify(cc: str | None) -> Compiler:
    return identify(find_command(cc), flatten(environment_flags(*_FLAG_VARIABLES)))
