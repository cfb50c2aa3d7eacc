"""Read parts of an untrusted file. `mmap` is avoided, since a file that shrinks causes SIGBUS."""

from __future__ import annotations

import io
import os

from cpugate._frozen import Frozen
from cpugate.errors import CutShortError, FileError

MAX_NAME_BYTES = 65536


class Region(Frozen):
    """A range of an open file: all of it, a slice of a universal binary, an archive's member."""

    file: io.RawIOBase
    start: int
    size: int

    @staticmethod
    def of(file: io.RawIOBase) -> Region:
        return Region(file, 0, os.fstat(file.fileno()).st_size)

    def part(self, offset: int, size: int, what: str = "a table") -> Region:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise FileError(
                f"truncated or damaged: {what} ends at byte {offset + size} of {self.size}"
            )
        return Region(self.file, self.start + offset, size)

    def require_segment(self, offset: int, size: int) -> None:
        """Raise CutShortError unless the region holds all of a segment that the loader maps."""
        try:
            self.part(offset, size, "a segment")
        except FileError as error:
            raise CutShortError(str(error)) from None

    def read(self, offset: int, size: int, what: str = "a table") -> bytes:
        """Read exactly `size` bytes, or raise FileError."""
        self.part(offset, size, what)
        return self.peek(offset, size)

    def peek(self, offset: int, size: int) -> bytes:
        """Read up to `size` bytes, stopping at the end of the region."""
        size = min(size, self.size - offset)
        if size <= 0 or offset < 0:
            return b""
        self.file.seek(self.start + offset)
        data = self.file.read(size) or b""
        if len(data) < size:
            raise FileError("the file shrank while it was read")
        return data

    def name_at(self, offset: int) -> str:
        """The file name or symbol that starts here, and ends with NUL or with the region."""
        self.part(offset, 1, "a name")
        for size in (256, MAX_NAME_BYTES + 1):
            name = self.peek(offset, size).partition(b"\0")[0]
            if len(name) < size:
                return name.decode("utf-8", "surrogateescape")
        raise FileError(f"a name is longer than the limit of {MAX_NAME_BYTES} bytes")
