"""Operators that the plugins of one folder disagree on, found from their stamps. Pure."""

from __future__ import annotations

import os

from cpugate._frozen import Frozen
from cpugate.gate.verdict import Reason

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from cpugate.dependencies.closure import Binary
    from cpugate.formats.library import Library
    from cpugate.stamp.facts import OperatorRecord


class Clash(Frozen):
    families: tuple[str, str]
    reason: Reason


class Definition(Frozen):
    """One operator of one build."""

    family: str
    binary: Binary
    records: tuple[OperatorRecord, ...]  # its overloads

    @property
    def name(self) -> str:
        return self.records[0].name

    @property
    def meanings(self) -> set[str]:
        return {record.meaning for record in self.records}

    def shown(self, record: OperatorRecord) -> str:
        return f"{record.schema} at {record.location} in {os.path.basename(self.binary.path)}"

    def shown_against(self, other: Definition) -> str:
        """By an overload that the other lacks, if it has one."""
        own = [record for record in self.records if record.meaning not in other.meanings]
        if own or self.meanings == other.meanings:
            return self.shown((own or self.records)[0])
        return f"no such overload in {os.path.basename(self.binary.path)}"


def platform_of(library: Library) -> object:
    """Equal for two binaries that one process could meet."""
    return library.architecture, library.system.os, library.system.libc == "musl"


def find_clashes(families: Mapping[str, Sequence[Binary]]) -> list[Clash]:
    """Find clashes within one plugin folder. Builds for different platforms never clash."""
    first_definitions: dict[object, Definition] = {}
    clashes: dict[object, Clash] = {}
    for definition in definitions_in(families):
        key = platform_of(definition.binary.library), definition.name
        first = first_definitions.setdefault(key, definition)
        reason = _ambiguity(definition) if first is definition else _conflict(first, definition)
        if reason:
            clash = Clash((first.family, definition.family), reason)
            clashes.setdefault((definition.name, definition.family), clash)
    return list(clashes.values())


def definitions_in(families: Mapping[str, Sequence[Binary]]) -> Iterator[Definition]:
    for family in sorted(families):
        for binary in sorted(families[family], key=lambda binary: binary.path):
            by_name: dict[str, list[OperatorRecord]] = {}
            for record in binary.library.stamp.operators:
                if not record.problem:  # or the file is already refused for that
                    by_name.setdefault(record.name, []).append(record)
            for records in by_name.values():
                yield Definition(family, binary, tuple(records))


def mismatch(first: Definition, second: Definition) -> Reason:
    both = f"{first.shown_against(second)}, and {second.shown_against(first)}"
    message = f"{second.name} has two different signatures: {both}"
    return Reason("operator-mismatch", message, second.binary.path)


def _conflict(first: Definition, second: Definition) -> Reason | None:
    """None if the two are builds of one family that agree."""
    if first.meanings != second.meanings:
        return mismatch(first, second)
    if first.family != second.family:
        return _duplicate(first, first.records[0], second, second.records[0])
    return _ambiguity(second)


def _ambiguity(definition: Definition) -> Reason | None:
    """None unless the build has two schemas of this name that no call could tell apart."""
    by_types: dict[str | None, OperatorRecord] = {}
    for record in definition.records:
        earlier = by_types.setdefault(record.takes, record)
        if earlier is record:
            continue
        if earlier.meaning == record.meaning:
            return _duplicate(definition, earlier, definition, record)
        both = f"{definition.shown(earlier)}, and {definition.shown(record)}"
        rule = "be of plugin ABI 2" if record.takes is None else "differ in their parameters' types"
        message = f"{record.name} has two different signatures: {both}; overloads must {rule}"
        return Reason("operator-mismatch", message, definition.binary.path)
    return None


def _duplicate(
    first: Definition, one: OperatorRecord, second: Definition, other: OperatorRecord
) -> Reason:
    message = f"{one.name} is defined twice: {first.shown(one)}, and {second.shown(other)}"
    return Reason("operator-duplicate", message, second.binary.path)
