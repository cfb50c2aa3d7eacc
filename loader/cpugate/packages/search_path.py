"""What an environment can import from outside its sites: by `.pth` files, and editable installs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from cpugate.formats.names import is_named_like_a_library
from cpugate.inputs.files import UNOPENED, File
from cpugate.inputs.tree import DISK, Tree
from cpugate.inputs.walk import walk
from cpugate.packages.installed import added_by, is_prefix, is_site, python_packages

# Hidden folders, other languages' packages, and what builds leave behind.
_NO_PART_OF_A_PROJECT = re.compile(r"\..*|node_modules|__pycache__|target|(lib|temp)\.\w+-.*")


def added_folders(site: Path, tree: Tree = DISK) -> list[Path]:
    """Those that the site's `.pth` files put on `sys.path`, in Python's order."""
    folders = []
    for name in tree.listing(str(site)):
        folders += added_by(site / name, tree)
    return list(dict.fromkeys(folders))


def with_added_folders(sites: list[Path]) -> list[Path]:
    """Each site, followed by what it adds. An added folder that is a site may add more."""
    found: list[Path] = []
    pending = sites[::-1]
    while pending:
        folder = pending.pop()
        if folder not in found:
            found.append(folder)
            if folder in sites or is_site(folder):
                pending += reversed(added_folders(folder))
    return found


def walk_with_environments(
    tree: Tree, starts: list[str], keeps: Callable[[str], bool], sites: list[Path]
) -> Iterator[tuple[str, File]]:
    """As `walk`, and then what the sites on the way lead to. Those are appended to `sites`."""

    def note_site(folder: str) -> None:
        if is_site(Path(folder)):
            sites.append(Path(tree.real_path(folder)))

    seen = set()
    for path, file in walk(tree, starts, keeps, note_site):
        seen.add(tree.real_path(path))
        yield path, file
    for site in sites:
        projects = [package.project for package in python_packages(site, tree) if package.project]
        for folder in dict.fromkeys([*projects, *added_folders(site, tree)]):
            if not tree.is_folder(str(folder)):
                why = "an editable install's project is not there"
                yield str(folder), File(UNOPENED, problem=why)
            elif not any(map(folder.is_relative_to, sites)):
                for path, file in libraries_in(folder, tree, keeps):
                    if tree.real_path(path) not in seen:
                        seen.add(tree.real_path(path))
                        yield path, file
                note_site(str(folder))


def libraries_in(
    folder: Path, tree: Tree = DISK, keeps: Callable[[str], bool] = lambda _path: True
) -> Iterator[tuple[str, File]]:
    """Those of a folder that is imported from. Unless it is a site, it holds much else."""

    def is_part_of_the_project(path: str) -> bool:
        if not tree.is_folder(path):
            return is_named_like_a_library(path)
        if tree.is_file(os.path.join(path, "__init__.py")):
            return True
        return not (is_prefix(Path(path), tree) or _NO_PART_OF_A_PROJECT.fullmatch(Path(path).name))

    if not tree.is_folder(str(folder)):
        return iter(())
    if is_site(folder):
        return walk(tree, [str(folder)], keeps)
    return walk(tree, [str(folder)], lambda path: keeps(path) and is_part_of_the_project(path))
