"""From an offset in bytecode to its line, by each form of CPython's line table. Pure.

The forms are in CPython's Objects/lnotab_notes.txt and Objects/locations.md.
"""

from __future__ import annotations

import re
import struct

_NO_LINE = -128  # in 3.10
# From 3.11 on, an entry's first byte has its top bit set, and holds a form and a length.
_ENTRY = re.compile(rb"[\x80-\xff][\0-\x7f]*")
_ONE_LINE_FORMS = range(10, 13)  # the line moves on by 0, 1 or 2
_FORMS_WITH_A_NUMBER = (13, 14)
_CODE_UNIT_BYTES = 2


def line_up_to_3_9(table: bytes, line: int, offset: int) -> int:
    for size, step in _pairs(table):
        offset -= size
        if offset < 0:
            break
        line += step
    return line


def line_in_3_10(table: bytes, line: int, code_unit: int) -> int | None:
    offset = _CODE_UNIT_BYTES * code_unit
    for size, step in _pairs(table):
        if step != _NO_LINE:
            line += step
        offset -= size
        if offset < 0:
            return line
    return None


def line_from_3_11(table: bytes, line: int, offset: int) -> int | None:
    """None where the offset is outside, as in a free-threaded thread's own copy of the code."""
    if offset < 0:
        return None
    for entry in _ENTRY.findall(table):
        form = (entry[0] >> 3) & 0xF
        code_units = (entry[0] & 7) + 1
        if form in _FORMS_WITH_A_NUMBER:
            line += _signed_varint(entry[1:])
        elif form in _ONE_LINE_FORMS:
            line += _ONE_LINE_FORMS.index(form)
        offset -= _CODE_UNIT_BYTES * code_units
        if offset < 0:
            return line
    return None


def _pairs(table: bytes) -> list[tuple[int, int]]:
    whole_pairs = table[: len(table) - len(table) % 2]
    return list(struct.iter_unpack("Bb", whole_pairs))


def _signed_varint(data: bytes) -> int:
    """Groups of six bits, lowest first. The number's own lowest bit is its sign."""
    value = 0
    for index, byte in enumerate(data):
        value |= (byte & 0x3F) << (6 * index)
        has_more = byte & 0x40
        if not has_more:
            break
    magnitude, is_negative = divmod(value, 2)
    return -magnitude if is_negative else magnitude
