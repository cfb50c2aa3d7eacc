"""How to get a package that runs, with the installer that its user has."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress

from cpugate._text import some_of
from cpugate.advice.causes import Advice
from cpugate.advice.environments import location_of, pip_for
from cpugate.advice.installers import Pip, command_line, is_from_an_index, listing_command
from cpugate.cpu.target import Target
from cpugate.errors import ConfigError
from cpugate.packages.package import Package
from cpugate.targets.named import level_of
from cpugate.targets.resolve import resolve_name

MISSING_FEATURE = "missing-feature"

_REBUILD = "Build it again for this CPU, without flags such as -march=native."
_MOST_NAMED = 4


def advice_on_packages(
    packages: Sequence[Package], targets: Sequence[Target], pip: Pip, suggest: str
) -> list[Advice]:
    """Without packages, the code is the user's own.

    `suggest` is the command that looks for other releases, or empty if it is the last one with
    that option added.
    """
    # An editable install is the user's own code too.
    installed = [package for package in packages if not package.project]
    if not installed:
        return [Advice(MISSING_FEATURE, _REBUILD)]
    from_an_index = list(filter(is_from_an_index, installed))
    ways = []
    if others := [package for package in installed if package not in from_an_index]:
        ways.append(advice_on_other_installers(others))
    if from_an_index:
        where = "here" if all(target.is_host for target in targets) else "on that machine"
        words = f"If the source is published, you can compile {_names(from_an_index)} {where}."
        commands = list(map(pip.compile, from_an_index))
        if suggest:
            words += " The last command looks for releases that run as they are:"
            commands.append(suggest)
        else:
            words = f"To look for releases that run as they are, add --suggest. {words}"
        ways.append(Advice(MISSING_FEATURE, words, tuple(commands)))
    return ways


def advice_on_other_installers(packages: Sequence[Package]) -> Advice:
    words = f"Install another build or release of {_names(packages)}. To list them:"
    return Advice(MISSING_FEATURE, words, tuple(map(listing_command, packages)))


def advice_on_culprit(package: Package | None, target: Target) -> Advice:
    """For the one package that a running program has met."""
    if package is None:
        return Advice(MISSING_FEATURE, _REBUILD)
    words = ["cpugate", "doctor", package.name]
    location = location_of(package)
    if location and str(location.prefix) != sys.prefix:
        words += ["--python", str(location.prefix)]
    if not target.is_host:
        words += ["--target", _spelling(target)]
    pip = pip_for(location) if location else Pip()
    (advice,) = advice_on_packages([package], [target], pip, command_line(*words, "--suggest"))
    return advice


def _spelling(target: Target) -> str:
    """A described machine's name is no target. What passes on its level runs there."""
    with suppress(ConfigError):
        if resolve_name(target.name).features <= target.features:
            return target.name
    return level_of(target)


def _names(packages: Sequence[Package]) -> str:
    return some_of([package.name for package in packages], _MOST_NAMED)
