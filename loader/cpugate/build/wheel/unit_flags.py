"""What the wrapper does with a unit's own CPU flags. The compiler is asked what they mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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


def is_for_another_platform(command: Sequence[str], words: Sequence[str]) -> bool:
    try:
        own, other = identify(command), identify(command, words)
    except BuildError:  # such as WebAssembly
        return True
    return (own.architecture, own.os) != (other.architecture, other.os)
