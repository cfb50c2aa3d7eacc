"""Sets of features: names, prerequisites and ranks, for one instruction set."""

from __future__ import annotations

from cpugate.errors import ConfigError, unknown_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

ISAS = ("x86", "aarch64", "arm", "power")
# Stands for the feature of an instruction that no row accounts for. No target is known to have it.
UNPLACED = "unplaced"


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

    @property
    def places(self) -> list[tuple[str, int]]:
        """`reported`, as pairs of a word and the number of a bit."""
        places = []
        for place in self.reported.split():
            word, bit = place.split(":")
            places.append((word, int(bit)))
        return places

    @property
    def other_spellings(self) -> list[str]:
        return f"{self.flag} {self.spellings}".split()


def _squeeze(name: str) -> str:
    return "".join(char for char in name.lower() if char not in "_-. ")


class FeatureTable:
    def __init__(self, rows: tuple[Any, ...], on_request: str = "") -> None:
        self.rows = {row[0]: Feature(*row) for row in rows}
        # No stamp names these, so no build is made or chosen for them. Systems often hide them.
        self.on_request = frozenset(on_request.split())
        self._ranks = {name: rank for rank, name in enumerate(self.rows)}
        self._names_by_spelling: dict[str, str] = {}  # filled at first use

    def find(self, spelling: str) -> str | None:
        """The name of the feature that `spelling` means, in any common spelling."""
        if not self._names_by_spelling:
            self._names_by_spelling = self._index_spellings()
        return self._names_by_spelling.get(_squeeze(spelling))

    def _index_spellings(self) -> dict[str, str]:
        """A name wins over another row's spelling, and an earlier row over a later."""
        names = {_squeeze(name): name for name in self.rows}
        for row in self.rows.values():
            for spelling in row.other_spellings:
                names.setdefault(_squeeze(spelling), row.name)
        return names

    def find_all(self, spellings: Iterable[str]) -> list[str]:
        """The names of the features that these spellings mean. Unknown ones are left out."""
        return [name for name in map(self.find, spellings) if name]

    def named(self, spelling: str) -> str:
        name = self.find(spelling)
        if name is None:
            raise ConfigError(unknown_name("CPU feature", spelling, self.rows))
        return name

    def with_prerequisites(self, names: Iterable[str]) -> frozenset[str]:
        """What code that uses `names` may rely on."""
        found = set(names)
        for row in reversed(self.rows.values()):  # one pass will do, as prerequisites come first
            if row.name in found:
                found.update(row.requires.split())
        return frozenset(found)

    def usable(self, names: Iterable[str]) -> frozenset[str]:
        """Those of `names` whose prerequisites are all there."""
        offered = set(names)
        kept: set[str] = set()
        for row in self.rows.values():
            if row.name in offered and kept.issuperset(row.requires.split()):
                kept.add(row.name)
        return frozenset(kept)

    def best_first(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._ranks.__getitem__, reverse=True)

    def plainest_first(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._ranks.__getitem__)

    def rank_key(self, names: Iterable[str]) -> tuple[int, ...]:
        """A sort key under which a strict superset is always greater."""
        return tuple(self._ranks[name] for name in self.best_first(names))


_tables: dict[str, FeatureTable] = {}


def feature_table(isa: str) -> FeatureTable:
    """The table, imported at first use. It is empty for s390, RISC-V and the like."""
    if isa not in _tables:
        rows: tuple[Any, ...] = ()
        on_request = ""
        if isa == "x86":
            from cpugate.cpu.x86_features import FEATURES as rows
            from cpugate.cpu.x86_features import ON_REQUEST as on_request
        elif isa == "aarch64":
            from cpugate.cpu.arm_features import AARCH64 as rows
            from cpugate.cpu.arm_features import ON_REQUEST as on_request
        elif isa == "arm":
            from cpugate.cpu.arm_features import ARM as rows
        elif isa == "power":
            from cpugate.cpu.power_features import FEATURES as rows
        _tables[isa] = FeatureTable(rows, on_request)
    return _tables[isa]
