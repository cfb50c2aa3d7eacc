"""The one walk: the files that a scan takes from a tree."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator

from cpugate.errors import FileError
from cpugate.inputs.files import ARCHIVE, OTHER, UNREADABLE, File
from cpugate.inputs.images import is_layout_folder
from cpugate.inputs.tree import Tree


def walk(
    tree: Tree,
    starts: Iterable[str],
    keeps: Callable[[str], bool],
    on_folder: Callable[[str], None] = lambda _folder: None,
) -> Iterator[tuple[str, File]]:
    """Each file of interest at or below `starts`, once, in the order of their paths.

    An image's layout is a folder, and is given as an archive without content.
    """
    seen_files: set[str] = set()
    seen_folders: set[str] = set()  # links may lead round in a circle
    for start in starts:
        pending = [start]
        while pending:
            found_as = pending.pop()
            path = tree.reported_path(found_as)
            is_named = found_as == start
            is_folder = tree.is_folder(path)
            is_kept = keeps(found_as) and (path == found_as or keeps(path))
            if not is_kept and not (is_folder and is_named):
                continue
            if not is_folder:
                if _is_new(os.path.abspath(path), seen_files):
                    file = tree.file_to_report(path, is_named)
                    if file and file.kind != OTHER:
                        yield path, file
            elif _is_new(tree.real_path(path), seen_folders):
                try:
                    names = tree.names_in(path)
                except FileError as error:
                    yield path, File(UNREADABLE, problem=str(error))
                    continue
                # Within an archive or an image, a layout is only data.
                if not tree.top and is_layout_folder(names):
                    yield path, File(ARCHIVE)
                else:
                    on_folder(path)
                    pending += [_joined(path, name, tree) for name in reversed(names)]


def _is_new(key: str, seen: set[str]) -> bool:
    is_new = key not in seen
    seen.add(key)
    return is_new


def _joined(folder: str, name: str, tree: Tree) -> str:
    """A report shows `a.so`, and not `./a.so`, unless `.` is a tree's own top."""
    return name if folder == "." and not tree.top else os.path.join(folder, name)
