"""Sets of features: names, prerequisites and ranks, for one instruction set."""

from __future__ import annotations

from cpugate.errors import ConfigError, unknown_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

ISAS = ("x86", "aarch64", "arm", "power")


class Feature:
    """One row of a feature table. A later row ranks higher, and prerequisites come first.

    Lists are written as words with spaces between.
    """

    def __init__(
        self,
        name: str,
        macros: str,
        reported: str,
        requires: str = "",
        flag: str = "",
        state: int = 0,
        spellings: str = "",
    ) -> None:
        self.name = name  # as Linux spells it
        self.macros = macros  # any of these in a stamp makes the feature a need
        self.reported = reported  # "WORD:BIT" in the raw answers of `detect`; any one will do
        self.requires = requires
        self.flag = flag  # gcc's and clang's word for it: -mFLAG, or +FLAG on ARM
        self.state = state  # the XCR0 bits that the operating system must have set
        self.spellings = spellings  # other names that users may write


def _squeeze(name: str) -> str:
    return "".join(char for char in name.lower() if char not in "_-. ")


class FeatureTable:
    def __init__(self, rows: tuple[Any, ...]) -> None:
        self.rows = {row[0]: Feature(*row) for row in rows}
        self._ranks = {name: rank for rank, name in enumerate(self.rows)}
        self._spellings: dict[str, str] = {}

    def find(self, spelling: str) -> str | None:
        """The name of the feature that `spelling` means, in any common spelling."""
        if not self._spellings:
            # A name wins over another row's spelling, and an earlier row over a later.
            rows = list(self.rows.values())
            others = [(s, row.name) for row in rows for s in f"{row.flag} {row.spellings}".split()]
            pairs = [*reversed(others), *((row.name, row.name) for row in rows)]
            self._spellings = {_squeeze(each): name for each, name in pairs}
        return self._spellings.get(_squeeze(spelling))

    def named(self, spelling: str) -> str:
        name = self.find(spelling)
        if name is None:
            raise ConfigError(unknown_name("CPU feature", spelling, self.rows))
        return name

    def with_prerequisites(self, names: Iterable[str]) -> frozenset[str]:
        """What code that uses `names` may rely on."""
        found = set(names)
        for row in reversed(self.rows.values()):
            if row.name in found:
                found.update(row.requires.split())
        return frozenset(found)

    def usable(self, names: Iterable[str]) -> frozenset[str]:
        """Those of `names` whose prerequisites are all there."""
        offered, kept = set(names), set[str]()
        for row in self.rows.values():
            if row.name in offered and kept.issuperset(row.requires.split()):
                kept.add(row.name)
        return frozenset(kept)

    def best_first(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._ranks.__getitem__, reverse=True)

    def rank_key(self, names: Iterable[str]) -> tuple[int, ...]:
        """A sort key under which a strict superset is always greater."""
        return tuple(self._ranks[name] for name in self.best_first(names))


_tables: dict[str, FeatureTable] = {}


def feature_table(isa: str) -> FeatureTable:
    """The table, imported at first use. It is empty for s390, RISC-V and the like."""
    if isa not in _tables:
        rows: tuple[Any, ...] = ()
        if isa == "x86":
            from cpugate.cpu.x86_features import FEATURES as rows
        elif isa == "aarch64":
            from cpugate.cpu.arm_features import AARCH64 as rows
        elif isa == "arm":
            from cpugate.cpu.arm_features import ARM as rows
        elif isa == "power":
            from cpugate.cpu.power_features import FEATURES as rows
        _tables[isa] = FeatureTable(rows)
    return _tables[isa]
