"""What the wrapper does with a unit's own CPU flags. The compiler is asked what they mean."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cpugate.build.compiler import identify
from cpugate.errors import BuildError


def judge_unit(
    command: Sequence[str], build: Mapping[str, Any], project_wide: Sequence[str], flags: list[str]
) -> tuple[list[str], bool]:
    """The flags to drop, and whether the unit is guarded.

    A unit that needs more than both the target and the project's other units is the project's own
    dispatch. It keeps its flags. Any other loses those that would raise it above the target.
    """
    compiler = identify(command)

    def beyond_target(words: Sequence[str]) -> frozenset[str]:
        stamp = compiler.needs([*build["flags"], *words])
        return stamp.features.difference(build["features"]) if stamp else frozenset()

    if beyond_target(flags).difference(project_wide):
        return [], True
    return [flag for flag in flags if beyond_target([flag])], False


def modules_defined(
    compiler: Sequence[str], command: Sequence[str], output: str
) -> list[tuple[str, list[str]]]:
    """The extension modules whose PyInit function the object names, and the features it needs."""
    data = Path(output).read_bytes() if Path(output).is_file() else b""
    names = sorted({name.decode() for name in re.findall(rb"PyInit_(\w+)", data)})
    flags = [word for word in command if word.startswith("-m") and word != "-mllvm"]
    stamp = identify(compiler).needs(flags) if names else None
    return [(name, sorted(stamp.features)) for name in names if stamp]


def is_for_another_platform(command: Sequence[str], words: Sequence[str]) -> bool:
    try:
        own, other = identify(command), identify(command, words)
    except BuildError:  # such as WebAssembly
        return True
    return (own.architecture, own.os) != (other.architecture, other.os)
