"""All that `--keep-going` found, by package, function and feature. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cpugate._text import counted, harmless
from cpugate.advice.machine import Machine
from cpugate.running.crash import Crash
from cpugate.running.diagnosis import diagnose, runs_as
from cpugate.running.explanation import telling_lines


def summary(findings: Sequence[Crash], machine: Machine) -> str:
    by_package: dict[str, list[Crash]] = {}
    for finding in findings:
        owner = finding.package.title if finding.package else finding.file
        by_package.setdefault(owner, []).append(finding)
    functions = {(finding.file, finding.function or finding.address) for finding in findings}
    lines = [f"{counted(len(functions), 'function')} would fail on {machine.cpu.name}"]
    for owner in sorted(by_package):
        lines += ["", owner, *_lines(by_package[owner], machine)]
    return "cpugate: " + "\n".join(map(harmless, lines)) + "\n"


def _lines(findings: Sequence[Crash], machine: Machine) -> Iterator[str]:
    """In the order in which they ran. A line of Python stands once, above all that it reached."""
    by_origin: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for finding in findings:
        needs_by_place = by_origin.setdefault(tuple(telling_lines(finding)), {})
        needs_by_place.setdefault(_place(finding), []).append(_need(finding, machine))
    for origin, needs_by_place in by_origin.items():
        for verb, line in zip(("at", "called from"), origin, strict=False):
            yield f"  {verb} {line}"
        for place, needs in needs_by_place.items():
            yield f"    {place}: {'; '.join(needs)}"


def _place(finding: Crash) -> str:
    function = finding.function or f"{finding.address:#x}"
    return f"{function} in {os.path.basename(finding.file)}"


def _need(finding: Crash, machine: Machine) -> str:
    missing = diagnose(finding, machine).missing
    mnemonic = finding.instruction.mnemonic if finding.instruction else ""
    if other := runs_as(missing):
        return f"{', '.join(missing)} ({mnemonic}, which runs as {other} and gives a wrong result)"
    return f"{', '.join(missing)} ({mnemonic})"
