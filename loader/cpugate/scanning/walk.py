"""The files under the paths that a user names."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from cpugate._files import cause, open_regular
from cpugate.errors import ConfigError, FileError
from cpugate.formats.names import is_named_like_a_library, is_named_like_a_wheel
from cpugate.formats.read import HEAD_BYTES, may_be_binary


@dataclass(frozen=True)
class Found:
    path: str
    named: bool  # by the user; such a file is reported even if it is no binary
    may_be_wheel: bool = False
    problem: str = ""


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


def walk(paths: Sequence[str], ignore: Sequence[str]) -> list[Found]:
    found: dict[str, Found] = {}
    visited: set[str] = set()
    for path in paths:
        if not os.path.lexists(path):
            raise ConfigError(f"{path}: no such file or folder")
        path = _tidy(path)
        for each in _walk(path, ignore, visited):
            found.setdefault(os.path.abspath(each.path), each)
    return list(found.values())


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
        elif os.path.realpath(path) not in visited:  # links may lead round in a circle
            visited.add(os.path.realpath(path))
            try:
                names = sorted(os.listdir(path), reverse=True)
            except OSError as error:
                yield Found(path, True, problem=f"can't be listed: {cause(error)}")
            else:
                pending += [name if path == "." else os.path.join(path, name) for name in names]


def _file(path: str, named: bool) -> Iterator[Found]:
    is_wheel = is_named_like_a_wheel(path)
    expected = named or is_wheel or is_named_like_a_library(path)
    try:
        with open_regular(path) as file:
            head = file.read(HEAD_BYTES)
    except (FileError, OSError) as error:
        # An unreadable file may be a binary; a FIFO or a dangling link can't be.
        if expected or os.path.isfile(path):
            yield Found(path, named, problem=cause(error))
        return
    if is_wheel or head.startswith(b"PK\3\4"):
        yield Found(path, named, may_be_wheel=True)
    elif expected or may_be_binary(head):
        yield Found(path, named)
