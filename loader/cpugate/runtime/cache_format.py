"""The bytes of the fact cache. Pure. `marshal` is the one serialiser that costs no import."""

from __future__ import annotations

import marshal
from binascii import crc32

from cpugate import __version__
from cpugate._frozen import Frozen
from cpugate.cpu.architectures import Architecture
from cpugate.cpu.target import System
from cpugate.formats.library import Library, Linkage
from cpugate.stamp.facts import OperatorRecord, Stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cpugate._files import Identity

    # A file's identity, the names of its operators, and its facts; None where not yet read.
    Entry = tuple[Identity, tuple[str, ...] | None, bytes | None]

_CLASSES = (Library, Architecture, System, Linkage, Stamp, OperatorRecord)
_HEADER = f"cpugate {__version__} {[each._fields for each in _CLASSES]}\n".encode()
_SEAL = crc32(_HEADER)


def encode_entries(entries: dict[str, Entry]) -> bytes:
    body = marshal.dumps(entries)
    return _checksum(body) + body


def decode_entries(data: bytes) -> dict[str, Entry]:
    """Nothing, if the bytes are damaged or another version wrote them."""
    # `marshal` is not safe on damaged input, so the checksum comes first.
    if len(data) <= 4 or data[:4] != _checksum(data[4:]):
        return {}
    try:
        entries = marshal.loads(data[4:])
    except (EOFError, TypeError, ValueError):  # one damaged file in 2**32 keeps its checksum
        return {}
    return entries if isinstance(entries, dict) else {}


def encode_facts(facts: tuple[Library, ...]) -> bytes:
    return marshal.dumps(_flatten(facts))


def decode_facts(data: bytes) -> tuple[Library, ...]:
    facts: tuple[Library, ...] = _rebuild(marshal.loads(data))
    return facts


def _checksum(body: bytes) -> bytes:
    return crc32(body, _SEAL).to_bytes(4, "little")


def _flatten(value: Any) -> Any:
    if isinstance(value, Frozen):
        return [_CLASSES.index(type(value)), *map(_flatten, value._values())]
    return tuple(map(_flatten, value)) if isinstance(value, tuple) else value


def _rebuild(value: Any) -> Any:
    if type(value) is list:
        return _CLASSES[value[0]](*map(_rebuild, value[1:]))
    return tuple(map(_rebuild, value)) if type(value) is tuple else value
