"""The files among which dependencies are looked for. `search_order` has each loader's rules."""

from __future__ import annotations

import os
import sys

from cpugate._files import raise_if_exhausted
from cpugate.dependencies.closure import Binary
from cpugate.formats.library import PE, Library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

    from cpugate.cpu.target import Target

    Reader = Callable[[str], tuple[Library, ...]]


class LibrarySearch:
    """A set of files. This base has only the ones that are scanned."""

    library_path = ""  # LD_LIBRARY_PATH

    def __init__(self, scanned: Iterable[str] = ()) -> None:
        self._by_name: dict[str, list[str]] = {}
        for path in sorted(scanned):
            self._by_name.setdefault(os.path.basename(path).lower(), []).append(path)

    def read(self, path: str, from_system: bool) -> tuple[Library, ...]:
        """The facts of the file at `path`; none if there is no such file."""
        raise NotImplementedError

    def is_folder(self, path: str) -> bool:
        raise NotImplementedError

    def followed(self, path: str) -> str:
        """`path`, or the file that it links to."""
        return path

    def located(self, path: str) -> str:
        """Where a path that stands in a binary, such as /opt/lib, lies among these files."""
        return path

    def has_system(self, target: Target) -> bool:
        """Whether the target's system libraries are among these files."""
        return False

    def is_this_machine(self, target: Target) -> bool:
        return False

    def system_file(self, path: str) -> bytes:
        """A loader's configuration, such as /etc/ld.so.cache; empty if there is none."""
        return b""

    def program(self, target: Target) -> Binary | None:
        """The program that would open a library, if it is known."""
        return None

    def in_any_case(self, folder: str, name: str) -> list[str]:
        paths = self._by_name.get(name.lower(), [])
        return [path for path in paths if os.path.dirname(path) == os.path.normpath(folder)]

    def namesakes(self, name: str, user: Binary) -> list[str]:
        """The scanned files of that name, nearest first. Packages often load these beforehand."""
        name = os.path.basename(name)
        paths = self._by_name.get(name.lower(), [])
        exact = [p for p in paths if user.library.format == PE or os.path.basename(p) == name]
        home = os.path.dirname(user.path) or "."
        return sorted(exact, key=lambda path: os.path.relpath(path, home).count(".."))


class DiskSearch(LibrarySearch):
    def __init__(
        self,
        read: Reader,
        read_system: Reader,
        library_path: str | None = None,
        scanned: Iterable[str] = (),
    ) -> None:
        super().__init__(scanned)
        self._read, self._read_system = read, read_system
        if library_path is None:
            library_path = os.environ.get("LD_LIBRARY_PATH", "")
        self.library_path = library_path

    def read(self, path: str, from_system: bool) -> tuple[Library, ...]:
        if not os.path.isfile(path):
            return ()
        return self._read_system(path) if from_system else self._read(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def followed(self, path: str) -> str:
        return os.path.realpath(path) if os.path.islink(path) else path

    def has_system(self, target: Target) -> bool:
        return target.is_host

    def is_this_machine(self, target: Target) -> bool:
        return target.is_host

    def system_file(self, path: str) -> bytes:
        try:
            with open(path, "rb") as file:
                return file.read()
        except OSError as error:
            raise_if_exhausted(error)
            return b""

    def program(self, target: Target) -> Binary | None:
        path = os.path.realpath(sys.executable or "")
        facts = self.read(path, True) if target.is_host else ()
        return Binary(path, facts[0], True) if facts else None

    def in_any_case(self, folder: str, name: str) -> list[str]:
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            raise_if_exhausted(error)
            return []
        return [os.path.join(folder, each) for each in names if each.lower() == name.lower()]


class ArchiveSearch(LibrarySearch):
    """The members of a wheel or another archive, by the paths that the report gives them."""

    def __init__(self, members: Mapping[str, tuple[Library, ...]]) -> None:
        self._members = {os.path.normpath(path): found for path, found in members.items()}
        super().__init__(self._members)
        self._folders = {path[:at] for path in self._members for at in _separators(path)}

    def read(self, path: str, from_system: bool) -> tuple[Library, ...]:
        return self._members.get(os.path.normpath(path), ())

    def is_folder(self, path: str) -> bool:
        return os.path.normpath(path) in self._folders


def _separators(path: str) -> list[int]:
    return [at for at, char in enumerate(path) if char == os.sep]
