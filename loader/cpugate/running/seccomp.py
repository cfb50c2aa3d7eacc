"""A seccomp filter that stops a traced thread at chosen system calls. Pure."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from cpugate.running.system_calls import Convention

# Classic BPF: an opcode, the rows to skip if a test holds, those to skip if not, and a constant.
Row = tuple[int, int, int, int]

_LOAD = 0x20
_AND = 0x54
_JUMP_IF_EQUAL = 0x15
_RETURN = 0x06
_ALLOW = 0x7FFF0000
_TRACE = 0x7FF00000
# Offsets in `struct seccomp_data`.
_NUMBER = 0
_ARCH = 4
_FIRST_ARGUMENT = 16


class Stop(NamedTuple):
    """A system call; with `argument`, only if that one's bits under `mask` equal `value`."""

    call: str
    argument: int | None = None
    value: int = 0
    mask: int = 0xFFFFFFFF


def stopping_filter(stops: Iterable[Stop], convention: Convention) -> list[Row]:
    rows = [
        (_LOAD, 0, 0, _ARCH),
        (_JUMP_IF_EQUAL, 1, 0, convention.audit_arch),
        (_RETURN, 0, 0, _ALLOW),
    ]
    for stop in stops:
        test = []
        if stop.argument is not None:
            test = [
                (_LOAD, 0, 0, _FIRST_ARGUMENT + 8 * stop.argument),
                (_AND, 0, 0, stop.mask),
                (_JUMP_IF_EQUAL, 0, 1, stop.value),
            ]
        rows.append((_LOAD, 0, 0, _NUMBER))
        rows.append((_JUMP_IF_EQUAL, 0, len(test) + 1, convention.numbers[stop.call]))
        rows += test
        rows.append((_RETURN, 0, 0, _TRACE))
    rows.append((_RETURN, 0, 0, _ALLOW))
    return rows
