"""The functions that an ELF file's unwind table lists, by the LSB's "Exception Frames"."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Sequence

from cpugate.audit.image import Area, Image
from cpugate.formats.tables import numbers

# Version 1, with a 4-byte count and 4-byte offsets: all that linkers write.
_USUAL_HEADER = b"\x01\x1b\x03\x3b"
_COUNT_OFFSET = 8
_TABLE_OFFSET = 12
# A frame description starts with its length, the offset of its common part, and its function's
# start. The function's size follows.
_DESCRIPTION = struct.Struct("<IIi")
_START_OFFSET = 8
_SIZE_OFFSET = 12


def has_search_table(image: Image, header: int) -> bool:
    """Whether a .eh_frame_hdr that can be read is at this address."""
    return image.read(header, len(_USUAL_HEADER)) == _USUAL_HEADER


def functions_by_search_table(image: Image, header: int) -> array[int]:
    """The start and size of each function, in order."""
    count = image.integer(header + _COUNT_OFFSET, 4)
    pairs = numbers("i", image.read(header + _TABLE_OFFSET, 8 * count))
    return _functions(image, header, pairs[::2], pairs[1::2])


def functions_by_descriptions(image: Image, eh_frame: Area) -> array[int]:
    """The same, for a file that has no search table, as a static executable has none."""
    address, size = eh_frame
    frames = image.read(address, size)
    pairs = []
    offset = 0
    while offset + _DESCRIPTION.size <= len(frames):
        length, common_part, start = _DESCRIPTION.unpack_from(frames, offset)
        if not length:
            break
        if common_part:  # or else it is a common part itself
            pairs.append((offset + _START_OFFSET + start, offset))
        offset += 4 + length
    pairs.sort()
    starts = [start for start, _ in pairs]
    descriptions = [description for _, description in pairs]
    return _functions(image, address, starts, descriptions)


def _functions(
    image: Image, base: int, starts: Sequence[int], descriptions: Sequence[int]
) -> array[int]:
    """The functions' starts, and their descriptions, are given as offsets from `base`."""
    first = min(descriptions, default=0)
    last = max(descriptions, default=0)
    frames = image.read(base + first, last - first + _SIZE_OFFSET + 4)
    count = min(len(starts), len(descriptions))
    fields = [description - first + _SIZE_OFFSET for description in descriptions[:count]]
    sizes = [int.from_bytes(frames[field : field + 4], "little") for field in fields]
    rows = array("Q", bytes(16 * count))
    rows[::2] = array("Q", [base + start if start > -base else 0 for start in starts[:count]])
    # In the large code model the fields have 8 bytes, and the size read is the start's sign.
    rows[1::2] = array("Q", [size or image.code_size for size in sizes])
    return rows
