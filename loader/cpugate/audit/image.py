"""A binary as its loader would lay it out, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from cpugate._region import Region
from cpugate.audit._engine import POINTER_KIND_MASK, POINTS_HERE
from cpugate.audit.columns import indices_in_range
from cpugate.audit.exports import Exports
from cpugate.errors import FileError
from cpugate.formats.tables import numbers, read_table

_READ_AHEAD_BYTES = 4096
_PACKER_MARK = b"UPX!"
_PACKER_HEAD_BYTES = 1024
_PACKER_TAIL_BYTES = 64

Area = tuple[int, int]  # an address and a size


class Segment(NamedTuple):
    address: int
    size: int  # of what the file holds
    offset: int
    is_writable: bool
    memory_size: int  # zeros fill the rest

    @property
    def area(self) -> Area:
        """Where the file's bytes lie."""
        return self.address, self.size

    def after(self, skipped: int) -> Segment:
        """What is left of it, past some of the file's bytes."""
        return Segment(
            self.address + skipped,
            self.size - skipped,
            self.offset + skipped,
            self.is_writable,
            self.memory_size - skipped,
        )


class Import(NamedTuple):
    name: str
    library: str = ""  # where the file says that it comes from


class Image(ABC):
    is_fixed = False  # it is not relocated, so its code may hold addresses as plain numbers

    def __init__(self, region: Region, segments: Iterable[Segment], code: Iterable[Area]) -> None:
        self.region = region
        self.segments = sorted(segment for segment in segments if segment.memory_size)
        if sum(segment.size for segment in self.segments) > 2 * region.size:
            raise FileError("damaged: its segments claim more bytes than it has")
        self._segment_starts = [segment.address for segment in self.segments]
        self.base = self._segment_starts[0] if self.segments else 0
        self._set_code(code)

    def _set_code(self, areas: Iterable[Area]) -> None:
        self.code: list[range] = []
        for address, size in sorted(areas):
            start = max(address, self.code[-1].stop) if self.code else address
            stop = min(address + size, start + self._bytes_left(start))
            if start < stop:
                self.code.append(range(start, stop))
        self._code_starts = [part.start for part in self.code]
        self.code_size = sum(map(len, self.code))

    def _segment_before(self, address: int) -> Segment | None:
        """The last segment that starts at or before an address."""
        index = bisect_right(self._segment_starts, address) - 1
        return self.segments[index] if index >= 0 else None

    def _bytes_left(self, address: int) -> int:
        """How many bytes of the file one segment holds from an address on."""
        segment = self._segment_before(address)
        return max(segment.address + segment.size - address, 0) if segment else 0

    def read(self, address: int, size: int) -> bytes:
        """As many of these bytes as one segment holds."""
        segment = self._segment_before(address)
        if segment is None:
            return b""
        skipped = address - segment.address
        return self.table(segment.offset + skipped, min(size, segment.size - skipped))

    def table(self, offset: int, size: int) -> bytes:
        """Like `read`, at an offset in the file."""
        return read_table(self.region, offset, size)

    def integer(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little")

    @property
    def is_packed(self) -> bool:
        """Whether UPX has left its mark: after the headers, or in a trailer at the file's end."""
        head = self.region.peek(0, _PACKER_HEAD_BYTES)
        tail = self.region.peek(max(self.region.size - _PACKER_TAIL_BYTES, 0), _PACKER_TAIL_BYTES)
        return _PACKER_MARK in head or _PACKER_MARK in tail

    def is_code(self, address: int) -> bool:
        index = bisect_right(self._code_starts, address) - 1
        return index >= 0 and address in self.code[index]

    def names_of(self, addresses: Iterable[int]) -> dict[int, str]:
        """The symbols at exactly these addresses, where there are any."""
        return dict(self.exports.named(self.exports.at(addresses)))

    def _words_in(self, address: int, size: int) -> Iterator[tuple[int, int]]:
        """The aligned words that are not zero, each after its address."""
        start = address + -address % 8  # rounded up
        words = numbers("Q", self.read(start, address + size - start))
        return ((start + 8 * index, word) for index, word in enumerate(words) if word)

    def _refuse_overlaps(self, areas: list[Area]) -> None:
        """Areas that overlap would have the same bytes read again and again."""
        if sum(min(size, self._bytes_left(start)) for start, size in areas) > self.region.size:
            raise FileError("damaged: its sections claim more bytes than it has")

    def _pointers_in(self, slots: Iterable[int]) -> Iterator[int]:
        """The rows of `pointers` for slots that hold their own targets."""
        window = b""
        window_start = 0
        for slot in slots:
            if not 0 <= slot - window_start <= len(window) - 8:
                window = self.read(slot, _READ_AHEAD_BYTES)
                window_start = slot
            if len(window) >= 8:
                offset = slot - window_start
                target = int.from_bytes(window[offset : offset + 8], "little")
                yield from (slot, target, POINTS_HERE)

    def _targets_in(self, address: int, size: int) -> list[int]:
        """What the slots in an area point to, in their order."""
        if not size:
            return []
        rows = self.pointers
        slots = range(address, address + size)
        targets = []
        for row in sorted(indices_in_range(rows[::3], slots), key=lambda row: rows[3 * row]):
            _, target, kind = rows[3 * row : 3 * row + 3]
            if kind & POINTER_KIND_MASK == POINTS_HERE:
                targets.append(target)
        return targets

    def _loaders_tables(self) -> list[Area]:
        """What only the loader and the unwinder read, in order."""
        return []

    def segments_for_code(self) -> list[Segment]:
        """With zeros in place of the loader's tables, which can be a quarter of a large library."""
        unread = self._loaders_tables()
        pieces = []
        for segment in self.segments:
            rest = segment
            for address, size in unread:
                kept = address - rest.address
                if kept >= 0 and kept + size <= rest.size:
                    pieces.append(rest._replace(size=kept, memory_size=kept + size))
                    rest = rest.after(kept + size)
            pieces.append(rest)
        return [piece for piece in pieces if piece.memory_size]

    def thread_locals(self) -> list[int]:
        """Where their first values lie. The loader copies those, so no code names them."""
        return []

    def finalisers(self) -> list[int]:
        """What the loader runs when the process ends."""
        return []

    @cached_property
    @abstractmethod
    def functions(self) -> Sequence[int]:
        """The start and size of each function that the unwind table lists, in order."""

    @abstractmethod
    def boundaries(self) -> list[int]:
        """Where sections and other objects are known to start."""

    @cached_property
    @abstractmethod
    def exports(self) -> Exports: ...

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
