"""Look for dependencies in an archive, an image or a root folder, and never on this machine."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from cpugate.containers.tree import BINARY, LINK, Tree
from cpugate.cpu.target import System, Target
from cpugate.dependencies.search import LibrarySearch
from cpugate.formats.library import Library

_GLIBC_BANNER = re.compile(rb"GNU C Library [^\n\0]*?version (\d+)\.(\d+)")
_SYSTEM_LIBRARY = r"(usr/)?lib(64)?/([\w-]+-linux-\w+/)?"


class TreeSearch(LibrarySearch):
    def __init__(self, tree: Tree, read: Callable[[str], tuple[Library, ...]]) -> None:
        """`read` gives the facts of a binary, by its name in the tree."""
        names = (name for name, node in tree.nodes.items() if node.kind in (BINARY, LINK))
        super().__init__(map(tree.shown, names))
        self._tree, self._read, self._folders = tree, read, tree.folders()

    def name_of(self, path: str) -> str | None:
        """What `path` leads to in the tree; None for a path that is relative to another folder."""
        top = self._tree.shown("")
        inside = path.removeprefix(top).replace(os.sep, "/")
        return self._tree.resolve(inside) if f"{path}{os.sep}".startswith(top) else None

    def identity(self, path: str) -> object:
        return self._tree.nodes.get(self.name_of(path) or "", path)

    def read(self, path: str, from_system: bool) -> tuple[Library, ...]:
        node = self._tree.nodes.get(name := self.name_of(path) or "")
        return self._read(name) if node and node.kind == BINARY else ()

    def is_folder(self, path: str) -> bool:
        return self.name_of(path) in self._folders

    def followed(self, path: str) -> str:
        name = self.name_of(path)
        return path if name is None else self._tree.shown(name)

    def located(self, path: str) -> str:
        return self._tree.shown(path.lstrip("/")) if path.startswith("/") else path

    def has_system(self, target: Target) -> bool:
        return self._tree.is_system

    def system_file(self, path: str) -> bytes:
        return self._tree.read(path)


def system_of(tree: Tree) -> System:
    """A root's C library. With two of them, a program may use either, so none is named."""
    found = set()
    for name in tree.nodes:
        if re.fullmatch(_SYSTEM_LIBRARY + r"ld-musl-\w+\.so\.1", name):
            found.add(System("linux", "musl"))
        elif re.fullmatch(_SYSTEM_LIBRARY + r"libc\.so\.6", name):
            banner = _GLIBC_BANNER.search(tree.read(name))
            found.add(System("linux", "glibc", tuple(map(int, banner.groups())) if banner else ()))
    return found.pop() if len(found) == 1 else System("linux" if found else tree.system)
