"""The entries of zip, tar, .deb and .conda archives, as streams. Nothing is written here.

A .deb is an `ar` of tars (deb(5)), and a .conda a zip of tars (conda's CEP 35).
"""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import posixpath
import re
import stat
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, Self

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.containers.limits import require_deflate
from cpugate.errors import FileError
from cpugate.formats.archive import members as ar_members

HEAD_BYTES = 512
ZIP, TAR, COMPRESSED, DEB = "zip", "tar", "compressed", "deb"
FILE, LINK, HARD_LINK, FOLDER = "file", "link", "hard link", "folder"
_GZIP, _BZIP2, _XZ, _ZSTD = b"\x1f\x8b\x08", b"BZh", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd"
_SUFFIXES = re.compile(
    r"\.(whl|zip|jar|war|pyz|pex|deb|conda|tar(\.(gz|bz2|xz|zst))?|t[gbx]z2?)\Z", re.IGNORECASE
)
_MAX_LINK_BYTES = 4096
# Formats that may hold binaries, and that we can't open: where the magic is, and what it is.
_UNOPENED = (
    (0, b"\xed\xab\xee\xdb", "an RPM package"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive"),
    (0, b"Rar!\x1a\x07", "a RAR archive"),
    (0, b"hsqs", "a SquashFS image"),
    (0, b"MSCF\0\0\0\0", "a cabinet"),
    (0, b"xar!", "a xar archive"),
    (0, b"070701", "a cpio archive"),
    (0, b"JM\1\0PK", "a Java module"),
    (0, b"\x04\x22\x4d\x18", "compressed with LZ4"),
    (0, b"LZIP", "compressed with lzip"),
    (32, b"SIF_MAGIC", "a Singularity image"),
)


@dataclass(frozen=True)
class Entry:
    name: str  # normalised, so that it can't lead above the archive's top
    kind: str
    content: IO[bytes] | None = None  # of a file; valid until the next entry
    target: str = ""  # of a link
    size: int = 0  # as its header claims; a lone compressed file has none


def kind_of(head: bytes) -> str:
    """ZIP, TAR, COMPRESSED or DEB, by a file's first bytes; "" for any other."""
    # The last is a zipapp, as pex and shiv write.
    if head.startswith((b"PK\3\4", b"PK\5\6")) or re.match(rb"#![^\n]*\nPK\x03\x04", head):
        return ZIP
    if head.startswith(b"!<arch>\ndebian-binary"):
        return DEB
    if head.startswith((_GZIP, _XZ, _ZSTD)) or (head.startswith(_BZIP2) and head[4:6] == b"1A"):
        return COMPRESSED
    return TAR if head[257:262] == b"ustar" or _is_old_tar(head[:HEAD_BYTES]) else ""


def is_named_like_an_archive(name: str) -> bool:
    return bool(_SUFFIXES.search(name))


def unopened_kind(head: bytes) -> str:
    return next((what for at, magic, what in _UNOPENED if head.startswith(magic, at)), "")


def normalised(name: str) -> str:
    return posixpath.normpath("/" + name).lstrip("/")


def entries(path: str, name: str) -> Iterator[Entry]:
    """Those of the archive at `path`. One compressed file that is no tar is its only entry."""
    with io.BufferedReader(open_regular(path)) as file:
        kind = kind_of(file.peek(HEAD_BYTES))
        if kind == ZIP or (not kind and zipfile.is_zipfile(path)):  # a script may come first
            yield from _zip_entries(file)
        elif kind == DEB:
            for part, region in ar_members(Region.of(file.raw)):
                if part.startswith(("control.tar", "data.tar")):
                    prefix = "DEBIAN/" * part.startswith("control")
                    yield from _stream_entries(_RegionReader(region), part, prefix)
        elif kind or file.peek(HEAD_BYTES).startswith(bytes(HEAD_BYTES)):  # an empty tar is zeros
            yield from _stream_entries(file, name)
        else:
            raise FileError("a damaged archive: its content is of no format that cpugate opens")


def _zip_entries(file: IO[bytes]) -> Iterator[Entry]:
    with zipfile.ZipFile(file) as archive:
        is_conda = "metadata.json" in archive.namelist()
        for info in archive.infolist():
            if info.is_dir():
                continue
            require_deflate("it", info)
            with archive.open(info) as content:
                name = normalised(info.filename.replace("\\", "/"))
                if is_conda and name.startswith(("pkg-", "info-")) and name.endswith(".tar.zst"):
                    yield from _stream_entries(content, name)
                elif stat.S_ISLNK(info.external_attr >> 16):
                    target = content.read(_MAX_LINK_BYTES).decode(errors="surrogateescape")
                    yield Entry(name, LINK, target=target)
                else:
                    yield Entry(name, FILE, content, size=info.file_size)


def _stream_entries(raw: Any, name: str, prefix: str = "") -> Iterator[Entry]:
    stream = io.BufferedReader(_decompressed(io.BufferedReader(raw)))
    head = stream.read(HEAD_BYTES)
    counted = _Prefixed(head, stream)
    whole = io.BufferedReader(counted)
    if kind_of(head) != TAR and head.strip(b"\0"):
        yield Entry(posixpath.splitext(posixpath.basename(name))[0], FILE, whole)
        return
    with tarfile.open(fileobj=whole, mode="r|", tarinfo=_StrictTarInfo) as archive:
        for member in _members(archive, counted):
            path = normalised(prefix + member.name)
            if member.isreg():
                yield Entry(path, FILE, archive.extractfile(member), size=member.size)
            elif member.issym():
                yield Entry(path, LINK, target=member.linkname)
            elif member.islnk():
                yield Entry(path, HARD_LINK, target=normalised(prefix + member.linkname))
            elif member.isdir():
                yield Entry(path, FOLDER)


def _members(archive: tarfile.TarFile, stream: _Prefixed) -> Iterator[tarfile.TarInfo]:
    end = -1
    try:
        for member in archive:
            end = member.offset_data + member.size
            yield member
    except tarfile.ReadError:
        # Some image builders leave the last member unpadded, and container runtimes accept that.
        if stream.position != end:
            raise


class _StrictTarInfo(tarfile.TarInfo):
    """tarfile would take a damaged header for the archive's end, and skip the rest in silence."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ in ("EOFHeaderError", "EmptyHeaderError"):
                raise
            raise FileError(f"a damaged archive: {error}") from None


def _is_old_tar(head: bytes) -> bool:
    """The first format has no magic, only a checksum."""
    try:
        return bool(tarfile.TarInfo.frombuf(head, "utf-8", "surrogateescape"))
    except tarfile.HeaderError:
        return False


def _decompressed(stream: io.BufferedReader[Any]) -> Any:
    head = stream.peek(6)
    if head.startswith(_ZSTD):
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return zstd.open(stream)
    openers: dict[bytes, Any] = {_GZIP: gzip.open, _BZIP2: bz2.open, _XZ: lzma.open}
    return next((opener(stream) for m, opener in openers.items() if head.startswith(m)), stream)


class _Prefixed(io.RawIOBase):
    """A stream with the bytes that were taken from it put back."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest
        self.position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        self.position += len(data)
        buffer[: len(data)] = data
        return len(data)


class _RegionReader(io.RawIOBase):
    def __init__(self, region: Region) -> None:
        self._region, self._offset = region, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._region.peek(self._offset, len(buffer))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)
