"""The files among which dependencies are looked for. `search_order` has each loader's rules."""

from __future__ import annotations

import os
import sys

from cpugate.dependencies.closure import Binary
from cpugate.formats.library import PE, Library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Protocol

    from cpugate.cpu.target import Target

    # Gives the facts of the file at a path. The flag says that it is a library of this system.
    Reader = Callable[[str, bool], tuple[Library, ...]]

    class Files(Protocol):
        """The part of `inputs.tree.Tree` that a search uses."""

        top: str
        is_system: bool

        def is_file(self, path: str) -> bool: ...
        def is_folder(self, path: str) -> bool: ...
        def listing(self, folder: str) -> list[str]: ...
        def read(self, path: str) -> bytes: ...
        def followed(self, path: str) -> str: ...
        def from_root(self, path: str) -> str: ...


class LibrarySearch:
    def __init__(
        self, tree: Files, read: Reader, library_path: str = "", scanned: Iterable[str] = ()
    ) -> None:
        """`scanned` are the paths of the files that may also be found by their name alone."""
        self.tree = tree
        self.library_path = library_path  # LD_LIBRARY_PATH
        self._read = read
        self._scanned = scanned
        self._by_name: dict[str, list[str]] | None = None

    def read(self, path: str, from_system: bool) -> tuple[Library, ...]:
        """The facts of the file at `path`; none if there is no such file."""
        return self._read(path, from_system) if self.tree.is_file(path) else ()

    def is_this_machine(self, target: Target) -> bool:
        return target.is_host and not self.tree.top

    def has_system(self, target: Target) -> bool:
        """Whether the target's system libraries are among these files."""
        return self.tree.is_system or self.is_this_machine(target)

    def system_file(self, path: str) -> bytes:
        """A loader's configuration, such as /etc/ld.so.cache; empty if there is none."""
        return self.tree.read(self.tree.from_root(path))

    def program(self, target: Target) -> Binary | None:
        """The program that would open a library, if it is known."""
        if not self.is_this_machine(target):
            return None
        path = os.path.realpath(sys.executable or "")
        facts = self.read(path, from_system=True)
        return Binary(path, facts[0], from_system=True) if facts else None

    def in_any_case(self, folder: str, name: str) -> list[str]:
        names = self.tree.listing(folder)
        return [os.path.join(folder, other) for other in names if other.lower() == name.lower()]

    def namesakes(self, name: str, user: Binary) -> list[str]:
        """The scanned files of that name, nearest first. Packages often load these beforehand."""
        name = os.path.basename(name)
        paths = self._scanned_by_name().get(name.lower(), [])
        if user.library.format != PE:
            paths = [path for path in paths if os.path.basename(path) == name]
        home = os.path.dirname(user.path) or "."
        return sorted(paths, key=lambda path: os.path.relpath(path, home).count(".."))

    def _scanned_by_name(self) -> dict[str, list[str]]:
        """Made on first use, since listing a whole root is slow."""
        if self._by_name is None:
            self._by_name = {}
            for path in sorted(self._scanned):
                self._by_name.setdefault(os.path.basename(path).lower(), []).append(path)
        return self._by_name
