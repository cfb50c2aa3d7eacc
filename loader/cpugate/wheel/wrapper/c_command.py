"""The command that stands for one call of a C, C++ or Fortran compiler."""

from __future__ import annotations

import json
import os

from cpugate.wheel.wrapper.arguments import Call, is_fortran, is_probe
from cpugate.wheel.wrapper.logs import FORTRAN_LOG, JUDGEMENTS_LOG, read_log, write_log
from cpugate.wheel.wrapper.observing import log_unit, log_unwrapped_inputs
from cpugate.wheel.wrapper.plainest_objects import plainest_object, remember_command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.wheel.wrapper.settings import Settings, TargetSettings

GUARDED_FLAG = "-DCPUGATE_GUARDED"
_CHOOSE_A_PLATFORM = ("-m32", "-mx32", "--target=", "-target")
_ADD_NO_FEATURE = ("-m64", "-mno-", "-mtune=", "-mllvm", "-mmacosx-", "-mcmodel=", "-mtls-")


def c_command(settings: Settings, tool: str, given: list[str]) -> list[str]:
    compiler = settings["tools"][tool]
    call = Call(given, settings["is_x86"])
    if _is_for_another_platform(settings, call.words):
        return [*compiler, *given]
    arguments = call.all
    target = settings["build"]
    if call.makes_program and not settings["runs_here"]:
        # A build may run its own programs, so they get the flags of the plainest target.
        target = settings["plainest"]
        arguments = [plainest_object(settings, word) for word in arguments]
    has_fortran = any(map(is_fortran, call.sources))
    stamp_objects = []
    if call.links and call.output and not is_probe(call.output):
        log_unwrapped_inputs(settings, call)
        if has_fortran or tool in settings["fortran_tools"] or _links_fortran(settings, call):
            stamp_objects = [_stamp_object(settings, target)]
    if not call.compiles():
        # With its response files if nothing has changed, since the line may be too long.
        return [*compiler, *(given if arguments == call.all else arguments), *stamp_objects]

    # Fortran has no intrinsics that need a flag, and no stamp that could say "guarded".
    replaceable = None if has_fortran else settings["project_wide"]
    replaced, is_guarded = _judge_flags(settings, target, call.cpu_flags, replaceable)
    log_unit(settings, call, replaced, is_guarded)
    # Build systems compile in folders with random names, which must not reach the debug info.
    command = [*compiler, *stamp_objects, *settings["first_flags"]]
    command.append(f"-fdebug-prefix-map={os.getcwd()}=.")
    command += [word for word in arguments if word not in replaced]
    if not settings["runs_here"]:
        remember_command(settings, command)
    command += target["fortran_flags"] if has_fortran else target["flags"]
    kept = [flag for flag in call.cpu_flags if flag not in replaced]
    command += _flags_over_the_target(kept, is_guarded)
    if not (call.only_preprocesses or has_fortran):
        command += settings["stamp_flags"]
    return command


def _flags_over_the_target(cpu_flags: list[str], is_guarded: bool) -> list[str]:
    """Those of a unit's own flags that are repeated after the target's, since the last one wins."""
    if is_guarded:
        # -mllvm is no CPU flag, and would take the next word for its value.
        return [*(flag for flag in cpu_flags if flag != "-mllvm"), GUARDED_FLAG]
    return [flag for flag in cpu_flags if flag.startswith(("-mno-", "-mtune="))]


def _judge_flags(
    settings: Settings, target: TargetSettings, cpu_flags: list[str], replaceable: list[str] | None
) -> tuple[list[str], bool]:
    """Which of a unit's flags give way to the target's, and whether the unit is guarded.

    Flags for the features in `replaceable` never make it guarded; None stands for all features.
    """
    native = []
    doubtful = []
    for flag in cpu_flags:
        if "=native" in flag or flag == "-xHost":
            native.append(flag)
        elif not flag.startswith(_ADD_NO_FEATURE):
            doubtful.append(flag)
    if not doubtful:
        return native, False

    # Asking the compiler is slow, and most units of a project have the same flags.
    key = json.dumps([target["flags"], doubtful, replaceable])
    judgement = dict(read_log(settings["logs"], JUDGEMENTS_LOG)).get(key)
    if judgement is None:
        from cpugate.wheel.wrapper.unit_flags import judge_unit

        judgement = judge_unit(
            settings["compiler"],
            target["flags"],
            target["features"],
            replaceable,
            doubtful,
        )
        write_log(settings["logs"], JUDGEMENTS_LOG, [key, judgement])
    dropped, is_guarded = judgement
    return native + dropped, is_guarded


def _links_fortran(settings: Settings, call: Call) -> bool:
    objects = set(read_log(settings["logs"], FORTRAN_LOG))
    return any(os.path.basename(word) in objects for word in call.words)


def _stamp_object(settings: Settings, target: TargetSettings) -> str:
    """Fortran can't include the stamp's header, so an object with a stamp is linked beside it."""
    import subprocess

    path = os.path.join(settings["logs"], f"stamp-{os.getpid()}.o")
    flags = [*settings["first_flags"], *target["flags"], "-fPIC", "-c"]
    subprocess.run([*settings["compiler"], *flags, settings["stamp_source"], "-o", path])
    return path


def _is_for_another_platform(settings: Settings, words: list[str]) -> bool:
    if not any(word.startswith(_CHOOSE_A_PLATFORM) for word in words):
        return False
    from cpugate.wheel.wrapper.unit_flags import is_for_another_platform

    return is_for_another_platform(settings["compiler"], words)
