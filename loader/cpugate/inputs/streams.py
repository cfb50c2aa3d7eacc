"""Streams that can be read only once, from start to end."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import sys
from typing import IO, Any

from cpugate._region import Region
from cpugate.inputs.archive_formats import BZIP2, GZIP, HEAD_BYTES, XZ, ZSTD, format_of


class Peeked(io.RawIOBase):
    """A stream whose first bytes are known, and are still to be read."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.head = stream.read(HEAD_BYTES)
        self.position = 0
        self._unread_head = io.BytesIO(self.head)
        self._rest = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread_head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


class RegionStream(io.RawIOBase):
    def __init__(self, region: Region) -> None:
        self._region = region
        self._position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._region.peek(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def decompressed(stream: IO[bytes]) -> IO[bytes]:
    """The stream's own bytes if it is not compressed."""
    peeked = Peeked(stream)
    whole = io.BufferedReader(peeked)
    openers: dict[str, Any] = {GZIP: gzip.open, BZIP2: bz2.open, XZ: lzma.open, ZSTD: _open_zstd}
    opener = openers.get(format_of(peeked.head))
    return opener(whole) if opener else whole


def _open_zstd(stream: IO[bytes]) -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.open(stream)
