"""The error and the warning: the package, what it needs, the evidence, and the way out."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from cpugate._text import debug, printable
from cpugate.cpu.target import Target
from cpugate.formats.demangle import demangle
from cpugate.gate.explain import withheld_lines
from cpugate.gate.hazards import Hazard
from cpugate.targets.named import level_of

_SHOWN_FEATURES = 4
_WAY_OUT = (
    "Install a build or a release for this CPU. "
    'In a virtual machine, set the guest\'s CPU type to "host".'
)


def refusal(subject: str, hazard: Hazard, target: Target) -> str:
    """`subject` is the module's name, or what ctypes was asked for."""
    if hazard.damage:
        lines = [f"{_culprit(hazard)} is cut short, so loading {subject} would kill the process"]
        return _text([*lines, f"  {hazard.file}: {hazard.damage}", "Install it again."])
    first = f"{_needs(hazard, target)}, so loading {subject} would kill the process"
    way_out = withheld_lines(target, hazard.features) or [_WAY_OUT]
    return _text([first, f"  {hazard.file}: {_grounds(hazard)}", *way_out])


def caution(subject: str, hazard: Hazard, target: Target) -> str:
    first = f"{_needs(hazard, target)}, so using {subject} may kill the process"
    withheld = withheld_lines(target, hazard.features)
    return _text([first, f"  {hazard.file}: {_grounds(hazard)}", *withheld])


def _needs(hazard: Hazard, target: Target) -> str:
    shown, rest = hazard.features[:_SHOWN_FEATURES], hazard.features[_SHOWN_FEATURES:]
    features = ", ".join(shown) + f" and {len(rest)} more" * bool(rest)
    return f"{_culprit(hazard)} needs {features}, which this CPU ({level_of(target)}) lacks"


def _grounds(hazard: Hazard) -> str:
    evidence = hazard.evidence
    if evidence is None:
        return "it was compiled for that, by its own stamp or headers"
    text = f"`{evidence.instruction}` at {evidence.address:#x}"
    text += f" in {demangle(evidence.symbol)}" * bool(evidence.symbol)
    if hazard.is_fatal:
        return f"{text}, which {'runs' if evidence.is_certain else 'is reached'} at load"
    if evidence.chain or evidence.callers:
        return f"{text}, which {demangle((evidence.chain or evidence.callers)[0])} reaches"
    return f"{text}, and the like all over the file"


def _culprit(hazard: Hazard) -> str:
    """The package and its version; or the file's name, if no package owns it."""
    try:
        from cpugate.containers.installed import owner_of

        package = owner_of(hazard.file, [Path(each) for each in sys.path if os.path.isdir(each)])
    except Exception as fault:  # the verdict holds without a name
        debug(f"{hazard.file}: its package is not known: {fault!r}")
        package = None
    return f"{package.name} {package.version}".strip() if package else os.path.basename(hazard.file)


def _text(lines: list[str]) -> str:
    return "\n".join(map(printable, lines))
