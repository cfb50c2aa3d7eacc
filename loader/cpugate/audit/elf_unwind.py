"""The functions that an ELF file's unwind table lists, by the LSB's "Exception Frames"."""

from __future__ import annotations

import struct
from array import array
from itertools import starmap

from cpugate.audit._engine import elf_functions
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
_SIZE_BYTES = 4
# Where a function starts, and where its description does.
_SEARCH_ENTRY = struct.Struct("<ii")


def has_search_table(image: Image, header: int) -> bool:
    """Whether a .eh_frame_hdr that can be read is at this address."""
    return image.read(header, len(_USUAL_HEADER)) == _USUAL_HEADER


def functions_by_search_table(image: Image, header: int) -> array[int]:
    """The start and size of each function, in order."""
    count = image.integer(header + _COUNT_OFFSET, 4)
    search_table = image.read(header + _TABLE_OFFSET, _SEARCH_ENTRY.size * count)
    descriptions = numbers("i", search_table)[1::2]
    first = header + min(descriptions, default=0)
    last = header + max(descriptions, default=0)
    frames = image.read(first, last - first + _DESCRIPTION.size + _SIZE_BYTES)
    return array("Q", elf_functions(search_table, header, frames, first))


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
    search_table = b"".join(starmap(_SEARCH_ENTRY.pack, sorted(pairs)))
    return array("Q", elf_functions(search_table, address, frames, address))
