"""The rows of a chooser: a file's builds from best to plainest, each with what it needs. Pure.

A chooser holds them as stamp records, which its C code reads as they stand:

    CPUGATE_CHOOSER=1
    CPUGATE_CHOOSER_BUILD=FILE/SVE_BITS/FEATURE FEATURE ...
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from cpugate.cpu.features import feature_table
from cpugate.cpu.target import Target
from cpugate.dependencies.closure import Binary, Closure
from cpugate.errors import FileError
from cpugate.gate.judge import judge
from cpugate.gate.verdict import Verdict, choose
from cpugate.stamp.facts import CHOOSER_RECORDS, Stamp

VERSION_RECORD = f"{CHOOSER_RECORDS}=1"
BUILD_RECORD = f"{CHOOSER_RECORDS}_BUILD="
_ROW = re.compile(r"(?P<file>[^/]*)/(?P<sve_bits>[0-9]{1,5})/(?P<needs>[^/]*)")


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
        parts = list(map(_as_the_loader_sees, closure.binaries))
        name = os.path.basename(closure.root.path)
        fixed_widths = [bits for part in parts for bits in part.library.stamp.sve_bits]
        widths[name] = max(fixed_widths, default=0)
        every_feature = frozenset(feature_table(architecture.isa).rows)
        target = Target("any", architecture, every_feature, widths[name])
        verdicts[name] = judge(Closure(parts[0], tuple(parts[1:])), target)
    order = choose(verdicts, target) if target else []
    return [Row(name, widths[name], tuple(sorted(verdicts[name].needs))) for name in order]


def read_rows(stamp: Stamp) -> list[Row]:
    """The rows in a chooser's stamp. Raises FileError if they can't be read."""
    if VERSION_RECORD not in stamp.chooser:
        raise FileError("it was written by a later cpugate; upgrade cpugate")
    records = dict.fromkeys(stamp.chooser)
    return [_read_row(record) for record in records if record.startswith(BUILD_RECORD)]


def _read_row(record: str) -> Row:
    fields = _ROW.fullmatch(record.removeprefix(BUILD_RECORD))
    if not fields:
        raise FileError(f"its record {record[:200]!r} is damaged")
    return Row(fields["file"], int(fields["sve_bits"]), tuple(sorted(fields["needs"].split())))


def mismatches(written: Sequence[Row], derived: Sequence[Row]) -> list[str]:
    """How a chooser's rows differ from those of the files that now lie beside it."""
    now = {row.file: row for row in derived}
    listed = {row.file for row in written}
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
