"""Which slots of a Mach-O file point into the file itself, in both of dyld's formats."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence

from cpugate.audit.image import Image, numbers
from cpugate.errors import FileError

# <mach-o/loader.h>'s REBASE_OPCODE_*, without the low four bits that hold a small operand.
_SET_SEGMENT, _ADD, _ADD_SCALED, _REPEAT_SMALL, _REPEAT, _ONCE_AND_ADD, _REPEAT_AND_ADD = range(
    2, 9
)
# <mach-o/fixup-chains.h>: DYLD_CHAINED_PTR_64, and the one that counts from the image's base.
_ABSOLUTE, _FROM_BASE, _NO_CHAIN = 2, 6, 0xFFFF
_SEGMENT_STARTS = struct.Struct("<IHHQIH")


def _uleb128(data: Iterator[int]) -> int:
    value = 0
    for shift, byte in zip(range(0, 70, 7), data, strict=False):
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value


def rebased_by_opcodes(opcodes: bytes, segments: Sequence[int], file_size: int) -> Iterator[int]:
    data, slot, left = iter(opcodes), 0, file_size // 8
    for byte in data:
        opcode, small = byte >> 4, byte & 15
        if opcode == _SET_SEGMENT:
            slot = segments[small] + _uleb128(data)
        elif opcode in (_ADD, _ADD_SCALED):
            slot = (slot + (_uleb128(data) if opcode == _ADD else 8 * small)) % (1 << 64)
        elif opcode >= _REPEAT_SMALL:
            count = small if opcode == _REPEAT_SMALL else opcode == _ONCE_AND_ADD or _uleb128(data)
            step = 8 + (_uleb128(data) if opcode >= _ONCE_AND_ADD else 0)
            if (left := left - count) < 0:
                raise FileError("damaged: it claims more pointers than it has room for")
            yield from range(slot, slot + count * step, step)
            slot = (slot + count * step) % (1 << 64)


def rebased_by_chains(image: Image, table: bytes) -> Iterator[tuple[int, int]]:
    """Each slot with its target. A slot holds the distance to the next in its page."""
    starts = int.from_bytes(table[4:8], "little")
    count = min(int.from_bytes(table[starts : starts + 4], "little"), 255)
    left = image.region.size // 1024 + 255
    for offset in filter(None, numbers("I", table[starts + 4 : starts + 4 + 4 * count])):
        _, page_size, form, segment, _, pages = _SEGMENT_STARTS.unpack_from(table, starts + offset)
        if form not in (_ABSOLUTE, _FROM_BASE):
            raise FileError(f"its pointers are in dyld's format {form}, which is not read")
        if (left := left - pages) < 0:
            raise FileError("damaged: it claims more pages than it has")
        first = starts + offset + _SEGMENT_STARTS.size
        for index, at in enumerate(numbers("H", table[first : first + 2 * pages])):
            address = image.base + segment + index * page_size
            page = image.read(address, page_size) if at != _NO_CHAIN else b""
            while at + 8 <= len(page):
                word = int.from_bytes(page[at : at + 8], "little")
                if not word >> 63:  # or else it is bound to a symbol
                    yield address + at, word % (1 << 36) + image.base * (form == _FROM_BASE)
                at += 4 * (word >> 51 & 0xFFF) or len(page)
