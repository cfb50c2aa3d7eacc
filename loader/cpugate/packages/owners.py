"""Which package a file belongs to, by the records in the folders above it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cpugate.inputs.tree import DISK, Tree
from cpugate.packages import installed
from cpugate.packages.package import PIP, UV, Package

# A Python package may install files here too, outside the prefix's site-packages.
_SHARED_FOLDERS = ("bin", "Scripts", "lib", "lib64", "libexec", "share", "Library")


class _Listing(NamedTuple):
    """One file in one package's record."""

    rank: int  # of the record; where several list a file, the lowest counts
    package: Package
    name: str


class _Records:
    """The records in one folder."""

    def __init__(self, folder: Path, tree: Tree, system_root: str) -> None:
        python = list(installed.python_packages(folder, tree))
        is_root = bool(system_root) and folder == Path(system_root)
        # The user acts through the installer that came last. pip writes over conda's files, and a
        # package of conda's or Debian's holds a Python record of its own.
        ranked = (
            [package for package in python if package.installer in (PIP, UV)],
            installed.conda_packages(folder, tree),
            installed.dpkg_packages(folder, tree) if is_root else (),
            [package for package in python if package.installer not in (PIP, UV)],
        )
        self.by_project = {
            folder: package for package in python for folder in package.outer_folders
        }
        self.by_base_name: dict[str, list[_Listing]] = {}
        for rank, packages in enumerate(ranked):
            for package in packages:
                for name in package.listed:
                    listings = self.by_base_name.setdefault(os.path.basename(name), [])
                    listings.append(_Listing(rank, package, name))


class Owners:
    """Each folder's records are read once, however many files are asked about."""

    def __init__(self, tree: Tree, sites: Iterable[Path] = (), system_root: str = "") -> None:
        """An editable install's records lie far from its files, and are found only in `sites`.

        dpkg's records are read below `system_root`, or else at the top of a tree that has one.
        """
        self._tree = tree
        self._sites = list(sites)
        self._records_in = cache(lambda folder: _Records(folder, tree, system_root or tree.top))
        self._sites_under = cache(lambda prefix: installed.sites_under(prefix, tree))
        self._npm_package = cache(lambda folder: installed.npm_package(folder, tree))
        self._real_path = cache(lambda path: Path(tree.real_path(str(path))))
        self._packed = installed.packed_package(Path(tree.top), tree) if tree.top else None

    def of(self, path: str) -> Package | None:
        """A link may belong to a package itself. Otherwise its target's owner is taken."""
        given = Path(path if self._tree.top else os.path.abspath(path))
        return self._owner(given) or self._owner(self._real_path(given)) or self._packed

    def _owner(self, path: Path) -> Package | None:
        folders = self._folders_above(path)
        records = [self._records_in(folder) for folder in self._record_folders(path, folders)]
        if listings := list(self._listings_of(path, records)):
            return min(listings, key=lambda listing: listing.rank).package
        for folder in folders:
            if package := self._npm_package(folder):
                return package
        return self._editable_owner(
            self._folders_above(self._real_path(path.parent) / path.name), records
        )

    def _folders_above(self, path: Path) -> list[Path]:
        """Innermost first, and none outside the tree."""
        top = self._tree.top
        return [folder for folder in path.parents if not top or folder.is_relative_to(top)]

    def _record_folders(self, path: Path, folders: list[Path]) -> list[Path]:
        found = []
        for folder in folders:
            found.append(folder)
            if path.relative_to(folder).parts[0] in _SHARED_FOLDERS:
                found += self._sites_under(folder)
        return list(dict.fromkeys([*found, *self._sites]))

    def _listings_of(self, path: Path, records: list[_Records]) -> Iterator[_Listing]:
        real_folder = self._real_path(path.parent)
        for folder_records in records:
            for listing in folder_records.by_base_name.get(path.name, ()):
                listed_folder = (listing.package.root / listing.name).parent
                if self._real_path(listed_folder) == real_folder:
                    yield listing

    def _editable_owner(self, folders: list[Path], records: list[_Records]) -> Package | None:
        projects: dict[Path, Package] = {}
        for folder_records in reversed(records):
            projects |= folder_records.by_project
        for folder in folders:
            if folder in projects:
                return projects[folder]
            if installed.is_prefix(folder, self._tree):
                break  # a virtual environment often lies within the project
        return None


def owner_of(file: str | Path, sites: Iterable[Path] = ()) -> Package | None:
    """The owner of one file on this machine. `sites` are as in `Owners`."""
    # dpkg's records take long to read, so they come last.
    return Owners(DISK, sites).of(str(file)) or Owners(DISK, system_root=os.sep).of(str(file))
