"""Tables of a binary that are read whole, because they are too long to read entry by entry."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Iterable

from cpugate._region import Region
from cpugate.errors import FileError

MAX_TABLE_BYTES = 1 << 30
# A C++ symbol can be much longer, but its beginning tells a reader enough.
SHORT_NAME_BYTES = 1024


def read_table(region: Region, offset: int, size: int) -> bytes:
    """As many of these bytes as the region holds."""
    if min(size, region.size) > MAX_TABLE_BYTES:
        raise FileError(f"a table is larger than the limit of {MAX_TABLE_BYTES} bytes")
    return region.peek(offset, size)


def whole_entries(data: bytes, entry_size: int) -> bytes:
    """The data, less an entry that is cut short."""
    return data[: len(data) - len(data) % entry_size]


def numbers(typecode: str, data: bytes, byte_order: str = "little") -> array[int]:
    """The integers in `data`. `typecode` is that of `array`."""
    values = array(typecode)
    values.frombytes(whole_entries(data, values.itemsize))
    if byte_order != sys.byteorder:
        values.byteswap()
    return values


def name_in(strings: bytes, offset: int) -> str:
    """The name that starts at an offset of a string table, cut to SHORT_NAME_BYTES."""
    limit = offset + SHORT_NAME_BYTES
    end = strings.find(0, offset, limit)
    return strings[offset : limit if end < 0 else end].decode("utf-8", "replace")


def offsets_of(texts: Iterable[str], strings: bytes) -> set[int]:
    """Wherever a string table has one of these texts."""
    offsets = set()
    for text in map(str.encode, texts):
        offset = strings.find(text)
        while offset >= 0:
            offsets.add(offset)
            offset = strings.find(text, offset + 1)
    return offsets
