"""The sites of a file: the instructions that ask about the CPU, or that the target lacks."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

# A mark takes the place of an instruction's first byte. In 64-bit code none of these is an opcode,
# so each raises SIGILL. The bytes that follow a mark stay, and tell CPUID from XGETBV.
LACKING = 0x06
QUESTION = 0x07
READER = 0x0E  # the start of a function that may read code as data


class CodeRead(NamedTuple):
    """An instruction that may read code as data, as one that hashes it does."""

    function: int  # the offset of the one that takes the code's address
    reader: int  # the instruction's own offset
    # Where it reads. Registers have the numbers of their encoding, or -1.
    base_register: int
    index_register: int
    scale: int
    displacement: int
    kind: int  # READS_ITSELF, READS_BY_IMPORT or READS_TABLE_OF_CODE


@dataclass(frozen=True)
class Sites:
    packed_offsets: bytes = b""  # in the file, as 32-bit numbers in rising order
    originals: bytes = b""  # the first byte at each
    marks: bytes = b""
    packed_function_starts: bytes = b""
    doubtful_bytes: int = 0  # that may be code with a site or may be data, and are left alone
    reads: tuple[tuple[Any, ...], ...] = ()  # each with the fields of a CodeRead

    @cached_property
    def offsets(self) -> memoryview:
        return memoryview(self.packed_offsets).cast("I")

    def index_of(self, offset: int) -> int | None:
        index = bisect_left(self.offsets, offset)
        return index if index < len(self.offsets) and self.offsets[index] == offset else None

    def indices_within(self, offsets: range) -> range:
        return range(
            bisect_left(self.offsets, offsets.start), bisect_left(self.offsets, offsets.stop)
        )

    def function_at(self, offset: int) -> range:
        """The offsets up to the next function's start."""
        starts = memoryview(self.packed_function_starts).cast("I")
        following = bisect_right(starts, offset)
        start = starts[following - 1] if following else 0
        return range(start, starts[following] if following < len(starts) else 1 << 32)

    def reads_of(self, function: int) -> list[CodeRead]:
        reads = (CodeRead(*fields) for fields in self.reads)
        return [read for read in reads if read.function == function]

    def with_mark(self, offset: int, original: int, mark: int) -> Sites:
        index = bisect_left(self.offsets, offset)
        after = index if self.index_of(offset) is None else index + 1
        offsets = array("I", self.packed_offsets)
        offsets[index:after] = array("I", [offset])
        return replace(
            self,
            packed_offsets=offsets.tobytes(),
            originals=self.originals[:index] + bytes([original]) + self.originals[after:],
            marks=self.marks[:index] + bytes([mark]) + self.marks[after:],
        )
