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
    for chooser in (each.root for each in family if is_chooser(each.root)):
        folder, architecture = os.path.dirname(chooser.path), chooser.library.architecture
        builds = [
            each
            for each in family
            if not is_chooser(each.root)
            and each.root.library.architecture == architecture
            and _module_name(each.root) == _module_name(chooser)
        ]
        try:
            rows = read_rows(chooser.library.stamp)
            kept = [row for row in rows if os.path.join(folder, row.file) not in ignored]
            faults = mismatches(kept, derive_rows(builds))
        except FileError as error:
            faults = [str(error)]
        for fault in faults:
            yield Reason(CODE, f"this chooser does not match its builds: {fault}", chooser.path)
