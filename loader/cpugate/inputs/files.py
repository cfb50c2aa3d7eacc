"""What a file is to a scan, and where on this machine its bytes are."""

from __future__ import annotations

import os
import stat
import zipfile
from dataclasses import dataclass
from typing import IO

from cpugate._files import cause, open_regular
from cpugate.errors import FileError
from cpugate.formats.names import is_named_like_a_library, is_named_like_a_wheel
from cpugate.formats.read import may_be_binary
from cpugate.inputs.archive_formats import (
    HEAD_BYTES,
    format_of,
    is_named_like_an_archive,
    unopened_format_of,
)

BINARY = "binary"
ARCHIVE = "archive"
UNOPENED = "unopened"  # an archive of a format that we don't read
UNREADABLE = "unreadable"
OTHER = "other"

_LIBRARY_SUFFIXES = (".so", ".dll", ".dylib", ".pyd")


@dataclass(frozen=True)
class DiskFile:
    path: str
    size: int
    member_name: str = ""  # set if `path` is a temporary copy of an archive's member


@dataclass(frozen=True)
class ZipMember:
    """A zip file can be read in any order, so its members stay packed until they are needed."""

    archive: str
    info: zipfile.ZipInfo

    @property
    def size(self) -> int:
        return self.info.file_size


Content = DiskFile | ZipMember


@dataclass(frozen=True)
class File:
    kind: str
    content: Content | None = None  # None if its bytes were not kept
    problem: str = ""  # why it is UNOPENED or UNREADABLE


def classify(name: str, head: bytes) -> File:
    """By a file's name and its first HEAD_BYTES. The caller adds the content."""
    if is_named_like_a_wheel(name):
        return File(ARCHIVE)
    # An archive under a library's name is a mistake, which reading it as a binary reports.
    if format_of(head) and not name.endswith(_LIBRARY_SUFFIXES):
        return File(ARCHIVE)
    if may_be_binary(head) or is_named_like_a_library(name):
        return File(BINARY)
    if description := unopened_format_of(head):
        return File(UNOPENED, problem=f"it is {description}")
    if is_named_like_an_archive(name):  # such as an error page that was saved in its place
        return File(ARCHIVE)
    return File(OTHER)


def is_script(head: bytes) -> bool:
    """A script may have a zip file behind it, as a zipapp and an executable jar do."""
    return head.startswith(b"#!")


def examine(name: str, stream: IO[bytes], content: Content) -> File:
    """`stream` reads `content` from its start, and can seek."""
    head = stream.read(HEAD_BYTES)
    file = classify(name, head)
    if file.kind == OTHER and is_script(head) and zipfile.is_zipfile(stream):
        return File(ARCHIVE, content)
    return File(file.kind, content, file.problem)


def file_on_disk(path: str) -> File:
    try:
        with open_regular(path) as stream:
            size = os.fstat(stream.fileno()).st_size
            return examine(path, stream, DiskFile(path, size))
    except (FileError, OSError) as error:
        return File(UNREADABLE, problem=cause(error))


def regular_file(path: str) -> File | None:
    """None if there is none. One that we may not even look at could be a binary, so it counts."""
    try:
        is_regular = stat.S_ISREG(os.stat(path).st_mode)
    except PermissionError as error:
        return File(UNREADABLE, problem=f"can't be read: {cause(error)}")
    except (OSError, ValueError):
        return None
    return file_on_disk(path) if is_regular else None


def loose_file(path: str, is_named: bool) -> File | None:
    """A file of this machine's. One that the user named is reported even if it is no binary."""
    file = regular_file(path)
    if file is None:
        # A FIFO or a dangling link is no binary, but may stand where one was meant to.
        is_expected = is_named or is_named_like_a_library(path) or is_named_like_a_wheel(path)
        return file_on_disk(path) if is_expected else None
    if is_named and file.kind == UNOPENED:
        return File(UNREADABLE, problem=f"{file.problem}, which cpugate can't open")
    if is_named and file.kind == OTHER:
        return File(BINARY, file.content)
    return file
