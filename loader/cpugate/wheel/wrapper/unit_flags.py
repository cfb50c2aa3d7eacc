"""What the wrapper does with a unit's own CPU flags. The compiler is asked what they mean."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from cpugate.build.compiler import identify
from cpugate.errors import BuildError


def judge_unit(
    command: Sequence[str],
    target_flags: Sequence[str],
    target_features: Sequence[str],
    replaceable: Sequence[str] | None,
    unit_flags: Sequence[str],
) -> tuple[list[str], bool]:
    """The flags to drop, and whether the unit is guarded.

    A unit that needs more than both the target and the project's other units is taken to be behind
    a CPU check. It keeps its flags. Any other loses those that would raise it above the target.
    `replaceable` are the features of those other units; None if this one can't be guarded.
    """
    compiler = identify(command)

    def beyond_target(flags: Sequence[str]) -> frozenset[str]:
        stamp = compiler.needs([*target_flags, *flags])
        return stamp.features.difference(target_features) if stamp else frozenset()

    if replaceable is not None and beyond_target(unit_flags).difference(replaceable):
        return [], True
    return [flag for flag in unit_flags if beyond_target([flag])], False


def modules_defined(
    compiler: Sequence[str], command: Sequence[str], object_file: str
) -> dict[str, list[str]]:
    """The extension modules whose PyInit function the object names, with the features it needs."""
    path = Path(object_file)
    if not path.is_file():
        return {}
    modules = {name.decode() for name in re.findall(rb"PyInit_(\w+)", path.read_bytes())}
    if not modules:
        return {}
    cpu_flags = [word for word in command if word.startswith("-m") and word != "-mllvm"]
    stamp = identify(compiler).needs(cpu_flags)
    if stamp is None:
        return {}
    return {module: sorted(stamp.features) for module in sorted(modules)}


def is_for_another_platform(command: Sequence[str], words: Sequence[str]) -> bool:
    try:
        usual = identify(command)
        asked = identify(command, words)
    except BuildError:  # such as WebAssembly
        return True
    return usual.architecture != asked.architecture or usual.os != asked.os
