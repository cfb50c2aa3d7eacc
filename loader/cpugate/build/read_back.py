"""Read a finished build back, as the loader would."""

from __future__ import annotations

import os

from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.dependencies.resolve import resolve_closure
from cpugate.dependencies.search import DiskSearch
from cpugate.errors import BuildError
from cpugate.formats.read import read_file
from cpugate.gate.judge import judge, slice_for
from cpugate.gate.verdict import COMPATIBLE


def closure_of(path: str, target: Target) -> Closure:
    root = Binary(path, slice_for(read_file(path), target))
    return resolve_closure(root, DiskSearch(read_file, read_file), target)


def verify(path: str, target: Target | None, shown_as: str = "") -> None:
    """Read a finished build back. Fails unless it, and all that it links, runs on `target`."""
    if target is None:
        return  # a plain build needs whatever the user's flags make it need
    verdict = judge(closure_of(path, target), target)
    if verdict.status == COMPATIBLE:
        return
    name = shown_as or os.path.basename(path)
    lines = [f"{name} was built for {target.name}, and would be refused there:"]
    lines += [f"  {reason.message}" for reason in verdict.reasons]
    if verdict.missing:
        lines.append("Look for a CPU flag on one of its files, or on a library that it links.")
    raise BuildError("\n".join(lines))
