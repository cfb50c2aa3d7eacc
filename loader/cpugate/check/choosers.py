"""Check that a chooser's rows match the builds beside it. Pure."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator, Sequence

from cpugate.dependencies.closure import Binary, Closure
from cpugate.errors import FileError
from cpugate.gate.chooser_rows import derive_rows, mismatches, read_rows
from cpugate.gate.verdict import Reason

CODE = "chooser-mismatch"


def is_chooser(binary: Binary) -> bool:
    return bool(binary.library.stamp.chooser)


def listed_paths(binary: Binary) -> list[str]:
    """The builds that a chooser may open. Any other file has none."""
    try:
        rows = read_rows(binary.library.stamp) if is_chooser(binary) else []
    except FileError:
        return []  # `chooser_problems` reports it
    return [os.path.join(os.path.dirname(binary.path), row.file) for row in rows]


def _module_name(binary: Binary) -> str:
    return os.path.basename(binary.path).partition(".")[0]


def chooser_problems(family: Sequence[Closure], ignored: Container[str]) -> Iterator[Reason]:
    for closure in family:
        if is_chooser(closure.root):
            for fault in _faults(closure.root, family, ignored):
                message = f"this chooser does not match its builds: {fault}"
                yield Reason(CODE, message, closure.root.path)


def _faults(chooser: Binary, family: Sequence[Closure], ignored: Container[str]) -> list[str]:
    folder = os.path.dirname(chooser.path)
    builds = [
        closure
        for closure in family
        if not is_chooser(closure.root)
        and closure.root.library.architecture == chooser.library.architecture
        and _module_name(closure.root) == _module_name(chooser)
    ]
    try:
        rows = read_rows(chooser.library.stamp)
        kept = [row for row in rows if os.path.join(folder, row.file) not in ignored]
        return mismatches(kept, derive_rows(builds))
    except FileError as error:
        return [str(error)]
