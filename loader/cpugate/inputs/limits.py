"""The limits of wheels and other archives."""

from __future__ import annotations

import zipfile

from cpugate.errors import FileError

MAX_MEMBERS = 200_000
MAX_NESTING = 4  # archives within archives; an image and its layers count as one
MAX_UNPACKED_BYTES = 16 << 30
# Code packs to a third or so. This refuses a bomb without unpacking it.
MAX_RATIO = 200
_RATIO_APPLIES_FROM = 256 << 20


class LimitError(FileError):
    """An archive may be sound, but is past a limit of ours or of the temporary disk."""


class BudgetError(LimitError):
    """The outermost archive unpacks to too much, whichever part of it showed that."""


class Budget:
    """The bytes that one archive on disk has been unpacked to, with all the archives within it."""

    def __init__(self, packed_size: int) -> None:
        self._packed_size = packed_size
        self._spent = 0

    def spend(self, size: int) -> None:
        self._spent += size
        if self._spent > MAX_UNPACKED_BYTES:
            raise BudgetError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES} bytes")
        if self._spent > max(_RATIO_APPLIES_FROM, MAX_RATIO * self._packed_size):
            raise BudgetError(f"it unpacks to more than the limit of {MAX_RATIO} times its size")


def require_few_members(count: int) -> None:
    if count > MAX_MEMBERS:
        raise LimitError(f"it has more than the limit of {MAX_MEMBERS} members")


def require_shallow(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(f"archives are nested deeper than the limit of {MAX_NESTING}")


def require_deflate(member: zipfile.ZipInfo) -> None:
    """zipfile unpacks the other methods without any bound."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise LimitError("it is packed with another method than deflate")
