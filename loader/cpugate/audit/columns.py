"""Tables of 64-bit numbers, as the engine takes them, and searches of their columns."""

from __future__ import annotations

from array import array
from collections.abc import Iterable

from cpugate.audit._engine import indices_within

_LARGEST = (1 << 64) - 1


def table(numbers: Iterable[int]) -> bytes:
    if not (isinstance(numbers, array) and numbers.typecode == "Q"):
        numbers = array("Q", numbers)
    return numbers.tobytes()


def indices_in_range(column: Iterable[int], wanted: range) -> list[int]:
    return indices_within(table(column), _ranges([(wanted.start, wanted.stop)]))


def indices_among(column: Iterable[int], wanted: Iterable[int]) -> list[int]:
    return indices_within(table(column), _ranges((one, one + 1) for one in sorted(set(wanted))))


def _ranges(ranges: Iterable[tuple[int, int]]) -> bytes:
    """In a damaged file, one may end past the last address."""
    return table(min(bound, _LARGEST) for bounds in ranges for bound in bounds)
