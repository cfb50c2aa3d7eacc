"""Say which functions each build has wider code for than the build below it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from cpugate._text import counted, some_of
from cpugate.wheel.machine_code import Gain, gains
from cpugate.wheel.merge import Merged

_MOST_FUNCTIONS_NAMED = 3
_LONGEST_NAME = 60


def describe_gains(merged: Merged) -> Iterator[str]:
    for name, builds in merged.builds.items():
        for plainer, build in pairwise(builds):
            found = gains(merged.files[build.name], build.library, plainer.target.features)
            if found is not None:
                yield f"{name}, {build.target.name} over {plainer.target.name}: {_summary(found)}"


def _summary(found: list[Gain]) -> str:
    if not found:
        return "no function gains wider code"
    uses = dict.fromkeys(use for gain in found for use in gain.uses)
    named = [_short(gain.function) for gain in found if gain.function]
    places = []
    if named:
        functions = some_of(named, _MOST_FUNCTIONS_NAMED)
        places.append(f"{counted(len(named), 'function')} ({functions})")
    if len(named) < len(found):
        places.append("code without symbols")
    return f"{some_of(list(uses), _MOST_FUNCTIONS_NAMED)} in {' and in '.join(places)}"


def _short(function: str) -> str:
    name = function.replace("(anonymous namespace)::", "").partition("(")[0]
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."
