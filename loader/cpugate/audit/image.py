"""A binary as its loader would lay it out, whatever its format."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from cpugate._region import Region
from cpugate.errors import FileError

MAX_TABLE_BYTES = 1 << 30
# What the loader leaves in a slot, as the engine numbers it. Only the loader writes a linkage slot.
POINTS_HERE, POINTS_TO_IMPORT, POINTS_BY_RESOLVER, LINKAGE = 0, 1, 2, 4


class Segment(NamedTuple):
    address: int
    size: int  # of what the file holds
    offset: int
    is_writable: bool
    memory_size: int  # zeros fill the rest


class Import(NamedTuple):
    name: str
    library: str = ""  # where the file says that it comes from


class Export(NamedTuple):
    address: int
    name: str
    is_weak: bool = False  # a copy of an inline function, or of a template
    is_resolver: bool = False


def numbers(kind: str, data: bytes) -> array[int]:
    """The little-endian integers in `data`, for tables too long to unpack entry by entry."""
    values = array(kind)
    values.frombytes(memoryview(data)[: len(data) - len(data) % values.itemsize])
    if sys.byteorder == "big":
        values.byteswap()
    return values


def name_in(strings: bytes, offset: int) -> str:
    return strings[offset : offset + 1024].partition(b"\0")[0].decode("utf-8", "replace")


class Image(ABC):
    is_fixed = False  # it is not relocated, so its code may hold addresses as plain numbers

    def __init__(
        self, region: Region, segments: Iterable[Segment], code: Iterable[tuple[int, int]]
    ) -> None:
        self.region = region
        self.segments = sorted(segment for segment in segments if segment.memory_size)
        if sum(segment.size for segment in self.segments) > 2 * region.size:
            raise FileError("damaged: its segments claim more bytes than it has")
        self._segment_starts = [segment.address for segment in self.segments]
        self.base = self._segment_starts[0] if self.segments else 0
        self.code: list[range] = []
        for address, size in sorted(code):
            start = max(address, self.code[-1].stop) if self.code else address
            stop = min(address + size, start + self._locate(start)[1])
            if start < stop:
                self.code.append(range(start, stop))
        self._code_starts = [part.start for part in self.code]
        self.code_size = sum(map(len, self.code))

    def _locate(self, address: int) -> tuple[int, int]:
        """The offset of an address, and how many bytes of its segment follow."""
        index = bisect_right(self._segment_starts, address) - 1
        if index < 0:
            return 0, 0
        start, size, offset, *_ = self.segments[index]
        return offset + address - start, max(start + size - address, 0)

    def read(self, address: int, size: int) -> bytes:
        """As many of these bytes as one segment holds."""
        offset, left = self._locate(address)
        return self.table(offset, min(size, left))

    def table(self, offset: int, size: int) -> bytes:
        if min(size, self.region.size) > MAX_TABLE_BYTES:
            raise FileError(f"a table is larger than the limit of {MAX_TABLE_BYTES} bytes")
        return self.region.peek(offset, size)

    def integer(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def is_code(self, address: int) -> bool:
        index = bisect_right(self._code_starts, address) - 1
        return index >= 0 and address in self.code[index]

    def names_of(self, addresses: Iterable[int]) -> dict[int, str]:
        """The symbols at exactly these addresses, where there are any."""
        wanted = set(addresses)
        return {each.address: each.name for each in self.exports if each.address in wanted}

    def _words_in(self, address: int, size: int) -> Iterator[tuple[int, int]]:
        """The aligned words that are not zero, each after its address."""
        start = address + -address % 8
        words = numbers("Q", self.read(start, address + size - start))
        return ((start + 8 * at, word) for at, word in enumerate(words) if word)

    def _within_the_file(self, areas: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Areas that overlap would have the same bytes read again and again."""
        if sum(min(size, self._locate(start)[1]) for start, size in areas) > self.region.size:
            raise FileError("damaged: its sections claim more bytes than it has")
        return areas

    def _pointers_in(self, slots: Iterable[int]) -> Iterator[int]:
        """The rows for slots that hold their own targets."""
        page, words = -1, b""
        for slot in slots:
            if not 0 <= slot - page <= len(words) - 8:
                page, words = slot, self.read(slot, 4096)
            if len(words) >= 8:
                target = int.from_bytes(words[slot - page : slot - page + 8], "little")
                yield from (slot, target, POINTS_HERE)

    def _targets_in(self, areas: Iterable[tuple[int, int]]) -> Iterator[int]:
        """What the slots in these areas point to, in their order."""
        rows = self.pointers
        for slots in (range(start, start + size) for start, size in areas if size):
            found = sorted((slot, 3 * at) for at, slot in enumerate(rows[::3]) if slot in slots)
            yield from (rows[at + 1] for _, at in found if rows[at + 2] & 3 == POINTS_HERE)

    def finalisers(self) -> list[int]:
        """What the loader runs when the process ends."""
        return []

    @abstractmethod
    def functions(self) -> Sequence[int]:
        """The start and size of each function that the unwind table lists, in order."""

    @abstractmethod
    def boundaries(self) -> list[int]:
        """Where sections and other objects are known to start."""

    @cached_property
    @abstractmethod
    def exports(self) -> list[Export]:
        """Functions and variables."""

    @cached_property
    @abstractmethod
    def imports(self) -> list[Import]: ...

    @cached_property
    @abstractmethod
    def pointers(self) -> array[int]:
        """Rows of a slot, an address or the index of an import, and the kind of pointer."""

    @abstractmethod
    def initialisers(self) -> list[int]:
        """What the loader runs, in order."""

    @abstractmethod
    def program_entry(self) -> int:
        """Where an executable starts."""
