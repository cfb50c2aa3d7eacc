"""A file system that binaries are found in: this machine's, or an archive's, image's or root's.

A path is always the one that a report shows: `dist/a.whl/pkg/libk.so` is a path in the tree whose
top is `dist/a.whl`.
"""

from __future__ import annotations

import os

from cpugate._files import cause, open_regular, raise_if_exhausted, same_file_key, status_of
from cpugate.errors import FileError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cpugate.inputs.files import File


class Tree:
    """Every method follows links, unless it says otherwise."""

    top = ""  # empty for this machine's own file system
    is_system = False  # it has a loader and a C library of its own, as an image does

    def file_at(self, path: str) -> File | None:
        """What the file is to a scan. None if there is no such file."""
        raise NotImplementedError

    def file_to_report(self, path: str, is_named: bool) -> File | None:
        """As `file_at`, but also of what should have been a binary. The user may have named it."""
        raise NotImplementedError

    def reported_path(self, path: str) -> str:
        """The path under which a report shows a file or a folder that was found at `path`."""
        raise NotImplementedError

    def is_file(self, path: str) -> bool:
        raise NotImplementedError

    def is_folder(self, path: str) -> bool:
        raise NotImplementedError

    def names_in(self, folder: str) -> list[str]:
        """Sorted. Raises FileError if the folder can't be listed."""
        raise NotImplementedError

    def read(self, path: str) -> bytes:
        """A file's bytes. Empty if it is not there, as most records and settings may not be."""
        raise NotImplementedError

    def real_path(self, path: str) -> str:
        """The one path of a file or folder that has no link in it."""
        raise NotImplementedError

    def identity(self, path: str) -> object:
        """Equal for all paths of one file, hard links included."""
        raise NotImplementedError

    def from_root(self, path: str) -> str:
        """Where a path that stands in one of the tree's files, such as /opt/lib, leads."""
        raise NotImplementedError

    def followed(self, path: str) -> str:
        """The path of the file that a link leads to. That of any other file may stay as it is."""
        return self.real_path(path)

    def listing(self, folder: str) -> list[str]:
        """As `names_in`, for a folder that need not exist."""
        try:
            return self.names_in(folder)
        except FileError as error:
            raise_if_exhausted(error)
            return []


class Disk(Tree):
    """This machine's own file system. The loader uses it too, so it imports little."""

    def file_at(self, path: str) -> File | None:
        from cpugate.inputs.files import regular_file

        return regular_file(path)

    def file_to_report(self, path: str, is_named: bool) -> File | None:
        from cpugate.inputs.files import loose_file

        return loose_file(path, is_named)

    def reported_path(self, path: str) -> str:
        return path  # a link's own name decides its family

    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def names_in(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(folder or "."))
        except (OSError, ValueError) as error:
            raise FileError(f"can't be listed: {cause(error)}") from error

    def read(self, path: str) -> bytes:
        try:
            with open_regular(path) as file:
                return file.readall()
        except (FileError, OSError) as error:
            raise_if_exhausted(error)
            return b""

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def identity(self, path: str) -> object:
        return same_file_key(status_of(path), path)

    def from_root(self, path: str) -> str:
        return path

    def followed(self, path: str) -> str:
        return os.path.realpath(path) if os.path.islink(path) else path


DISK = Disk()
