"""A binary as its loader would lay it out, whatever its format."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from cpugate._files import Region
from cpugate.errors import FileError

MAX_TABLE_BYTES = 256 << 20
MAX_SCANNED_BYTES = 4 << 20
MAX_NAMES = 50_000
MODULE_ENTRY = "PyInit_"
_PAGE_BYTES, _PAGE_OVERLAP, _CACHED_PAGES = 4096, 256, 2048

Callee = int | str  # an address in the file, or the name of an import


class Segment(NamedTuple):
    address: int
    size: int  # of what the file holds
    offset: int
    is_writable: bool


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
    """Tables are read at first use: most audits need few of them."""

    # Whether compilers put intrinsics into functions built for less, as MSVC does.
    mixes_targets = False
    # Whether the unwind table leaves out functions that call nothing.
    omits_leaves = False

    def __init__(
        self, region: Region, segments: Iterable[Segment], code: Iterable[tuple[int, int]]
    ) -> None:
        self.region = region
        self._page = lru_cache(_CACHED_PAGES)(
            partial(region.peek, size=_PAGE_BYTES + _PAGE_OVERLAP)
        )
        self.segments = sorted(segment for segment in segments if segment.size)
        self._segment_starts = [segment.address for segment in self.segments]
        self.code: list[range] = []
        for address, size in sorted(code):
            start = max(address, self.code[-1].stop) if self.code else address
            stop = min(address + size, start + self._locate(start)[1])
            if start < stop:
                self.code.append(range(start, stop))
        self._code_starts = [part.start for part in self.code]
        self.code_size = sum(map(len, self.code))
        if self.code_size > region.size:
            raise FileError("damaged: it claims more code than it has bytes")

    def _locate(self, address: int) -> tuple[int, int]:
        """The offset of an address, and how many bytes of its segment follow."""
        index = bisect_right(self._segment_starts, address) - 1
        if index < 0:
            return 0, 0
        start, size, offset, _ = self.segments[index]
        return offset + address - start, max(start + size - address, 0)

    def read(self, address: int, size: int) -> bytes:
        """As many of these bytes as one segment holds."""
        offset, left = self._locate(address)
        size = min(size, left)
        if size > _PAGE_OVERLAP:
            return self.table(offset, size)
        # Following control flow makes many small reads, close together.
        start = offset % _PAGE_BYTES
        return self._page(offset - start)[start : start + size]

    def table(self, offset: int, size: int) -> bytes:
        if min(size, self.region.size) > MAX_TABLE_BYTES:
            raise FileError(f"a table is larger than the limit of {MAX_TABLE_BYTES} bytes")
        return self.region.peek(offset, size)

    def integer(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def code_left(self, address: int) -> int:
        """How many bytes of code start here; 0 outside the code."""
        index = bisect_right(self._code_starts, address) - 1
        return max(self.code[index].stop - address, 0) if index >= 0 else 0

    def is_constant(self, address: int) -> bool:
        segment = self.segments[bisect_right(self._segment_starts, address) - 1]
        return 0 <= address - segment.address < segment.size and not segment.is_writable

    def is_start(self, address: int) -> bool:
        index = bisect_left(self.starts, address)
        return index < len(self.starts) and self.starts[index] == address

    def function(self, index: int) -> range:
        """The addresses of a listed function."""
        start = self.starts[index]
        size = min(self._size(index), self.code_left(start))
        if index + 1 < len(self.starts):
            size = min(size, self.starts[index + 1] - start)
        return range(start, start + size)

    def function_at(self, address: int) -> range | None:
        index = bisect_right(self.starts, address) - 1
        return found if index >= 0 and address in (found := self.function(index)) else None

    def name_of(self, address: int) -> str:
        """The symbol at exactly this address, if any."""
        return self.exports.get(address, "")

    def _aligned_code_addresses(self, values: Iterable[int]) -> Iterator[int]:
        """Of words that may be anything, those that look like pointers to functions."""
        return (value for value in values if value % 16 == 0 and self.code_left(value))

    def _data_words(self) -> Iterator[int]:
        budget = MAX_SCANNED_BYTES
        for address, size, *_ in reversed(self.segments):
            if not self.code_left(address):
                data = self.read(address + -address % 8, min(size, budget))
                budget -= len(data)
                yield from numbers("Q", data)

    @cached_property
    def resolvers(self) -> list[int]:
        """The functions that the loader asks which of several others to bind."""
        return []

    @cached_property
    @abstractmethod
    def starts(self) -> Sequence[int]:
        """The sorted addresses of the functions that the unwind table lists."""

    @abstractmethod
    def _size(self, index: int) -> int:
        """The most bytes that a listed function may have."""

    @cached_property
    @abstractmethod
    def exports(self) -> dict[int, str]:
        """The exported functions, by address."""

    @cached_property
    @abstractmethod
    def imports(self) -> list[str]: ...

    @abstractmethod
    def initialisers(self) -> list[int]:
        """What the loader runs."""

    @abstractmethod
    def program_entry(self) -> int:
        """Where an executable starts."""

    def module_entries(self) -> list[int]:
        """What Python calls on import."""
        return [at for at, name in self.exports.items() if name.startswith(MODULE_ENTRY)]

    @abstractmethod
    def pointer(self, slot: int) -> Callee:
        """What the loader leaves in a pointer; 0 if that is not known."""

    @abstractmethod
    def is_linkage(self, slot: int) -> bool:
        """Whether only the loader writes a pointer. A call through any other may go anywhere."""

    @abstractmethod
    def code_pointers(self) -> set[int]:
        """The addresses of code that the file's data holds."""
