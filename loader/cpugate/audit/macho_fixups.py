"""Which slots of a Mach-O file point into the file itself, in both of dyld's formats."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence

from cpugate.audit.image import Image
from cpugate.errors import FileError
from cpugate.formats.tables import numbers

# <mach-o/loader.h>'s REBASE_OPCODE_*, without the low four bits that hold a small operand.
_SET_SEGMENT = 2
_ADD = 3
_ADD_SCALED = 4
_REPEAT_SMALL = 5
_REPEAT = 6
_ONCE_AND_ADD = 7
_REPEAT_AND_ADD = 8
_ADDRESS_MASK = (1 << 64) - 1

# From <mach-o/fixup-chains.h>.
_DYLD_CHAINED_PTR_64 = 2
_DYLD_CHAINED_PTR_64_OFFSET = 6  # its targets count from the image's base
_MAX_SEGMENTS = 255
_SEGMENT_STARTS = struct.Struct("<IHHQIH")  # dyld_chained_starts_in_segment
_DYLD_CHAINED_PTR_START_NONE = 0xFFFF


def _uleb128(data: Iterator[int]) -> int:
    value = 0
    for shift, byte in zip(range(0, 70, 7), data, strict=False):
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value


def _count_and_stride(opcode: int, small: int, data: Iterator[int]) -> tuple[int, int]:
    """Of the slots that one opcode rebases. Its further operands are taken from `data`."""
    if opcode == _REPEAT_SMALL:
        return small, 8
    if opcode == _REPEAT:
        return _uleb128(data), 8
    count = 1 if opcode == _ONCE_AND_ADD else _uleb128(data)
    return count, 8 + _uleb128(data)


def rebased_by_opcodes(opcodes: bytes, segments: Sequence[int], file_size: int) -> Iterator[int]:
    """Each slot. It holds its own target."""
    data = iter(opcodes)
    slot = 0
    slots_left = file_size // 8
    for byte in data:
        opcode, small = divmod(byte, 16)
        if opcode == _SET_SEGMENT:
            slot = segments[small] + _uleb128(data)
        elif opcode == _ADD:
            slot = (slot + _uleb128(data)) & _ADDRESS_MASK
        elif opcode == _ADD_SCALED:
            slot = (slot + 8 * small) & _ADDRESS_MASK
        elif opcode >= _REPEAT_SMALL:
            count, stride = _count_and_stride(opcode, small, data)
            slots_left -= count
            if slots_left < 0:
                raise FileError("damaged: it claims more pointers than it has room for")
            yield from range(slot, slot + count * stride, stride)
            slot = (slot + count * stride) & _ADDRESS_MASK


def rebased_by_chains(image: Image, table: bytes) -> Iterator[tuple[int, int]]:
    """Each slot with its target."""
    starts = int.from_bytes(table[4:8], "little")
    segment_count = min(int.from_bytes(table[starts : starts + 4], "little"), _MAX_SEGMENTS)
    # Far more than a sound file has, whose pages are at least 4 KiB.
    pages_left = image.region.size // 1024 + _MAX_SEGMENTS
    for offset in numbers("I", table[starts + 4 : starts + 4 + 4 * segment_count]):
        if not offset:  # the segment has no fixups
            continue
        _, page_size, form, segment, _, pages = _SEGMENT_STARTS.unpack_from(table, starts + offset)
        if form not in (_DYLD_CHAINED_PTR_64, _DYLD_CHAINED_PTR_64_OFFSET):
            raise FileError(f"its pointers are in dyld's format {form}, which is not read")
        pages_left -= pages
        if pages_left < 0:
            raise FileError("damaged: it claims more pages than it has")
        target_base = image.base if form == _DYLD_CHAINED_PTR_64_OFFSET else 0
        page_starts = starts + offset + _SEGMENT_STARTS.size
        for index, first in enumerate(numbers("H", table[page_starts : page_starts + 2 * pages])):
            if first != _DYLD_CHAINED_PTR_START_NONE:
                address = image.base + segment + index * page_size
                for slot, target in _chain(image.read(address, page_size), first):
                    yield address + slot, target_base + target


def _chain(page: bytes, offset: int) -> Iterator[tuple[int, int]]:
    """The offset and target of each rebased slot. A slot holds the distance to the next."""
    while offset + 8 <= len(page):
        word = int.from_bytes(page[offset : offset + 8], "little")
        is_bound_to_symbol = word >> 63
        if not is_bound_to_symbol:
            yield offset, word & ((1 << 36) - 1)
        distance = 4 * ((word >> 51) & 0xFFF)
        if not distance:
            return
        offset += distance
