"""Log what a compiler's call shows of the project, for the notes and the checks after the build."""

from __future__ import annotations

import os
import sys

from cpugate.wheel.wrapper.arguments import Call, is_fortran, is_source
from cpugate.wheel.wrapper.logs import (
    FORTRAN_LOG,
    GUARDED_LOG,
    LOWERING_LOG,
    MODULES_LOG,
    REORDERING_LOG,
    REPLACED_LOG,
    UNWRAPPED_LOG,
    read_log,
    write_log,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.wheel.wrapper.settings import Settings

_TAKE_FEATURES_AWAY = ("-mno-", "-mgeneral-regs-only")
_REORDER_SUMS = ("-ffast-math", "-Ofast", "-fassociative-math", "-funsafe-math-optimizations")


def log_unit(settings: Settings, call: Call, replaced: list[str], is_guarded: bool) -> None:
    for flag in call.cpu_flags:
        if flag.startswith(_TAKE_FEATURES_AWAY):
            write_log(settings["logs"], LOWERING_LOG, flag)
    for source in filter(is_fortran, call.sources):
        usual_object = os.path.splitext(source)[0] + ".o"
        write_log(settings["logs"], FORTRAN_LOG, os.path.basename(call.output or usual_object))
    if not call.compiles_project_code():
        return
    for flag in replaced:
        write_log(settings["logs"], REPLACED_LOG, flag)
    for word in call.words:
        if word in _REORDER_SUMS:
            write_log(settings["logs"], REORDERING_LOG, word)
    if is_guarded:
        write_log(settings["logs"], GUARDED_LOG, os.path.basename(call.sources[0]))


def log_unwrapped_inputs(settings: Settings, call: Call) -> None:
    """It must be done now, since build systems delete their objects."""
    from cpugate.wheel.wrapper.link_inputs import unstamped_units

    from_fortran = read_log(settings["logs"], FORTRAN_LOG)
    for unit in unstamped_units(call.words):
        # Assembly is the same for every target, and Rust has its own wrapper.
        is_compiled = is_source(unit.source) and not unit.source.endswith(".S")
        if is_compiled and unit.object_name not in from_fortran:
            linked = os.path.basename(call.output)
            is_new = os.path.getmtime(unit.path) >= os.path.getmtime(sys.argv[1])  # the settings
            write_log(settings["logs"], UNWRAPPED_LOG, [linked, unit.path, unit.source, is_new])


def compile_guarded(settings: Settings, command: list[str], object_file: str) -> int:
    """Log what a guarded unit needs if it defines a module: no C code can check the CPU first."""
    import subprocess

    status = subprocess.run(command).returncode
    if status == 0:
        from cpugate.wheel.wrapper.unit_flags import modules_defined

        for module, features in modules_defined(settings["compiler"], command, object_file).items():
            write_log(settings["logs"], MODULES_LOG, [module, features])
    return status
