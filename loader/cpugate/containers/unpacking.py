"""Turn an archive or a root folder into a `Tree`.

Members are copied to a scratch folder under numbers, so that no name or link from an archive
reaches the file system.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import IO

from cpugate._files import cause, open_regular
from cpugate.containers import archives
from cpugate.containers.archives import HEAD_BYTES, Entry
from cpugate.containers.limits import require_few_members, require_unpacked_size
from cpugate.containers.tree import DAMAGED, LINK, UNOPENED, Node, Tree, classify
from cpugate.errors import FileError

_CHUNK = 1 << 20
_VIRTUAL = ("proc", "sys", "dev")  # in a root that is mounted


class Budget:
    """What one named archive, with all archives within it, has been unpacked to."""

    def __init__(self, packed_size: int) -> None:
        self._packed_size, self._bytes, self.is_spent = packed_size, 0, False

    def spend(self, size: int) -> None:
        self._bytes += size
        self.is_spent = True
        require_unpacked_size("the archive", self._bytes, self._packed_size)
        self.is_spent = False


class Unpacker:
    def __init__(self, scratch: Callable[[], str]) -> None:
        """`scratch` gives the folder for the copies."""
        self._scratch, self._numbers = scratch, itertools.count()

    def tree(self, path: str, shown_as: str, budget: Budget, only: Collection[str] = ()) -> Tree:
        """Raises FileError if the archive is damaged or passes a limit. `only` picks members."""
        tree = Tree(shown_as)
        for entry, node in self.nodes(path, shown_as, budget, only):
            if entry.kind == archives.HARD_LINK:
                node = tree.nodes.get(entry.target)
            if node:
                tree.nodes[entry.name] = node
        return tree

    def nodes(
        self, path: str, name: str, budget: Budget, only: Collection[str] = ()
    ) -> Iterator[tuple[Entry, Node | None]]:
        try:
            for count, entry in enumerate(archives.entries(path, name), 1):
                require_few_members("the archive", count)
                if only and entry.name not in only:
                    continue
                if entry.content:
                    budget.spend(entry.size)
                    yield entry, self._node(entry, entry.content, budget)
                else:
                    yield entry, Node(LINK, entry.target) if entry.kind == archives.LINK else None
        except FileError:
            raise
        except Exception as error:  # each decompressor has errors of its own
            raise FileError(f"a damaged archive: {cause(error)}") from error

    def _node(self, entry: Entry, content: IO[bytes], budget: Budget) -> Node | None:
        data = content.read(HEAD_BYTES)
        node = classify(entry.name, data)
        if node is None or node.kind == UNOPENED:
            return node
        path = os.path.join(self._scratch(), str(next(self._numbers)))
        with open(path, "wb") as copy:
            while data:
                budget.spend(0 if entry.size else len(data))  # a lone compressed file has no size
                copy.write(data)
                data = content.read(_CHUNK)
        return replace(node, value=path)


def tree_of_folder(top: str) -> Tree:
    """The files under `top`. Its links are noted, and never followed on this machine."""
    tree, pending = Tree(top), [""]
    while pending:
        folder = pending.pop()
        try:
            listed = sorted(os.scandir(os.path.join(top, folder)), key=lambda each: each.name)
        except OSError as error:
            tree.nodes[folder.rstrip("/")] = Node(DAMAGED, f"can't be listed: {cause(error)}")
            continue
        for each in listed:
            name = folder + each.name
            if each.is_symlink():
                tree.nodes[name] = Node(LINK, os.readlink(each.path))
            elif each.is_dir():
                pending += [name + "/"] * (not (name in _VIRTUAL and os.path.ismount(each.path)))
            elif each.is_file() and (node := _file_node(name, each.path)):
                tree.nodes[name] = node
    return tree


def _file_node(name: str, path: str) -> Node | None:
    try:
        with open_regular(path) as file:
            node = classify(name, file.read(HEAD_BYTES))
    except (FileError, OSError) as error:
        return Node(DAMAGED, cause(error))
    return node and replace(node, value=node.value or path)
