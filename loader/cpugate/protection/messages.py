"""The error and the warning: the package, what it needs, the evidence, and the way out."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from cpugate._text import debug, printable, some_of
from cpugate.advice.causes import advice_on_machine, withheld_lines
from cpugate.advice.machine import machine_of
from cpugate.advice.packages import advice_on_culprit
from cpugate.cpu.target import Target
from cpugate.formats.demangle import demangle
from cpugate.gate.hazards import Hazard
from cpugate.packages.owners import owner_of
from cpugate.packages.package import Package
from cpugate.targets.named import level_of

_SHOWN_FEATURES = 4


def refusal(subject: str, hazard: Hazard, target: Target) -> str:
    """`subject` is the module's name, or what ctypes was asked for."""
    package = _owner(hazard.file)
    consequence = f"so loading {subject} would kill the process"
    if hazard.damage:
        return _text(
            f"{_culprit(hazard, package)} is cut short, {consequence}",
            f"  {hazard.file}: {hazard.damage}",
            "Install it again.",
        )
    return _text(
        f"{_needs(hazard, package, target)}, {consequence}",
        f"  {hazard.file}: {_grounds(hazard)}",
        *_way_out(hazard, package, target),
    )


def caution(subject: str, hazard: Hazard, target: Target) -> str:
    return _text(
        f"{_needs(hazard, _owner(hazard.file), target)}, so using {subject} may kill the process",
        f"  {hazard.file}: {_grounds(hazard)}",
        *withheld_lines(target, hazard.features),
    )


def _needs(hazard: Hazard, package: Package | None, target: Target) -> str:
    features = some_of(hazard.features, _SHOWN_FEATURES)
    return (
        f"{_culprit(hazard, package)} needs {features}, which this CPU ({level_of(target)}) lacks"
    )


def _grounds(hazard: Hazard) -> str:
    evidence = hazard.evidence
    if evidence is None:
        return "it was compiled for that, by its own stamp or headers"
    place = f"`{evidence.instruction}` at {evidence.address:#x}"
    if evidence.symbol:
        place += f" in {demangle(evidence.symbol)}"
    if hazard.is_fatal:
        return f"{place}, which {'runs' if evidence.is_certain else 'is reached'} at load"
    if calls := evidence.chain or evidence.callers:
        return f"{place}, which {demangle(calls[0])} reaches"
    return f"{place}, and the like all over the file"


def _way_out(hazard: Hazard, package: Package | None, target: Target) -> list[str]:
    if withheld := withheld_lines(target, hazard.features):
        return withheld
    on_machine = advice_on_machine(machine_of(target), hazard.features)
    on_package = advice_on_culprit(package, target)
    lines = [on_machine.words] if on_machine else []
    return [*lines, on_package.words, *(f"  {command}" for command in on_package.commands)]


def _owner(file: str) -> Package | None:
    try:
        return owner_of(file, [Path(folder) for folder in sys.path if os.path.isdir(folder)])
    except Exception as fault:  # the verdict holds without a name
        debug(f"{file}: its package is not known: {fault!r}")
        return None


def _culprit(hazard: Hazard, package: Package | None) -> str:
    return package.title if package else os.path.basename(hazard.file)


def _text(*lines: str) -> str:
    return "\n".join(map(printable, lines))
