"""A file's exported functions and variables."""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, compress, count, repeat
from typing import NamedTuple

from cpugate.audit.columns import indices_among
from cpugate.formats.tables import name_in, offsets_of

PUBLIC = 0
WEAK = 1  # a copy of an inline function, or of a template
RESOLVER = 2  # of an ifunc


class Exports(NamedTuple):
    """Columns, since a large library has half a million. An export is an index into them.

    Their names can take 100 MB, so those are read for each question, and not kept.
    """

    addresses: Sequence[int]
    kinds: bytes
    name_offsets: Sequence[int]
    read_strings: Callable[[], bytes]

    @staticmethod
    def of(rows: Sequence[tuple[int, int, str]]) -> Exports:
        """From each one's address, kind and name."""
        names = [name.encode() + b"\0" for _, _, name in rows]
        strings = b"".join(names)
        return Exports(
            addresses=array("Q", (address for address, _, _ in rows)),
            kinds=bytes(kind for _, kind, _ in rows),
            name_offsets=list(accumulate(map(len, names), initial=0))[:-1],
            read_strings=lambda: strings,
        )

    def at(self, addresses: Iterable[int]) -> list[int]:
        return indices_among(self.addresses, addresses)

    def of_kind(self, kind: int) -> list[int]:
        is_of_kind = bytes(number == kind for number in range(256))
        return list(compress(count(), self.kinds.translate(is_of_kind)))

    def starting_with(self, pattern: str) -> list[int]:
        """Those whose names start with a match of a regular expression."""
        match = re.compile(pattern.encode()).match
        return list(compress(count(), map(match, repeat(self.read_strings()), self.name_offsets)))

    def with_prefixes(self, prefixes: Iterable[str]) -> list[int]:
        """Those whose names start with one of these texts. It is quick if the texts are rare."""
        return indices_among(self.name_offsets, offsets_of(prefixes, self.read_strings()))

    def addresses_of(self, exports: Iterable[int]) -> list[int]:
        return list(map(self.addresses.__getitem__, exports))

    def names_of(self, exports: Sequence[int]) -> list[str]:
        strings = self.read_strings() if exports else b""
        return [name_in(strings, self.name_offsets[export]) for export in exports]

    def named(self, exports: Sequence[int]) -> list[tuple[int, str]]:
        """The address and the name of each."""
        return list(zip(self.addresses_of(exports), self.names_of(exports), strict=True))
