"""The entries of zip, tar, .deb and .conda archives. Nothing is written here.

A .deb is an `ar` of tars (deb(5)), and a .conda a zip of tars (conda's CEP 35).
"""

from __future__ import annotations

import io
import posixpath
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Self

from cpugate._files import open_regular
from cpugate._region import Region
from cpugate.errors import FileError
from cpugate.formats.archive import members as ar_members
from cpugate.formats.names import is_named_like_a_wheel
from cpugate.inputs import limits
from cpugate.inputs.archive_formats import DEB, HEAD_BYTES, TAR, ZIP, format_of
from cpugate.inputs.streams import Peeked, RegionStream, decompressed

FILE, FOLDER, LINK, HARD_LINK = "file", "folder", "link", "hard link"

_MAX_LINK_BYTES = 4096
# A Zip64 file ends with these three records. The first has the number of members.
_ZIP64_END_BYTES, _ZIP64_LOCATOR_BYTES, _ZIP_END_BYTES = 56, 20, 22
_ZIP64_END_MAGIC, _ZIP64_MEMBER_COUNT = b"PK\6\6", slice(32, 40)


@dataclass(frozen=True)
class Entry:
    name: str  # normalised, so that it can't lead above the archive's top
    kind: str
    target: str = ""  # of a link
    size: int = 0  # as its header claims; a lone compressed file has none
    # A file has one of these. A stream is valid until the next entry.
    stream: IO[bytes] | None = None
    zip_info: zipfile.ZipInfo | None = None


def entries(path: str, name: str) -> Iterator[Entry]:
    """Those of the archive that is called `name`, and whose bytes are in the file `path`.

    A compressed file that is no tar is its own only entry.
    """
    with io.BufferedReader(open_regular(path)) as file:
        head = file.peek(HEAD_BYTES)[:HEAD_BYTES]
        archive_format = format_of(head)
        is_empty_tar = head == bytes(HEAD_BYTES)
        if archive_format == ZIP or is_named_like_a_wheel(name):
            yield from _zip_entries(file)
        elif archive_format == DEB:
            yield from _deb_entries(Region.of(file.raw))
        elif archive_format or is_empty_tar:
            yield from _stream_entries(file, name)
        elif zipfile.is_zipfile(path):  # behind a script
            yield from _zip_entries(file)
        else:
            raise FileError("a damaged archive: its content is of no format that cpugate opens")


def open_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    limits.require_deflate(info)
    return archive.open(info)


def normalised(name: str) -> str:
    return posixpath.normpath("/" + name).lstrip("/")


def _zip_entries(file: IO[bytes]) -> Iterator[Entry]:
    limits.require_few_members(_claimed_members(file))
    with zipfile.ZipFile(file) as archive:
        is_conda = "metadata.json" in archive.namelist()
        for info in archive.infolist():
            if info.is_dir():
                continue
            name = normalised(info.filename.replace("\\", "/"))
            unix_mode = info.external_attr >> 16
            if is_conda and name.startswith(("pkg-", "info-")) and name.endswith(".tar.zst"):
                with open_member(archive, info) as part:
                    yield from _stream_entries(part, name)
            elif stat.S_ISLNK(unix_mode):
                with open_member(archive, info) as link:
                    target = link.read(_MAX_LINK_BYTES).decode(errors="surrogateescape")
                yield Entry(name, LINK, target, zip_info=info)
            else:
                yield Entry(name, FILE, size=info.file_size, zip_info=info)


def _claimed_members(file: IO[bytes]) -> int:
    """The count in a Zip64 end record. zipfile would read every entry before it gave it."""
    size = file.seek(0, io.SEEK_END)
    file.seek(max(size - _ZIP64_END_BYTES - _ZIP64_LOCATOR_BYTES - _ZIP_END_BYTES, 0))
    record = file.read(_ZIP64_END_BYTES)
    if not record.startswith(_ZIP64_END_MAGIC):
        return 0
    return int.from_bytes(record[_ZIP64_MEMBER_COUNT], "little")


def _deb_entries(package: Region) -> Iterator[Entry]:
    for name, part in ar_members(package):
        stream = io.BufferedReader(RegionStream(part))
        if name.startswith("control.tar"):
            yield from _stream_entries(stream, name, folder="DEBIAN/")
        elif name.startswith("data.tar"):
            yield from _stream_entries(stream, name)


def _stream_entries(packed: IO[bytes], name: str, folder: str = "") -> Iterator[Entry]:
    """Those of a tar, which may be compressed. They are put in `folder`."""
    peeked = Peeked(decompressed(packed))
    stream = io.BufferedReader(peeked)
    is_tar = format_of(peeked.head) == TAR or not peeked.head.strip(b"\0")
    if not is_tar:
        unpacked_name = posixpath.splitext(posixpath.basename(name))[0]
        yield Entry(unpacked_name, FILE, stream=stream)
        return
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictTarInfo) as archive:
        for member in _tar_members(archive, peeked):
            path = normalised(folder + member.name)
            if member.isreg():
                yield Entry(path, FILE, size=member.size, stream=archive.extractfile(member))
            elif member.issym():
                yield Entry(path, LINK, member.linkname)
            elif member.islnk():
                yield Entry(path, HARD_LINK, normalised(folder + member.linkname))
            elif member.isdir():
                yield Entry(path, FOLDER)
            else:  # a device or a FIFO, which still takes the place of what had its name
                yield Entry(path, FILE, stream=io.BytesIO())


def _tar_members(archive: tarfile.TarFile, stream: Peeked) -> Iterator[tarfile.TarInfo]:
    end_of_last_member = -1
    try:
        for member in archive:
            end_of_last_member = member.offset_data + member.size
            yield member
    except tarfile.ReadError:
        # Some image builders leave the last member unpadded, and container runtimes accept that.
        if stream.position != end_of_last_member:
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
