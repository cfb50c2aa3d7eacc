"""The rows of a chooser: a module's builds from best to plainest, each with what it needs. Pure.

A chooser holds them as stamp records, which its C code reads as they stand:

    CPUGATE_CHOOSER=1
    CPUGATE_CHOOSER_BUILD=FILE/SVE_BITS/FEATURE FEATURE ...
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.errors import FileError
from cpugate.gate.judge import judge
from cpugate.gate.verdict import Verdict, choose
from cpugate.stamp.facts import CHOOSER_RECORDS, Stamp

VERSION_RECORD, BUILD_RECORD = f"{CHOOSER_RECORDS}=1", f"{CHOOSER_RECORDS}_BUILD="


@dataclass(frozen=True)
class Row:
    file: str  # in the chooser's folder
    sve_bits: int  # the exact width that it needs, or 0
    needs: tuple[str, ...]  # sorted

    @property
    def record(self) -> str:
        return f"{BUILD_RECORD}{self.file}/{self.sve_bits}/{' '.join(self.needs)}"


def derive_rows(builds: Sequence[Closure]) -> list[Row]:
    """A row for each build that the loader would accept on a CPU that has every feature."""
    verdicts: dict[str, Verdict] = {}
    widths: dict[str, int] = {}
    target = None
    for closure in builds:
        architecture = closure.root.library.architecture
        if architecture is None:
            continue
        parts = [_as_the_loader_sees(each) for each in (closure.root, *closure.dependencies)]
        name = os.path.basename(closure.root.path)
        widths[name] = max((bits for p in parts for bits in p.library.stamp.sve_bits), default=0)
        every_feature = frozenset(feature_table(architecture.isa).rows)
        target = Target("any", architecture, every_feature, widths[name])
        verdicts[name] = judge(Closure(parts[0], tuple(parts[1:])), target)
    order = choose(verdicts, target) if target else []
    return [Row(name, widths[name], tuple(sorted(verdicts[name].needs))) for name in order]


def read_rows(stamp: Stamp) -> list[Row]:
    """The rows in a chooser's stamp. Raises FileError if they can't be read."""
    if VERSION_RECORD not in stamp.chooser:
        raise FileError("it was written by a later cpugate; upgrade cpugate")
    rows = []
    for record in dict.fromkeys(stamp.chooser):
        if record.startswith(BUILD_RECORD):
            fields = record.removeprefix(BUILD_RECORD).split("/")
            if len(fields) != 3 or not (fields[1].isdecimal() and len(fields[1]) < 6):
                raise FileError(f"its record {record[:200]!r} is damaged")
            rows.append(Row(fields[0], int(fields[1]), tuple(sorted(fields[2].split()))))
    return rows


def mismatches(written: Sequence[Row], derived: Sequence[Row]) -> list[str]:
    """How a chooser's rows differ from those of the files that now lie beside it."""
    now, listed = {row.file: row for row in derived}, {row.file for row in written}
    found = [f"it does not list {name}" for name in now if name not in listed]
    for row in written:
        actual = now.get(row.file)
        if actual is None:
            found.append(f"it lists {row.file}, which is missing, damaged or unstamped")
        elif more := sorted({*actual.needs} - {*row.needs}):
            found.append(f"{row.file} needs {', '.join(more)}, which it does not test")
        elif fewer := sorted({*row.needs} - {*actual.needs}):
            found.append(f"it tests {', '.join(fewer)}, which {row.file} does not need")
        elif actual.sve_bits != row.sve_bits:
            found.append(f"{row.file} needs another SVE width than it tests")
    if not found and list(written) != list(derived):
        found.append("it tries the builds in the wrong order")
    return found


def _as_the_loader_sees(binary: Binary) -> Binary:
    return binary.replace(library=binary.library.replace(inference=None))
