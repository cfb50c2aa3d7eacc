"""Operators that plugins disagree on, found from their stamps. Pure."""

from __future__ import annotations

import os

from cpugate._frozen import Frozen
from cpugate.gate.verdict import Reason

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from cpugate.dependencies.closure import Binary
    from cpugate.stamp.facts import OperatorRecord


class Clash(Frozen):
    families: tuple[str, str]
    reason: Reason


def find_clashes(families: Mapping[str, Sequence[Binary]]) -> list[Clash]:
    """Find clashes within one plugin folder. Builds for different platforms never clash."""
    first: dict[object, tuple[str, Binary, OperatorRecord]] = {}
    clashes: dict[object, Clash] = {}
    for family in sorted(families):
        for binary in sorted(families[family], key=lambda each: each.path):
            library = binary.library
            for record in library.stamp.operators:
                if record.problem:
                    continue  # the file is already refused for this problem
                is_musl = library.system.libc == "musl"
                key = (library.architecture, library.system.os, is_musl, record.name)
                other_family, other_binary, other = first.setdefault(key, (family, binary, record))
                if other is record and other_binary is binary:
                    continue
                if record.schema != other.schema:
                    code, what = "operator-mismatch", "has two different signatures"
                elif other_family != family or other_binary is binary:
                    code, what = "operator-duplicate", "is defined twice"
                else:
                    continue
                both = f"{_cite(other_binary, other)}, and {_cite(binary, record)}"
                reason = Reason(code, f"{record.name} {what}: {both}", binary.path)
                clashes.setdefault((record.name, family), Clash((other_family, family), reason))
    return list(clashes.values())


def _cite(binary: Binary, record: OperatorRecord) -> str:
    return f"{record.schema} at {record.location} in {os.path.basename(binary.path)}"
