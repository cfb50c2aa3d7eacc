"""The one way in which an archive's members reach the disk.

They are copied to a scratch folder under numbers, so that no name or link from an archive reaches
the file system.
"""

from __future__ import annotations

import io
import itertools
import os
import posixpath
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Self

from cpugate._files import cause, open_regular
from cpugate.errors import FileError
from cpugate.formats.names import is_named_like_a_wheel, split_suffix
from cpugate.inputs import archives, limits
from cpugate.inputs.archives import Entry
from cpugate.inputs.files import (
    ARCHIVE,
    BINARY,
    OTHER,
    UNOPENED,
    UNREADABLE,
    Content,
    DiskFile,
    File,
    ZipMember,
    classify,
    examine,
    is_script,
)
from cpugate.inputs.limits import Budget, LimitError
from cpugate.inputs.streams import Peeked

_CHUNK_BYTES = 1 << 20

# A tar is read only once, so all that is read later must be copied as it passes. Besides binaries
# and archives, those are:
_NEEDED_LATER = re.compile(
    r"""
    (.*/)?[^/]+\.(dist|egg)-info/(RECORD|METADATA|PKG-INFO|INSTALLER|\w+\.txt|installed-files\.txt)
    | (.*/)?(conda-meta/[^/]+\.json | package\.json)
    | var/lib/dpkg/(status | info/[^/]+\.list) | DEBIAN/control | info/index\.json
    | etc/ld\.so\.cache | etc/ld-musl-\w+\.path
    | blobs/\w+/\w+
    """,
    re.VERBOSE,
)
# An image's manifests may give its other JSON documents any name, near the top.
_MAX_DOCUMENT_DEPTH = 2
_MAX_DOCUMENT_BYTES = 4 << 20


@dataclass(frozen=True)
class Member:
    name: str
    kind: str  # archives.FILE, FOLDER, LINK or HARD_LINK
    target: str = ""  # of a link
    file: File | None = None


class Unpacker:
    """Owns the scratch folder. As a context manager, it removes the folder at the end."""

    def __init__(self) -> None:
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._numbers = itertools.count()
        self._zip: zipfile.ZipFile | None = None  # the one last read, whose directory is parsed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._zip:
            self._zip.close()
        if self._scratch:
            self._scratch.cleanup()

    @property
    def scratch(self) -> str:
        """Made on first use, so that loose files can be judged on a read-only system."""
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="cpugate-")
        return self._scratch.name

    def members(self, archive: Content, name: str, budget: Budget) -> list[Member]:
        """In the archive's own order. Raises FileError if it is damaged or passes a limit."""
        members: list[Member] = []
        with _blaming("wheel" if is_named_like_a_wheel(name) else "archive"):
            path = self.on_disk(archive).path
            for entry in archives.entries(path, name):
                limits.require_few_members(len(members) + 1)
                budget.spend(entry.size)
                file = None
                if entry.zip_info:
                    file = self._zipped_file(entry.name, ZipMember(path, entry.zip_info))
                elif entry.stream:
                    file = self._streamed_file(entry, entry.stream, budget)
                members.append(Member(entry.name, entry.kind, entry.target, file))
        return members

    def open(self, content: Content) -> IO[bytes]:
        if isinstance(content, DiskFile):
            return open_regular(content.path)
        if self._zip and self._zip.filename != content.archive:
            self._zip.close()
            self._zip = None
        self._zip = self._zip or zipfile.ZipFile(content.archive)
        return archives.open_member(self._zip, content.info)

    def read(self, content: Content) -> bytes:
        with _blaming("archive"), self.open(content) as stream:
            return stream.read()

    def on_disk(self, content: Content) -> DiskFile:
        """The content as a file of its own. A new copy stays until the scratch folder goes."""
        if isinstance(content, DiskFile):
            return content
        with _blaming("archive"), self.open(content) as stream:
            return self._copy(stream, content.info.filename)

    def _zipped_file(self, name: str, member: ZipMember) -> File:
        try:
            with self.open(member) as stream:
                return examine(name, stream, member)
        except LimitError as error:  # of its method. Then only its name can tell what it is.
            is_data = "." in posixpath.basename(name) and classify(name, b"").kind == OTHER
            may_be_code = not is_data or bool(split_suffix(name)[1])
            return File(UNREADABLE if may_be_code else UNOPENED, member, str(error))
        except Exception as error:  # each decompressor has errors of its own
            return File(UNREADABLE, member, f"can't be unpacked: {cause(error)}")

    def _streamed_file(self, entry: Entry, stream: IO[bytes], budget: Budget) -> File:
        peeked = Peeked(stream)
        file = classify(entry.name, peeked.head)
        is_needed = file.kind in (BINARY, ARCHIVE) or _is_needed_later(entry, peeked.head)
        if not (is_needed or is_script(peeked.head)):
            return file
        # A lone compressed file claims no size, so it is charged as it is copied.
        copy = self._copy(io.BufferedReader(peeked), entry.name, None if entry.size else budget)
        with open(copy.path, "rb") as copied:
            file = examine(entry.name, copied, copy)
        if file.kind == OTHER and not is_needed:
            os.remove(copy.path)
            return File(OTHER)
        return file

    def _copy(self, stream: IO[bytes], name: str, budget: Budget | None = None) -> DiskFile:
        with _blaming_the_disk():
            path = os.path.join(self.scratch, str(next(self._numbers)))
            copy = io.FileIO(path, "w")
        size = 0
        with copy:
            while chunk := stream.read(_CHUNK_BYTES):
                if budget:
                    budget.spend(len(chunk))
                with _blaming_the_disk():
                    _write_all(copy, chunk)
                size += len(chunk)
        return DiskFile(path, size, name)


def _write_all(file: io.FileIO, data: bytes) -> None:
    """A disk that is nearly full takes part of a write, and refuses only the next."""
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def _is_needed_later(entry: Entry, head: bytes) -> bool:
    if _NEEDED_LATER.fullmatch(entry.name):
        return True
    is_json = head.lstrip().startswith((b"{", b"["))
    is_near_the_top = entry.name.count("/") < _MAX_DOCUMENT_DEPTH
    return is_json and is_near_the_top and 0 < entry.size <= _MAX_DOCUMENT_BYTES


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise FileError(f"a damaged {what}: {cause(error)}") from error


@contextmanager
def _blaming_the_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LimitError(f"can't be unpacked to the temporary folder: {cause(error)}") from error
