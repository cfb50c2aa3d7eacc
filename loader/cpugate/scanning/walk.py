"""The files under the paths that a user names."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from cpugate._files import cause, open_regular
from cpugate.containers.archives import HEAD_BYTES
from cpugate.containers.images import is_layout_folder
from cpugate.containers.owners import Owner
from cpugate.containers.tree import ARCHIVE, BINARY, UNOPENED, Tree, classify
from cpugate.containers.unpacking import tree_of_folder
from cpugate.errors import ConfigError, FileError
from cpugate.formats.names import is_named_like_a_library, is_named_like_a_wheel


@dataclass(frozen=True)
class Found:
    path: str
    named: bool  # by the user; such a file is reported even if it is no binary
    kind: str = BINARY
    what: str = ""  # it is, if it can't be opened
    problem: str = ""


@dataclass(frozen=True)
class Selection:
    """Which files to scan."""

    paths: tuple[str, ...]
    ignore: tuple[str, ...] = ()
    root: str = ""  # a folder that stands for / and holds `paths`
    requirements: tuple[str, ...] = ()
    python: tuple[int, ...] = ()  # the version that requirements are for; by default, ours
    listed: tuple[tuple[str, Owner], ...] = ()  # files of packages, most of which are no binaries
    is_environment: bool = False

    def keeps(self, path: str) -> bool:
        return not is_ignored(path, self.ignore, self._tops)

    @cached_property
    def _tops(self) -> frozenset[str]:
        tops = (*self.paths, *self.requirements, *filter(None, [self.root]))
        return frozenset(map(os.path.abspath, tops))


def is_ignored(path: str, globs: Sequence[str], tops: Container[str]) -> bool:
    """Whether a glob matches. `tops` are the absolute forms of the paths that the user named.

    A glob with a slash matches any run of whole names in the path. One without matches a single
    name: the file's, or that of a folder below one of `tops`.
    """
    if not globs:
        return False
    whole = os.path.abspath(path)
    parts = whole.split(os.sep)
    depths = (
        n for n in range(1, len(parts)) if os.path.normpath(os.sep.join([*parts[:n], ""])) in tops
    )
    names = [*parts[next(depths, -1) :], *filter(is_named_like_a_wheel, parts)]
    text = "/" + whole.replace(os.sep, "/") + "/"

    def matches(glob: str) -> bool:
        if "/" not in glob:
            return any(fnmatchcase(name, glob) for name in names)
        # `**/` may also stand for no folder at all.
        forms = (glob.removeprefix("./").strip("/"), glob.replace("**/", "").strip("/"))
        return any(fnmatchcase(text, f"*/{f}/*") if "/" in f else matches(f) for f in forms)

    return any(matches(glob.replace(os.sep, "/")) for glob in globs)


def walk(selection: Selection) -> list[Found]:
    found: dict[str, Found] = {}
    visited: set[str] = set()
    for path in selection.paths:
        if not os.path.lexists(path):
            raise ConfigError(f"{path}: no such file or folder")
        path = _tidy(path)
        for each in _walk(path, selection.ignore, visited):
            found.setdefault(os.path.abspath(each.path), each)
    for path, _ in selection.listed:
        if path not in found and os.path.isfile(path):
            found |= {each.path: each for each in _file(path, named=False)}
    return list(found.values())


def walk_root(selection: Selection) -> tuple[Tree, list[str]]:
    """The root's tree, and the names in it that `paths` lead to; without any paths, all."""
    if not os.path.isdir(selection.root):
        raise ConfigError(f"{selection.root}: no such folder")
    tree = tree_of_folder(_tidy(selection.root))
    tree.is_system, top, folders = True, Path(os.path.abspath(tree.path)), tree.folders()
    names: dict[str, None] = {}
    for path in selection.paths or ("/",):
        # It is either a path on this machine, or one as a program in the root would give it.
        whole = Path(os.path.abspath(path))
        is_ours = whole.is_relative_to(top) and (top == top.parent or path != "/")
        name = tree.resolve(whole.relative_to(top).as_posix() if is_ours else path)
        if name not in folders and not os.path.lexists(tree.shown(name)):
            raise ConfigError(f"{path}: no such file or folder under {selection.root}")
        below = [each for each in tree.nodes if not name or f"{each}/".startswith(f"{name}/")]
        names |= dict.fromkeys([*below, *filter(tree.nodes.__contains__, map(tree.resolve, below))])
    return tree, list(names)


def _tidy(path: str) -> str:
    # `link/..` is not the folder that its text suggests.
    return path if ".." in path.split(os.sep) else os.path.normpath(path)


def _walk(top: str, ignore: Sequence[str], visited: set[str]) -> Iterator[Found]:
    pending, tops = [top], {os.path.abspath(top)}
    while pending:
        path = pending.pop()
        is_folder = os.path.isdir(path)
        if not (is_folder and path == top) and is_ignored(path, ignore, tops):
            continue
        if not is_folder:
            yield from _file(path, named=path == top)
        elif is_layout_folder(path):
            yield Found(path, path == top, ARCHIVE)
        elif os.path.realpath(path) not in visited:  # links may lead round in a circle
            visited.add(os.path.realpath(path))
            try:
                names = sorted(os.listdir(path), reverse=True)
            except OSError as error:
                yield Found(path, True, problem=f"can't be listed: {cause(error)}")
            else:
                pending += [name if path == "." else os.path.join(path, name) for name in names]


def _file(path: str, named: bool) -> Iterator[Found]:
    expected = named or is_named_like_a_wheel(path) or is_named_like_a_library(path)
    try:
        with open_regular(path) as file:
            head = file.read(HEAD_BYTES)
    except (FileError, OSError) as error:
        # An unreadable file may be a binary; a FIFO or a dangling link can't be.
        if expected or os.path.isfile(path):
            yield Found(path, named, problem=cause(error))
        return
    node = classify(path, head)
    if node and node.kind == UNOPENED and named:
        yield Found(path, named, problem=f"{node.value}, which cpugate can't open")
    elif node and node.kind in (ARCHIVE, UNOPENED):
        yield Found(path, named, node.kind, node.value)
    elif expected or (node and node.kind == BINARY):
        yield Found(path, named)
